"""A declaration restated for derivation: safe names, unbounded channels and a stable log-density."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from ...runtime.errors import DeclarationError
from ...runtime.support import NAMED, Support
from ..declaration import Model
from ..names import Names
from ..roles import Column, Effect, First, Lag, Predictor, Role, assumptions
from .functions import Expectation, exact_numbers, expit, has_open_pieces, log1pexp, uncompilable
from .kinks import joins, with_choices
from .probe import Probes
from .stabilise import Stabiliser


class Share(Column):
    """A row's part of its stratum's declared weight: one over the rows, or zero when that weight is not in use."""


@dataclass(frozen=True)
class Channel:
    """One argument of the log-density, on a scale without bounds: a predictor or a common parameter.

    Derivatives are taken in channels only, so one generated module serves any number of covariates.
    """

    declared: Role
    symbol: sp.Symbol
    plug_in: sp.Symbol  # its value in the law that expectations are taken under

    @property
    def is_predictor(self) -> bool:
        return isinstance(self.declared, Predictor)

    @property
    def value(self) -> sp.Expr:
        """The declared symbol in terms of the working one."""
        return constrain(self.symbol, self.declared.support)


@dataclass(frozen=True)
class Density:
    model: Model
    names: Names
    y: sp.Symbol
    draw: sp.Symbol  # what an expectation runs over: a count itself, or a continuous response without its bounds
    roles: dict[sp.Symbol, Column]  # what was declared of each column
    channels: tuple[Channel, ...]  # the main predictor, even if unused; effects; further predictors; the parameters
    written: sp.Expr  # the declared density or log-density, in these symbols
    written_mean: sp.Expr | None
    written_weight: sp.Expr | None
    written_pivot: sp.Expr | None
    written_cdf: sp.Expr | None
    where: sp.Basic

    @property
    def columns(self) -> tuple[sp.Symbol, ...]:
        return tuple(self.roles)

    def column(self, kind: type[Column]) -> sp.Symbol | None:
        return next((symbol for symbol, role in self.roles.items() if type(role) is kind), None)

    @property
    def lag(self) -> sp.Symbol | None:
        return self.column(Lag)

    @property
    def first(self) -> sp.Symbol | None:
        return self.column(First)

    @property
    def effects(self) -> tuple[Channel, ...]:
        """The channels that hold a stratum's effects. They come first, unless the predictor has none."""
        return tuple(c for c in self.channels if isinstance(c.declared, Effect) or getattr(c.declared, "effect", False))

    @property
    def further(self) -> tuple[Channel, ...]:
        """The predictors after the main one. Each is like a parameter that differs from row to row."""
        return tuple(channel for channel in self.channels[1:] if channel.is_predictor)

    @property
    def row_constants(self) -> tuple[sp.Symbol, ...]:
        """What differs between a stratum's rows, beside the response and the main predictor."""
        return (*self.columns, *(symbol for channel in self.further for symbol in (channel.symbol, channel.plug_in)))

    @property
    def is_single_index(self) -> bool:
        """Whether the predictor's effect is the only one."""
        return self.effects == self.channels[:1]

    @property
    def support(self) -> Support:
        return self.model.response.support

    @property
    def eta(self) -> sp.Symbol:
        return self.channels[0].symbol

    @property
    def upper(self) -> sp.Expr:
        """The upper end of the support."""
        named = {column.name: symbol for symbol, column in self.roles.items()}
        return named[self.support.upper] if isinstance(self.support.upper, str) else _exact(self.support.upper)

    @cached_property
    def probes(self) -> Probes:
        supports = {symbol: column.support for symbol, column in self.roles.items()}
        free = [symbol for channel in self.channels for symbol in (channel.symbol, channel.plug_in)]
        where, kinks = self.where & self.at_plug_in(self.where), (*self.kinks, *map(self.at_plug_in, self.kinks))
        return Probes(self.y, self.draw, self.support, self.upper, supports, free, where, kinks)

    @cached_property
    def kinks(self) -> tuple[sp.Expr, ...]:
        """The draws at which the pieces of a continuous density may meet."""
        found = () if self.support.integer else joins(self.written, self.y)
        return tuple(
            sp.expand_log(draw)
            for y in found
            if (draw := unconstrain(y, self.support)).is_real is not False and not draw.has(sp.zoo)
        )

    def response_at(self, draw: sp.Expr) -> sp.Expr:
        return draw if self.support.integer else constrain(draw, self.support)

    @cached_property
    def stabiliser(self) -> Stabiliser:
        return Stabiliser(self.probes.sign)

    def log_at(self, response: sp.Expr, part: sp.Expr | None = None) -> sp.Expr:
        """The stable log-density with ``response`` in place of y, or that of a ``part`` of the density."""
        return self.stabiliser.log_density(
            (self.written if part is None else part).subs(self.y, response), self.model.is_log
        )

    @cached_property
    def outcomes(self) -> tuple[sp.Expr, ...]:
        """The log-probabilities of 0 and 1, if the response is binary. Each is stabilised by itself."""
        return (self.log_at(sp.S.Zero), self.log_at(sp.S.One)) if self.support == NAMED["binary"] else ()

    @cached_property
    def log_density(self) -> sp.Expr:
        if self.outcomes:
            return sp.Piecewise((self.outcomes[1], sp.Eq(self.y, 1)), (self.outcomes[0], True))
        return self.log_at(self.y)

    @cached_property
    def log_weight(self) -> sp.Expr:
        """The log of the declared weight. Over a stratum's rows it is averaged, so it is free of their coding."""
        return sp.S.Zero if self.written_weight is None else self.stabiliser.log_density(self.written_weight, False)

    @cached_property
    def weighted(self) -> sp.Expr:
        """The log-density, with a row's share of any declared weight."""
        return self.log_density + (self.column(Share) or 0) * self.log_weight

    @cached_property
    def draw_log_density(self) -> sp.Expr:
        """The log-density of ``draw``."""
        if self.support.integer or self.support.lower == -math.inf:
            return self.log_density.xreplace({self.y: self.draw})
        return self._of_draw(self.written)

    def _of_draw(self, part: sp.Expr) -> sp.Expr:
        if self.support.integer or self.support.lower == -math.inf:
            return self.log_at(self.y, part).xreplace({self.y: self.draw})
        jacobian = self.draw
        if self.support.upper != math.inf:
            jacobian = sp.log(self.upper - _exact(self.support.lower)) - log1pexp(self.draw) - log1pexp(-self.draw)
        return self.log_at(constrain(self.draw, self.support), part) + jacobian

    @cached_property
    def components(self) -> tuple[sp.Expr, ...]:
        """The logs of a mixture's terms, which have one mode each, as functions of the draw; or the one law."""
        for factor in (
            sp.Mul.make_args(self.written)
            if not self.model.is_log and self.upper.is_number and not self.outcomes
            else ()
        ):
            terms = sp.Add.make_args(factor)
            if len(terms) > 1 and all(term.has(self.y) and min(self.probes.values(term)) >= 0 for term in terms):
                return tuple(self._of_draw(self.written / factor * term) for term in terms)
        return (self.draw_log_density,)

    def expected(self, integrand: sp.Expr, under: Callable[[sp.Expr], sp.Expr] = sp.S) -> sp.Expr:
        """A mean that is left to generated quadrature, with the law's arguments as ``under`` maps them."""
        return sum(
            Expectation(integrand, under(part), *map(under, self.law), *number) for part, number in self.numbered
        )

    @property
    def numbered(self) -> list[tuple[sp.Expr, tuple[int, ...]]]:
        """Each component, and its number if there are several."""
        return [(part, (n,) * (len(self.components) > 1)) for n, part in enumerate(self.components)]

    @property
    def sampled(self) -> sp.Expr:
        """The log-density that a response is drawn from, before any censoring."""
        return self.draw_log_density

    @cached_property
    def is_shifted(self) -> bool:
        """Whether the predictor does nothing but shift a continuous draw."""
        law, draw, eta = self.draw_log_density, self.draw, self.eta
        return not self.support.integer and self.probes.agree(law, law.xreplace({draw: draw + 1, eta: eta + 1}))

    @property
    def law(self) -> tuple[sp.Symbol, ...]:
        """The symbols that the distribution of the response depends on."""
        return (*self.columns, *(channel.symbol for channel in self.channels))

    def describe(self, point: dict[sp.Symbol, float], with_response: bool = True) -> str:
        """A probe, in the declared symbols."""
        model = self.model
        values = {model.response.name: point[self.y]} if with_response else {}
        values |= {c.declared.name: c.declared.support.declared(point[c.symbol]) for c in self.channels}
        values |= {column.name: point[symbol] for symbol, column in self.roles.items()}
        values = {name: value for name, value in values.items() if name in map(str, model.expression.free_symbols)}
        return ", ".join(f"{name} = {value:.4g}" for name, value in values.items())

    def at_plug_in(self, expression: sp.Expr) -> sp.Expr:
        return expression.xreplace({channel.symbol: channel.plug_in for channel in self.channels})


