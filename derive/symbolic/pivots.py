"""Pivots, and the derivatives in the sample space that r* needs.

A pivot says how the response must move with the parameters to keep its place in its distribution: V = -z_theta / z_y.
All pivots of a continuous response give the same V, so each search below is only for a cheap form of it. What one
proposes is kept only if it passes a numerical check.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import sympy as sp

from ...runtime.errors import DeclarationError
from .calculus import with_derivatives
from .density import Density, constrain, require_known_functions, unconstrain
from .expectation import Expectations
from .functions import plain
from .structure import Structure

_MOST_CANDIDATES = 6  # of each kind, which bounds the time that a search takes


@dataclass(frozen=True)
class Directions:
    """How the response moves with each channel, and where that came from."""

    source: str  # declared, location-scale, distribution function, numerical, mean or covariance
    pivot: sp.Expr | None = None
    speeds: dict[int, sp.Expr] = field(default_factory=dict)  # dy/d(channel), for those that have a closed form
    stretches: dict[int, sp.Expr] | None = None  # in a location-scale model, d log(scale)/d(channel) where it is not 0


def row_functions(expectations: Expectations, structure: Structure) -> dict[str, dict[str, sp.Expr]]:
    density = expectations.density
    functions = {}
    if density.where is not sp.true:  # so that a fit can say when that limit is why it has no maximum
        functions["inside"] = {"value": sp.Piecewise((1, density.where), (0, True))}
    if density.lag or not structure.is_regular:  # its rows are not independent, or its likelihood is not smooth in them
        return functions
    found, symbols = directions(expectations), [channel.symbol for channel in density.channels]
    if found.source != "covariance":
        functions["sample_slope"] = with_derivatives(sample_slope(density), symbols)
    if found.speeds:
        functions["directions"] = {f"d{a}": speed for a, speed in found.speeds.items()}
    if found.source == "numerical":
        # The draw takes every real value, so it comes in the predictor's plug-in, which is free here.
        law = with_derivatives(density.draw_log_density, symbols, second=False)
        law["slope"] = density.draw_log_density.diff(density.draw)
        law["curvature"] = law["slope"].diff(density.draw)
        functions["draw_law"] = {key: e.xreplace({density.draw: density.channels[0].plug_in}) for key, e in law.items()}
    if found.source != "mean":  # there Skovgaard's version is the same thing
        functions["score_covariances"] = _score_covariances(density)
    if found.stretches is not None:
        functions["group"] = {"value": density.log_density} | {f"d{a}": e for a, e in found.stretches.items()}
    return functions


def directions(expectations: Expectations) -> Directions:
    density = expectations.density
    if not density.support.integer:
        return _Search(density).directions()
    if density.written_pivot is not None:
        raise DeclarationError(f"The response of {density.model.name!r} is discrete, so it has no pivot to declare.")
    mean = expectations.response_mean
    if mean is None or not (density.outcomes or _is_linear_family(density)):
        return Directions("covariance")
    return Directions("mean", speeds={a: mean.diff(channel.symbol) for a, channel in enumerate(density.channels)})


def tail_probability(density: Density) -> sp.Expr | None:
    """One of a continuous response's two tails, if it is a factor of the density with its power raised."""
    found = _Search(density).distribution_function(Directions("numerical"))
    return found and found.pivot


def sample_slope(density: Density) -> sp.Expr:
    """The derivative of the log-density in the response, less the terms that no parameter is in."""
    if density.outcomes:
        return density.outcomes[1] - density.outcomes[0]
    slope = density.log_density.diff(density.y)
    return slope.as_independent(*(channel.symbol for channel in density.channels), as_Add=True)[1]


def _is_linear_family(density: Density) -> bool:
    """Whether a count is all that a row tells of every parameter, as in an exponential family."""
    if density.log_density.has(sp.Piecewise):
        return False
    bend = density.log_density.diff(density.y).diff(density.y)
    return all(_balances(density, bend.diff(channel.symbol)) for channel in density.channels)


