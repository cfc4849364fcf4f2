"""Second-order projection (Waterman and Lindsay, 1996), and the programs that average it over the effect.

A stratum's score S in its effect, and V = S' + S**2, are the first two derivatives of its likelihood over that
likelihood. A statistic less the right multiples of S and V has a mean that is cubic in an error in the effect, so the
weight that it is averaged under matters little. The same step corrects a score and a partial effect.
"""

import sympy as sp

from ..roles import Parameter, Predictor
from .calculus import LAG_CHANNEL, Jacobian, Stratum, Vector
from .density import Channel
from .functions import guarded_inverse
from .paths import FOLLOWS_LAG, Independent
from .program import Program, Tilt


def _channel(role: type[Predictor | Parameter], name: str) -> Channel:
    return Channel(role(name), sp.Symbol(name, real=True), sp.Symbol(f"{name}0", real=True))


# A contrast compares two counterfactuals. In each, every predictor has a shift with covariates of its own.
SHIFTS = (_channel(Predictor, "shift_to"), _channel(Predictor, "shift_from"))
# A statistic is reported as the score of a parameter that nothing depends on.
OUTPUTS = (_channel(Parameter, "output_1"), _channel(Parameter, "output_2"))

_VARIANCE_FLOOR = sp.Rational(1, 10**11)  # V is a multiple of S where one binary row holds all the information
_PESSIMISM = sp.Rational(3, 2)  # a power that keeps a too-wide weight from overstating the constant strata


def projection_programs(paths: Independent, certain_ends: tuple[str, ...]) -> list[Program]:
    mean = paths.expectations.response_mean
    contrast = [] if mean is None else [_contrast(paths, mean)]
    constancy = [_constancy(paths, certain_ends)] if certain_ends else []
    return [*([_projected(paths)] if paths.has_states else []), *contrast, *constancy]


class _Projection:
    def __init__(self, paths: Independent, stratum: Stratum) -> None:
        self.paths, self.stratum, self.states = paths, stratum, paths.states(stratum)
        moments, eta = paths.expectations.moments, paths.density.eta
        self.ell = paths.ell(stratum)
        score = stratum.partial(self.ell, eta)
        total = stratum.total(score, "effect_score")
        second = stratum.total(stratum.partial(score, eta), "effect_slope") + total**2

        w, c = self.rows("w", moments.with_score[0]), self.rows("c", moments.with_second[0])
        information, skew = (
            stratum.total(term, name) for term, name in zip(self.means(w, c), ("information", "skew"), strict=True)
        )
        # V is a martingale whose increments are v + 2 S s, with S summed over the earlier rows.
        square = sp.S.Zero
        for state, w_, c_, e in zip(self.states, w, c, self.rows("e", moments.second_variance), strict=True):
            crossed = -2 * paths.squared(w_) if state.second is None else 4 * w_ * state.second
            square += e * state.mass + 4 * c_ * state.first + crossed
        square = stratum.total(square, "second_square") + (2 * information**2 if self.states[0].second is None else 0)
        inverse = stratum.scalar("inverse", guarded_inverse(information))
        ratio = stratum.scalar("skew_ratio", skew * inverse)
        variance = stratum.scalar("variance", (1 + _VARIANCE_FLOOR) * square - ratio * skew)
        precision = stratum.scalar("precision", guarded_inverse(variance))
        self.on_second = stratum.scalar("on_second", (second - ratio * total) * precision)
        self.on_score = stratum.scalar("on_score", total * inverse - ratio * self.on_second)

    def rows(self, name: str, expression: sp.Expr) -> list[sp.Expr]:
        """A row's value in each state."""
        return [self.stratum.row(name + s.suffix, self.paths.shifted(expression, s.gap), s.gap) for s in self.states]

    def means(self, with_score: list[sp.Expr], with_second: list[sp.Expr]) -> tuple[sp.Expr, sp.Expr]:
        """A row's part of a statistic's covariances with S and V, from those with its own s and v in each state."""
        terms = list(zip(self.states, with_score, with_second, strict=True))
        return (
            sp.Add(*(state.mass * i for state, i, _ in terms)),
            sp.Add(*(state.mass * c + 2 * state.first * i for state, i, c in terms)),
        )

    def correction(self, with_score: list[sp.Expr], with_second: list[sp.Expr]) -> sp.Expr:
        first, second = self.means(with_score, with_second)
        return first * self.on_score + second * self.on_second


