"""Structure that a density turns out to have. Nothing here looks at a model's name."""

import math
from dataclasses import dataclass

import numpy as np
import sympy as sp

from ...runtime.errors import DeclarationError
from ...runtime.support import REAL
from .density import Density
from .expectation import Expectations
from .functions import Expectation, Total, choose, plain
from .kinks import joins, roughness

PHI = sp.Symbol("phi", real=True)
INDEX, INDEX0 = sp.symbols("xb xb0", real=True)  # x'beta + offset, at the parameters and at the plug-in


@dataclass(frozen=True, kw_only=True)
class Structure:
    """Each default says that the density has no such structure."""

    certain_ends: tuple[str, ...] = ()  # the ends of the support that an infinite effect makes certain
    levels_off: bool = False  # an infinite effect leaves every response possible, so a constant weight has no integral
    zse_solution: sp.Expr | None = None  # the effect in terms of the ZSE parameter, where there is a closed form
    zse_is_shift: bool = False  # the two differ by a constant, so the integrated likelihood needs no plug-in
    is_group_effect: bool = False  # the effect is a location or a scale of the response
    invariant_weight: sp.Expr | None = None  # on the effects, if they shift and scale the response
    canonical_slope: sp.Expr | None = None  # a, if a count enters with the predictor only as a eta y
    curvature_rate: sp.Expr | None = None  # c, if the curvature in the predictor is proportional to exp(c eta)
    informative_range: tuple[float, float] | None = None  # where a bounded count tells most, and the scale there
    roughness: str | None = None  # "bent" or "kinked", if the curvature or the slope jumps as a channel moves
    has_several_modes: bool = False  # whether a stratum's likelihood can
    is_limited: bool = False  # by censoring or truncation
    may_be_infinite: bool = False  # an effect can be, in a stratum whose responses are not constant

    @property
    def is_regular(self) -> bool:
        """Whether the likelihood is as smooth in the parameters and the responses as r* needs."""
        return not (self.roughness or self.is_limited)

    @property
    def exact_likelihood(self) -> str | None:
        """The kind of likelihood that is free of the effects, if there is one."""
        if self.canonical_slope is not None:
            return "conditional"
        return "marginal" if self.is_group_effect else None


def analyse(density: Density, expectations: Expectations) -> Structure:
    rough = roughness(density)
    if rough and not density.is_single_index:
        raise DeclarationError(
            f"The pieces of {density.model.name!r} move with its parameters, so it needs exactly one effect, "
            "in its predictor."
        )
    if not density.is_single_index:
        ends = tuple(_certain_ends(density)) if density.channels[0] in density.effects else ()
        invariant = sp.S.One if _are_location_and_scale(density) else None
        return Structure(certain_ends=ends, invariant_weight=invariant)
    solution = None if density.lag else _solve_zse(density, expectations.zse_term)
    speed = _group_speed(density)
    is_group_effect = speed is not None and speed.is_number
    is_shift = is_group_effect or (solution is not None and not (solution - PHI).has(PHI))
    if rough == "kinked" and not (is_group_effect and joins(density.log_density, density.eta)):
        raise DeclarationError(
            f"The slope of the density of {density.model.name!r} jumps as a parameter or the predictor moves. "
            "That can be fitted only where the predictor shifts the response or its logarithm."
        )
    return Structure(
        certain_ends=tuple(_certain_ends(density)),
        levels_off=levels_off(density, density.log_density),
        zse_solution=solution,
        zse_is_shift=is_shift,
        is_group_effect=is_group_effect,
        invariant_weight=None if speed is None else sp.S.One if is_group_effect else density.probes.sign(speed) / speed,
        canonical_slope=None if density.lag else _canonical_slope(density, expectations),
        curvature_rate=_curvature_rate(density),
        informative_range=_informative_range(density, expectations),
        roughness=rough,
        has_several_modes=_has_several_modes(density, expectations),
        may_be_infinite=is_highest_far_out(density, density.log_density),
    )


