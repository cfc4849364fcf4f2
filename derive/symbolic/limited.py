"""A density under censoring and truncation, and the expectations that go with it.

The runtime gives each row a *side*: 0 if its response is exact, 1 or -1 if it is censored on the right or left at the
recorded value, and 2 if it lies between that and ``until``. A limit that does not apply is at an end of the support.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

import sympy as sp

from ...runtime.errors import DeclarationError
from ..roles import Column
from .density import Density, unconstrain
from .distribution import log_tails
from .expectation import Expectations, Quantity
from .functions import Between, Beyond, choose, log_cloglog, unless_impossible
from .probe import Probes
from .stabilise import Stabiliser
from .structure import Structure, becomes_certain, levels_off

CENSORING_LAW = sp.Symbol("censoring_law")  # a table of the right limits that a row may have, and their chances

_FAR = sp.Float(1e300)
_PROBED = {"above": -1.5, "left": -0.7, "until": 0.5, "right": 0.9, "below": 1.7}  # from the probe's own draw


class Side(Column):
    pass


@dataclass(frozen=True)
class Limited(Density):
    complete: Density  # the same response in full view
    limits: dict[str, sp.Symbol]

    @classmethod
    def of(cls, complete: Density) -> "Limited":
        model, names = complete.model, complete.names.fork()
        if complete.lag is not None:
            raise DeclarationError(f"The response of {model.name!r} is censored or truncated, so its lag is not known.")
        limits = {part: names.symbol(column.name, real=True) for part, column in model.limits.items()}
        declared = {symbol: role for symbol, role in complete.roles.items() if type(role) is Column}
        roles = declared | {limits[part]: column for part, column in model.limits.items()} | complete.roles
        roles[names.symbol("censored_side", real=True)] = Side("censored_side")
        shared: dict[str, Any] = {field.name: getattr(complete, field.name) for field in fields(Density)}
        shared |= {"names": names, "roles": roles}
        return cls(**shared, complete=complete, limits=limits)

    @property
    def is_random(self) -> bool:
        """Whether rows may be censored on the right at limits that are not known beforehand."""
        return bool(self.limits.keys() & {"event", "until"})

    def cuts(self, point: dict[sp.Symbol, float]) -> dict[str, float]:
        """Where each kind of limit is at a probe."""
        at, support = point[self.draw], self.support
        if support.integer:
            return {part: max(at + math.copysign(math.ceil(abs(gap)), gap), -1.0) for part, gap in _PROBED.items()}
        return {part: support.declared(at + gap) for part, gap in _PROBED.items()}

    @cached_property
    def probes(self) -> Probes:
        probes, sides, points = copy.copy(self.complete.probes), [0, *self.sides], []
        for n, point in enumerate(probes.points):
            values = self.cuts(point)
            side = sides[n % len(sides)]
            given = {symbol: values.get(part, float(side != 1)) for part, symbol in self.limits.items()}
            points.append(point | given | {self.column(Side): side})
        probes.points, probes.symbols = points, list(points[0])
        return probes

    @cached_property
    def stabiliser(self) -> Stabiliser:
        return self.complete.stabiliser

    @cached_property
    def is_shifted(self) -> bool:
        return self.complete.is_shifted and self.log_seen == 0

    @cached_property
    def tails(self) -> tuple[sp.Expr, sp.Expr]:
        return log_tails(self.complete)

    @cached_property
    def kinks(self) -> tuple[sp.Expr, ...]:
        return self.complete.kinks

    def is_inside(self, limit: sp.Expr, is_upper: bool) -> sp.Expr:
        """Positive unless the limit is at that end of the support."""
        if is_upper:
            return sp.Min(self.upper, _FAR) - limit
        return limit + sp.S.Half if self.support.integer else limit - max(sp.nsimplify(self.support.lower), -_FAR)

    def log_chance(self, low: sp.Expr | None, high: sp.Expr | None) -> sp.Expr:
        """Of a draw above ``low`` and at most ``high``. Either may be None, or a truncation that may not apply."""
        if low is None or high is None:
            return self._tail(1, low) + self._tail(0, high)
        over, under = (self._tail(1, low), self._tail(1, high)), (self._tail(0, high), self._tail(0, low))
        both = choose(under[0] - over[0], *(near + log_cloglog(sp.log(near - far)) for near, far in (over, under)))
        return choose(self.is_inside(low, False), choose(self.is_inside(high, True), both, over[0]), under[0])

    def _tail(self, side: int, at: sp.Expr | None) -> sp.Expr:
        if at is None:
            return sp.S.Zero
        tail = self.tails[side].xreplace({self.y: at})
        is_certain = at.has(*self.limits.values()) or (self.support.integer and side)
        return choose(self.is_inside(at, not side), tail, 0) if is_certain else tail

    @property
    def step(self) -> int:
        """What to take from a value, so that 'above' it means 'at or above' it."""
        return int(self.support.integer)

    @property
    def window(self) -> tuple[sp.Expr | None, sp.Expr | None]:
        """The truncation, as ``log_chance`` takes it."""
        return self.limits.get("above"), self.limits["below"] - self.step if "below" in self.limits else None

    @cached_property
    def log_seen(self) -> sp.Expr:
        """The log of the chance of escaping truncation."""
        return self.log_chance(*self.window)

    @cached_property
    def sides(self) -> dict[int, sp.Expr]:
        """The log-likelihood of a row on each side that is declared, with y for the recorded value."""
        (above, below), y, parts = self.window, self.y, self.limits.keys()
        ends = {
            1: (y - self.step, below) if parts & {"right", "event", "until"} else None,
            -1: (above, y) if parts & {"left", "until"} else None,
            2: (y, self.limits["until"]) if "until" in parts else None,
        }
        return {side: self.log_chance(*pair) - self.log_seen for side, pair in ends.items() if pair}

    @cached_property
    def log_density(self) -> sp.Expr:
        side, result = sp.S(self.column(Side)), self.complete.log_density - self.log_seen
        for code, gap in ((-1, -side), (1, side), (2, side - 1)):
            result = choose(gap, self.sides[code], result) if code in self.sides else result
        return result

    @cached_property
    def draw_log_density(self) -> sp.Expr:
        """Of a draw that is neither censored nor truncated."""
        return self.complete.draw_log_density

    @cached_property
    def components(self) -> tuple[sp.Expr, ...]:
        return self.complete.components

    @property
    def sampled(self) -> sp.Expr:
        value = self.draw_log_density - self.log_seen
        for part, inward in (("above", 1), ("below", -1)):
            if part in self.limits:
                value = choose(inward * (self.draw - unconstrain(self.limits[part], self.support)), value, -_FAR)
        return value

    @property
    def modal_window(self) -> dict[str, sp.Expr]:
        """Where truncation confines the mode, on a scale without bounds; nothing if there is no truncation."""
        ends = {"low": (self.limits.get("above"), -_FAR), "high": (self.limits.get("below"), _FAR)}
        return {
            name: far
            if limit is None
            else sp.log(limit + int(name == "low"))
            if self.step
            else unconstrain(limit, self.support)
            for name, (limit, far) in ends.items()
            if self.log_seen != 0
        }

    def bounds(self) -> tuple[list[sp.Expr], list[sp.Expr]]:
        """The limits below and above the draws that are seen exactly, on the draw's scale."""
        low, high = (
            [unconstrain(self.limits[part], self.support) + inward for part in parts if part in self.limits]
            for parts, inward in ((("above", "left"), self.step), (("below", "right"), -self.step))
        )
        return low, high