def _averaged(
    name: str, summary: str, paths: Independent, stratum: Stratum, score: Vector, jacobian: Jacobian
) -> Program:
    gradient = stratum.gradient(stratum.total(paths.ell(stratum)))
    return Program(name + paths.suffix, summary, stratum, sp.S.One, score, jacobian, Tilt(paths.log_density, gradient))


def _projected(paths: Independent) -> Program:
    stratum, moments = paths.stratum(), paths.expectations.moments
    projection, score = _Projection(paths, stratum), []
    for channel in stratum.channels:
        a = 0 if channel == LAG_CHANNEL else paths.density.channels.index(channel)
        parts = [
            projection.rows(f"w_{channel.symbol}", moments.with_score[a]),
            projection.rows(f"c_{channel.symbol}", moments.with_second[a]),
        ]
        if channel == LAG_CHANNEL:
            gaps = [stratum.row("lag_gap", state.gap) for state in projection.states]
            parts = [[gap * value for gap, value in zip(gaps, part, strict=True)] for part in parts]
        score.append(stratum.partial(projection.ell, channel.symbol) - projection.correction(*parts))
    summary = "The second-order projected score"
    return _averaged("projected", summary, paths, stratum, tuple(score), stratum.jacobian(tuple(score)))


def _contrast(paths: Independent, mean: sp.Expr) -> Program:
    density, eta, moved = paths.density, paths.density.eta, [paths.density.channels[0], *paths.density.further]
    sides = [
        [shift, *(_channel(Predictor, density.names.new(f"{shift.symbol}_{c.symbol}_index")) for c in density.further)]
        for shift in SHIFTS
    ]
    projection = _Projection(paths, stratum := paths.stratum((*sides[0], *sides[1]), OUTPUTS[:1]))
    to, since = (
        mean.xreplace({c.symbol: c.symbol + shift.symbol for c, shift in zip(moved, side, strict=True)})
        for side in sides
    )

    def difference(gap: sp.Expr) -> sp.Expr:
        return paths.shifted(to - since, FOLLOWS_LAG * gap)

    slopes = [
        stratum.partial(stratum.row(f"change{s.suffix}", difference(s.gap), FOLLOWS_LAG * s.gap), eta)
        for s in projection.states
    ]
    curvatures = [stratum.partial(slope, eta) for slope in slopes]
    total = stratum.row("change", paths.observed(difference), sp.S.Zero) + projection.correction(slopes, curvatures)
    score = (*[sp.S.Zero] * (len(stratum.channels) - 1), total)
    summary = "The projected change in the sum of the means between two counterfactuals"
    return _averaged("contrast", summary, paths, stratum, score, stratum.jacobian(score))


def _constancy(paths: Independent, certain_ends: tuple[str, ...]) -> Program:
    stratum, density = paths.stratum(outputs=OUTPUTS), paths.density
    one = stratum.row("one", sp.S.One)
    chances = []
    for name, end in (("lower", sp.S.Zero), ("upper", density.upper)):
        if name not in certain_ends:
            chances.append(sp.S.Zero)
            continue
        ell = stratum.row(
            f"ell_{name}", paths.shifted(paths.expectations.log_chance_at(name), paths.gap_on_constant_path(end))
        )
        chances.append(
            one * stratum.scalar(f"chance_{name}", sp.exp(_PESSIMISM * stratum.total(ell)) / stratum.total(one))
        )
    score = (*[sp.S.Zero] * (len(stratum.channels) - 2), *chances)
    summary = "A low estimate of the chance that the response is always at its lowest, and at its highest"
    return _averaged("constancy", summary, paths, stratum, score, Jacobian())