def _has_several_modes(density: Density, expectations: Expectations) -> bool:
    """Whether a row that has a best predictor is somewhere convex in it. An exponential family is taken not to be."""
    if density.outcomes or expectations.family is not None:
        return False
    if len(density.components) > 1:
        return True
    grid = np.sinh(np.linspace(-3.4, 3.4, 400))
    curve = density.probes.on_arrays(density.log_density)
    for point in density.probes.points:
        with np.errstate(all="ignore"):
            heights = np.real(curve(*(point | {density.eta: grid}).values())[0]) * np.ones_like(grid)
            kept = heights > np.nanmax(heights) - 25.0
            slopes = np.diff(heights[kept]) / np.diff(grid[kept])
        if slopes.size > 2 and slopes[0] > 0 > slopes[-1] and (np.diff(slopes) > 1e-3 * np.abs(slopes).max()).any():
            return True
    return False


def _far_out(density: Density, log_density: sp.Expr) -> list[list[tuple[float, float]]]:
    """For each direction and probe, the log-density at a large predictor and at twice that."""
    values = density.probes.values
    return [
        list(zip(*(values(log_density.xreplace({density.eta: sign * size})) for size in (30, 60)), strict=True))
        for sign in (sp.S.NegativeOne, sp.S.One)
    ]


def _certain_ends(density: Density) -> dict[str, list[int]]:
    """Each with the directions of the effect that make it so: 0 for down and 1 for up."""
    if not density.support.integer:
        return {}
    ends = {"lower": sp.S.Zero} | ({"upper": density.upper} if density.upper != sp.oo else {})
    found = {name: becomes_certain(density, density.log_density.subs(density.y, end)) for name, end in ends.items()}
    return {name: directions for name, directions in found.items() if directions}


def levels_off(density: Density, log_density: sp.Expr) -> bool:
    return any(all(abs(far - near) < 1e-6 for near, far in side) for side in _far_out(density, log_density))


def is_highest_far_out(density: Density, log_density: sp.Expr) -> bool:
    """Whether some response is likeliest where the likelihood has levelled off, though it is not certain there."""
    ends = [(n, near, far) for side in _far_out(density, log_density) for n, (near, far) in enumerate(side)]
    levels = [
        (n, far) for n, near, far in ends if abs(far - near) < 1e-6 and not (density.support.integer and far > -1e-6)
    ]
    if not levels:
        return False
    heights = np.nanmax([density.probes.values(log_density, {density.eta: sp.S(eta)}) for eta in range(-8, 9)], axis=0)
    return any(far >= heights[n] for n, far in levels)


def becomes_certain(density: Density, log_chance: sp.Expr) -> list[int]:
    """The directions of the effect that take a chance to one: 0 for down and 1 for up."""
    return [
        direction
        for direction, side in enumerate(_far_out(density, log_chance))
        if all(far > -1e-9 or far > 0.75 * near > -0.1 for near, far in side)
    ]


def _group_speed(density: Density) -> sp.Expr | None:
    """If the effect is a multiple of a shift in y or in the log of |y|, that multiple, which may be a parameter's."""
    if density.support.integer or (density.lag and not density.first):  # a given first lag would not move with it
        return None
    moved, ell = (density.y, density.lag) if density.lag else (density.y,), density.log_density
    scales = density.support.lower in (0.0, -math.inf) and density.upper == sp.oo
    changes = [sum(v * ell.diff(v) for v in moved) + 1] if scales else []
    changes += [sum(ell.diff(v) for v in moved)] if density.support.lower == -math.inf else []
    for change in changes:
        if density.probes.is_constant(ratio := change / ell.diff(density.eta)):
            return sp.S.One
        if (speed := free_of_the_row(density, ratio)) is not None:
            return speed
    return None


def _are_location_and_scale(density: Density) -> bool:
    """Whether the effects shift y and scale it, or do one of the two. Their working scales are then invariant ones."""
    if not density.effects or density.support != REAL or density.lag:
        return False
    y, eta, ell = density.y, density.eta, density.log_density
    shift, stretch = ell.diff(y), (y - eta) * ell.diff(y) + 1
    holds_effect = density.effects[0].is_predictor
    changes = [shift, stretch] if holds_effect else [stretch]
    return len(density.effects) <= len(changes) and all(
        density.probes.is_constant(change / ell.diff(effect.symbol))
        for change, effect in zip(changes, density.effects, strict=False)
    )