def constrain(working: sp.Expr, support: Support) -> sp.Expr:
    """The symbolic form of ``Support.declared``."""
    if support.lower == -math.inf:
        return working
    lower = _exact(support.lower)
    if support.upper == math.inf:
        return lower + sp.exp(working)
    return lower + (_exact(float(support.upper)) - lower) * expit(working)


def unconstrain(value: sp.Expr, support: Support) -> sp.Expr:
    """The symbolic form of ``Support.working``. A count is its own draw."""
    if support.integer or support.lower == -math.inf:
        return value
    above = sp.log(value - _exact(support.lower))
    return above if support.upper == math.inf else above - sp.log(_exact(float(support.upper)) - value)


def restate(model: Model, names: Names) -> Density:
    """Check that a declaration is a density that kernels can be derived from, and restate it."""
    columns = (*model.columns, *([Share("weight_share", "unit")] if isinstance(model.weight, sp.Expr) else []))
    data = {role: names.symbol(role.name, **assumptions(role.support)) for role in (model.response, *columns)}
    channels, (main, *further) = [], model.predictors or [Predictor("unused", effect=False)]
    for role in (main, *model.effects, *further, *model.parameters):
        scale = "" if role.support.lower == -math.inf else "log_" if role.support.upper == math.inf else "logit_"
        symbol = names.symbol(scale + role.name)
        channels.append(Channel(role, symbol, names.symbol(f"{symbol}0")))

    def rewritten(expression: sp.Expr) -> sp.Expr:
        exact = exact_numbers(expression)
        discrete = {*model.columns, *([model.response] if model.response.support.integer else [])}
        if isinstance(expression, sp.Expr):
            expression = with_choices(expression.xreplace(exact), discrete, model.response, model.response.support)
        return expression.xreplace(data | exact | {channel.declared: channel.value for channel in channels})

    written, draw = rewritten(model.expression), sp.Symbol("draw", real=True)
    helps = (model.mean, model.weight, model.pivot, model.cdf, model.where)
    mean, weight, pivot, cdf, where = (rewritten(e) if isinstance(e, sp.Basic) else None for e in helps)
    roles = {data[column]: column for column in columns}
    density = Density(
        model, names, data[model.response], draw, roles, tuple(channels), written, mean, weight, pivot, cdf, where
    )
    require_known_functions(density, written.atoms(sp.core.function.AppliedUndef, sp.Integral, sp.Sum, sp.Product))
    _require_values(density)
    if has_open_pieces(density.log_density):
        raise DeclarationError(f"The last condition of a Piecewise in {model.name!r} must be True.")
    _require_unit_mass(density)
    if weight is not None:
        if not all(value > 0 for value in density.probes.values(weight)):
            raise DeclarationError(f"The weight of {model.name!r} must be positive wherever the density is defined.")
        require_known_functions(density, density.log_weight.atoms(sp.Function))
    return density