def _score_covariances(density: Density) -> dict[str, sp.Expr]:
    """Skovgaard's covariances: of each score at the plug-in with the log-likelihood ratio, and with each score."""
    ell, law = density.draw_log_density, density.at_plug_in(density.draw_log_density)
    scores = [ell.diff(c.symbol) for c in density.channels]
    results = {}
    for a, held in enumerate(map(density.at_plug_in, scores)):
        results[f"{a}"] = density.expected(held * (ell - law), density.at_plug_in)
        results |= {f"{a},{b}": density.expected(held * score, density.at_plug_in) for b, score in enumerate(scores)}
    return results


def _balances(density: Density, *terms: sp.Expr) -> bool:
    """Whether the terms add to zero at every probe. Most candidates fail at the first, so nothing is compiled."""
    terms = tuple(map(plain, terms))
    for point in density.probes.points:
        exact = {symbol: sp.Float(value, 40) for symbol, value in point.items()}
        values = [term.xreplace(exact).evalf(40) for term in terms]
        if not all(value.is_Number and value.is_finite for value in values):
            return False
        if abs(sum(values)) > 1e-20 * (1 + sum(map(abs, values))):
            return False
    return True


class _Search:
    """The directions of a continuous response."""

    def __init__(self, density: Density) -> None:
        self.density, self.symbols = density, [channel.symbol for channel in density.channels]
        self.slope = density.log_density.diff(density.y)

    def directions(self) -> Directions:
        standardised, count = self._location_scale(), len(self.symbols)
        if self.density.written_pivot is not None:
            declared = self._declared()
            return Directions("declared", *declared, standardised.stretches)
        if len(standardised.speeds) == count:
            return standardised
        return self.distribution_function(standardised) or Directions("numerical", speeds=standardised.speeds)

    def _conserves_mass(self, speed: sp.Expr, symbol: sp.Symbol) -> bool:
        """The continuity equation: a channel changes the density as moving the response at ``speed`` would."""
        density = self.density
        return _balances(density, density.log_density.diff(symbol), speed.diff(density.y), speed * self.slope)

    def _declared(self) -> tuple[sp.Expr, dict[int, sp.Expr]]:
        density, y = self.density, self.density.y
        pivot = density.stabiliser.expression(density.written_pivot)
        require_known_functions(density, pivot.atoms(sp.Function, sp.Min, sp.Max, sp.Integral))
        speeds = {a: -pivot.diff(symbol) / pivot.diff(y) for a, symbol in enumerate(self.symbols)}
        if not (
            pivot.has(y)
            and all(self._conserves_mass(speeds[a], symbol) for a, symbol in enumerate(self.symbols))
            and self._has_one_law(pivot)
        ):
            raise DeclarationError(
                f"The declared pivot of {density.model.name!r} is not one: it must vary with "
                f"{density.model.response.name}, and its distribution must be free of the parameters."
            )
        return pivot, speeds

    def _has_one_law(self, pivot: sp.Expr) -> bool:
        """The continuity equation alone would pass a distribution function plus a parameter."""
        density = self.density
        drawn = pivot.xreplace({density.y: constrain(density.draw, density.support)})
        law = density.draw_log_density
        drifts = ((drawn.diff(symbol) / (1 + drawn**2) + sp.atan(drawn) * law.diff(symbol)) for symbol in self.symbols)
        return all(np.allclose(density.probes.means(drift, law), 0.0, atol=1e-4) for drift in drifts)

    def _location_scale(self) -> Directions:
        """Standardise the response, its log or its logit: the best candidate, even if it suits only some channels."""
        density, best = self.density, Directions("location-scale")
        drawn = unconstrain(density.y, density.support)
        for centre, log_scale in self._standardisations():
            stretches = [sp.factor_terms(log_scale.diff(symbol)) for symbol in self.symbols]
            shifts = [centre.diff(symbol) for symbol in self.symbols]
            speeds = {
                a: speed
                for a, symbol in enumerate(self.symbols)
                if self._conserves_mass(
                    speed := (shifts[a] + (drawn - centre) * stretches[a]) / sp.together(drawn.diff(density.y)), symbol
                )
            }
            if len(speeds) == len(self.symbols):
                pivot = (drawn - centre) * sp.exp(-log_scale)
                return Directions("location-scale", pivot, speeds, self._group(shifts, stretches))
            if len(speeds) > len(best.speeds):
                best = Directions("location-scale", speeds=speeds)
        return best

    def _standardisations(self) -> Iterator[tuple[sp.Expr, sp.Expr]]:
        """Centres where a linear part of the log-density vanishes. The height of the density there gives the scale."""
        draw, law = self.density.draw, self.density.draw_log_density
        centres = {sp.S.Zero}
        for part in sp.preorder_traversal(sp.powsimp(law, deep=True, combine="exp")):
            if part.is_Add and part.has(draw) and part.is_polynomial(draw) and not (slope := part.diff(draw)).has(draw):
                centres |= {sp.expand_mul(-part.xreplace({draw: 0}) / slope)} if slope != 0 else set()
        ranked = sorted(centres, key=lambda e: (e == 0, sp.count_ops(e), sp.default_sort_key(e)))
        for centre in ranked[:_MOST_CANDIDATES]:
            height = sp.powsimp(sp.expand_mul(law.xreplace({draw: centre})), deep=True, combine="exp")
            if not height.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
                yield centre, -height.as_independent(*self.density.law, as_Add=True)[1]

    def _group(self, shifts: list[sp.Expr], stretches: list[sp.Expr]) -> dict[int, sp.Expr] | None:
        """The stretches, if the channels are locations and one common log scale, or else are all log scales."""
        scales = {a: stretch for a, stretch in enumerate(stretches) if stretch != 0}
        if self.density.further:
            return None
        if any(e.has(*self.symbols) for e in (*shifts, *stretches)) or any(shifts[a] != 0 for a in scales):
            return None
        if not any(shift != 0 for shift in shifts):
            return {}
        is_common = len(scales) <= 1 and all(a > 0 and stretch.is_number for a, stretch in scales.items())
        return scales if is_common else None

    def distribution_function(self, known: Directions) -> Directions | None:
        """A tail probability that is a factor of the density with its power raised, as it is for most lifetimes."""
        density, y, ell = self.density, self.density.y, self.density.log_density
        for hazard in self._hazards():
            if not _balances(density, self.slope, -hazard.diff(y) / hazard, -hazard):
                continue
            tail = sp.exp(ell) / (density.probes.sign(hazard) * hazard)
            drawn = tail.xreplace({y: constrain(density.draw, density.support)})
            # The check above leaves a constant of integration, and a tail probability has mean one half.
            if np.allclose(density.probes.means(drawn, density.draw_log_density), 0.5, atol=1e-6):
                speeds = {a: (hazard.diff(s) / hazard - ell.diff(s)) / hazard for a, s in enumerate(self.symbols)}
                return Directions("distribution function", tail, speeds | known.speeds)
        return None

    def _hazards(self) -> list[sp.Expr]:
        """Candidates for the slope of the log of a tail probability, each from one function of the response."""
        y, factors = self.density.y, dict[sp.Expr, sp.Expr]()
        for term in sp.Add.make_args(sp.expand_mul(self.density.log_density, deep=False)):
            factor, core = term.as_independent(y, as_Add=False)
            factors[core] = factors.get(core, sp.S.Zero) + factor
        cores = sorted((core for core in factors if core.has(y)), key=sp.default_sort_key)[:_MOST_CANDIDATES]
        powers = ((core, factors[core] + step) for core in cores for step in (0, 1, -1))
        return [power * core.diff(y) for core, power in powers if power != 0]