class LimitedExpectations(Expectations):
    """They take an interval as if it were the exact response, which changes only what a score is projected on."""

    density: Limited
    family = _regular = None

    def __init__(self, density: Limited, whole: Expectations) -> None:
        self.density, self.whole = density, whole

    def mean_score(self, channel: sp.Symbol) -> sp.Expr:
        return self._mean(lambda ell: ell.diff(channel), self.density.at_plug_in)

    def of(self, quantity: Quantity) -> sp.Expr:
        return self._mean(quantity, lambda law: law)

    def _mean(self, quantity: Quantity, under: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        exact = self.density.draw_log_density - self.density.log_seen
        inside = self._between(quantity(exact), under)
        return inside + sum(self._at_limit(side, quantity, under) for side in (-1, 1))

    def _between(self, integrand: sp.Expr, under: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        seen, parts = self.density.log_seen, self.density.numbered
        return sum(Between(integrand, under(part - seen), *self._arguments(under, *number)) for part, number in parts)

    def _arguments(self, under: Callable[[sp.Expr], sp.Expr], *number: int) -> list[sp.Expr]:
        density = self.density
        unused = {density.column(Side), density.limits.get("event"), density.limits.get("until")}
        return [
            *(sp.S.Zero if s in unused else under(s) for s in density.law),
            *number,
            *[CENSORING_LAW] * density.is_random,
        ]

    def _at_limit(self, side: int, quantity: Quantity, under: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        """The part of a mean that comes from the rows censored on one side."""
        density, part = self.density, "right" if side > 0 else "left"
        if side > 0 and density.is_random:
            ell = density.sides[side].xreplace({density.y: density.response_at(density.draw)})
            return Beyond(quantity(ell), under(ell), *self._arguments(under))
        if part not in density.limits:
            return sp.S.Zero
        return self._atom(side, density.limits[part], quantity, under)

    def _atom(self, side: int, limit: sp.Expr, quantity: Quantity, under: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        density = self.density
        ell, edge = (
            density.sides[side].xreplace({density.y: limit}),
            density.limits.get("below" if side > 0 else "above"),
        )
        chance = sp.exp(under(ell))
        applies = density.is_inside(limit, side > 0) if edge is None else side * (edge - limit)
        return choose(applies, unless_impossible(chance, chance * quantity(ell)), 0)

    def log_chance_at(self, end: str) -> sp.Expr:
        density = self.density
        chance = self._at_limit(1 if end == "upper" else -1, lambda _: sp.S.One, lambda law: law)
        if density.support.integer:  # with no censoring there, a count's end is a value like any other
            above, below = density.window
            value = below if end == "upper" else sp.S.Zero if above is None else above + 1
            exact = (
                0
                if value is None
                else sp.exp(density.complete.log_density.xreplace({density.y: value}) - density.log_seen)
            )
            chance = choose(chance, chance, exact)
        return sp.log(chance + sp.Float(1e-300))

    @property
    def is_of_record(self) -> bool:
        """Whether the mean is that of the recorded response, as it is where the only limits are known ones."""
        return self.density.limits.keys() <= {"left", "right"}

    @cached_property
    def response_mean(self) -> sp.Expr | None:
        density, mean = self.density, self.whole.response_mean
        if mean is None or not self.is_of_record:
            return mean
        response = density.response_at(density.draw)
        inside = self._between(response, sp.S)
        limits = {side: density.limits[part] for side, part in ((-1, "left"), (1, "right")) if part in density.limits}
        return inside + sum(self._atom(side, c, partial(_constant, c), lambda law: law) for side, c in limits.items())


def _constant(value: sp.Expr, _: sp.Expr) -> sp.Expr:
    return value


def limited_structure(density: Limited, whole: Structure) -> Structure:
    """Limits spoil whatever made the effect easy to remove, and can make an end certain."""
    if whole.roughness == "kinked":
        raise DeclarationError(
            f"The density of {density.model.name!r} has a kink, so it cannot be censored or truncated."
        )
    complete, parts = density.complete, density.limits.keys()
    can_stop = {
        "lower": -1 in density.sides or density.step,
        "upper": 1 in density.sides or (density.step and "below" in parts),
    }
    # A tail that is never the whole of the law can still be all that a stratum shows, but its effect is then finite.
    ends = [
        end
        for end, tail in zip(can_stop, density.tails, strict=True)
        if can_stop[end] and becomes_certain(complete, tail)
    ]
    is_flat = whole.levels_off or (
        density.log_seen != 0 and levels_off(density, complete.log_density - density.log_seen)
    )
    return Structure(
        certain_ends=tuple(ends),
        levels_off=is_flat,
        roughness=whole.roughness,
        has_several_modes=whole.has_several_modes,
        is_limited=True,
        may_be_infinite=is_flat,
    )