def _exact(number: float) -> sp.Expr:
    return sp.Rational(repr(number)) if math.isfinite(number) else sp.oo


def require_known_functions(density: Density, calls: set[sp.Expr]) -> None:
    if unknown := uncompilable(calls):
        raise DeclarationError(
            f"The density of {density.model.name!r} uses {', '.join(unknown)}, which stratalik cannot compile. "
            "It supports powers, exp, log, hyperbolic functions, asinh, atanh, atan, erf, erfc, gamma, loggamma, "
            "polygamma, lowergamma, uppergamma, beta, factorial, binomial, Abs, sign, Max, Min and Piecewise."
        )


def _require_values(density: Density) -> None:
    """The density is positive at every probe, and its stable form agrees with it there."""
    written = density.written if density.model.is_log else sp.log(density.written, evaluate=False)
    for point, value in zip(density.probes.points, density.probes.values(written), strict=True):
        if math.isnan(value):
            raise DeclarationError(
                f"The density of {density.model.name!r} is not a positive number at {density.describe(point)}. "
                "It must be one for every real value of the predictor, so write the link into it, "
                "and check the declared supports. A joint limit on the parameters goes in where=."
            )
    require_known_functions(density, density.log_density.atoms(sp.Function, sp.Min, sp.Max))
    if not density.probes.agree(written, density.log_density):
        raise DeclarationError(
            f"The logarithm of the density of {density.model.name!r} could not be simplified correctly. "
            "Declare it with log_density=, as a sum of terms."
        )


def _require_unit_mass(density: Density) -> None:
    masses = density.probes.means(sp.S.One, density.draw_log_density)
    for point, mass in zip(density.probes.points, masses, strict=True):
        if not abs(mass - 1.0) < 1e-6:
            verb = "sums" if density.support.integer else "integrates"
            raise DeclarationError(
                f"The density of {density.model.name!r} {verb} to {mass:.7g}, not 1, at "
                f"{density.describe(point, with_response=False)}, where {density.model.response.name} is "
                f"{density.support.describe()}. Keep the normalising constant, and check the response's support."
            )