def integrable_ends(density: Density) -> tuple[str, ...]:
    """The certain ends at which a stratum still has an integral, since the declared weight falls off that way."""
    if density.written_weight is None:
        return ()
    falls = [all(far < near - 1.0 for near, far in side) for side in _far_out(density, density.log_weight)]
    return tuple(end for end, directions in _certain_ends(density).items() if all(falls[d] for d in directions))


def is_entangled(expectations: Expectations, structure: Structure) -> bool:
    """Whether a parameter shares information with an effect that is no location, so that the weight matters much."""
    is_exempt = not expectations.density.is_single_index or structure.invariant_weight is not None
    return not (is_exempt or structure.zse_is_shift) and any(v != 0 for v in expectations.information[1:])


def _canonical_slope(density: Density, expectations: Expectations) -> sp.Expr | None:
    if density.outcomes:
        slope = expectations.score(density.outcomes[1] - density.outcomes[0])
    elif density.support.integer and expectations.family and expectations.family.statistic_slope == 1:
        slope = expectations.family.slope
    else:
        return None
    return free_of_the_row(density, slope)


def _curvature_rate(density: Density) -> sp.Expr | None:
    curvature = density.weighted.diff(density.eta).diff(density.eta)
    return (
        None
        if curvature == 0 or curvature.has(choose)
        else free_of_the_row(density, curvature.diff(density.eta) / curvature)
    )


def free_of_the_row(density: Density, expression: sp.Expr) -> sp.Expr | None:
    """The expression without the predictors and the data, if it turns out not to depend on them."""
    if expression.has(sp.zoo, sp.nan):  # a ratio in which one piece is zero
        return None
    point = density.probes.points[0]
    fixed = expression.subs(
        {s: sp.nsimplify(point[s], rational=True) for s in (density.eta, density.y, *density.row_constants)}
    )
    if not density.probes.agree(expression, fixed):
        return None
    return sp.simplify(plain(fixed)) if fixed.free_symbols else sp.nsimplify(round(float(plain(fixed)), 12))


def _informative_range(density: Density, expectations: Expectations) -> tuple[float, float] | None:
    """The predictor at which one trial has most information, and one over the root of that information."""
    if not density.support.integer or density.upper == sp.oo:
        return None
    typical = {symbol: int(symbol in density.columns) for symbol in density.law if symbol != density.eta}
    terms = []
    for outcome in range(int(density.upper.subs(typical)) + 1):
        ell = density.log_density.subs(density.y, outcome).subs(typical)
        terms.append(sp.exp(ell) * ell.diff(density.eta) ** 2)
    grid = np.arange(-1000, 1001) / 100
    with np.errstate(all="ignore"):
        values = sp.lambdify(density.eta, plain(sp.Add(*terms)), ["scipy", "numpy"])(grid)
    best = int(np.argmax(np.where(np.isfinite(values), values, 0.0)))
    return float(grid[best]), round(float(values[best]) ** -0.5, 3)


def _solve_zse(density: Density, term: sp.Expr) -> sp.Expr | None:
    """Solve the ZSE equation where each of its terms splits into a factor for the row and one for the stratum."""
    if term.has(Expectation):
        return None
    effect, predictor = sp.Dummy("effect", real=True), density.channels[0]
    term = plain(term).xreplace({predictor.symbol: effect + INDEX, predictor.plug_in: PHI + INDEX0})
    if sp.count_ops(term) > 60:
        return None
    groups: dict[sp.Expr, sp.Expr] = {}
    for part in sp.Add.make_args(sp.expand(term)):
        row, stratum = part.as_independent(effect, PHI, as_Add=False)
        if stratum.has(INDEX, INDEX0, *density.row_constants):
            return None
        groups[stratum] = groups.get(stratum, sp.S.Zero) + row
    if len(groups) > 3:
        return None
    sums: dict[sp.Expr, sp.Expr] = {}
    equation = sp.S.Zero
    for stratum, row in groups.items():
        common, varying = sp.factor_terms(row).as_independent(INDEX, INDEX0, *density.row_constants, as_Add=False)
        total = sums.setdefault(varying, sp.Dummy(positive=True) if varying.is_positive else sp.Dummy(real=True))
        equation += stratum * common * total
    try:
        roots = sp.solve(equation, effect)
    except NotImplementedError:
        return None
    if len(roots) != 1:
        return None
    return sp.expand(roots[0]).xreplace({total: Total(row) for row, total in sums.items()})
