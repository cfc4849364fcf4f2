"""Expectations over the response, in closed form wherever the density's structure gives one.

In order: a sum over a binary response; the moments of an exponential family, which follow from E l' = 0 without
integrating, allowing for any inflated counts; and generated quadrature or summation. A closed form is used only after a
numerical check.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from ...runtime.errors import DeclarationError
from .density import Density, constrain, require_known_functions
from .functions import Expectation, choose, expit, guarded_inverse, unless_impossible
from .stabilise import exponential

# Builds the quantity to average from the log-density, in whichever form the expectation needs it.
Quantity = Callable[[sp.Expr], sp.Expr]

_HIGHEST_MOMENT = 4
_LARGEST_TO_FACTOR = 400  # operations; factoring beyond this can take minutes


@dataclass(frozen=True)
class Family:
    """An exponential family in the predictor: its score is slope * (T(y) - mean)."""

    slope: sp.Expr
    mean: sp.Expr
    statistic_slope: sp.Expr  # dT/dy
    origin: sp.Expr  # the response at which T is taken to be zero


@dataclass(frozen=True)
class Inflation:
    """A count that has a law of its own at a few values, and follows a share of a regular one at the others."""

    points: dict[sp.Expr, sp.Expr]  # the log-probability of each
    log_density: sp.Expr  # of the others
    share: sp.Expr  # the total of that, were it to hold everywhere


@dataclass(frozen=True)
class Moments:
    """What projecting a score needs of one row, with s its score in the predictor and v = s' + s**2."""

    with_score: tuple[sp.Expr, ...]  # E(l_a s) for each channel a
    with_second: tuple[sp.Expr, ...]  # E(l_a v)
    second_variance: sp.Expr  # E(v**2)


class Expectations:
    def __init__(self, density: Density) -> None:
        self.density = density

    def score(self, log_density: sp.Expr) -> sp.Expr:
        return log_density.diff(self.density.eta)

    @cached_property
    def zse_term(self) -> sp.Expr:
        """One row's term of the ZSE equation: the mean, at the plug-in, of the score in the predictor."""
        return self.mean_score(self.density.eta)

    def mean_score(self, channel: sp.Symbol) -> sp.Expr:
        """The mean, at the plug-in, of the score in a channel."""
        density, family = self.density, self.family

        def score(log_density: sp.Expr) -> sp.Expr:
            return log_density.diff(channel)

        if density.outcomes:
            return self._binary(score, density.at_plug_in)
        law = density.at_plug_in(density.draw_log_density)
        if family is not None and channel == density.eta:
            closed = family.slope * _difference(density.at_plug_in(family.mean), family.mean)
        else:
            closed = self._closed(score, density.at_plug_in) if self._regular else None
        if closed is not None and self._confirms(closed, score, law):
            return closed
        return density.expected(score(density.draw_log_density), density.at_plug_in)

    def of(self, quantity: Quantity) -> sp.Expr:
        """The mean of a quantity when the data are drawn at the same parameters."""
        density = self.density
        if density.outcomes:
            return self._binary(quantity, lambda probability: probability)
        closed = self._closed(quantity, lambda moment: moment)
        if closed is not None and self._confirms(closed, quantity, density.draw_log_density):
            return closed
        mean = density.expected(integrand := quantity(density.draw_log_density))
        # Where the predictor only shifts the draw, a mean that is the same for every shift is taken once.
        is_fixed = density.is_shifted and self.density.probes.agree(
            integrand, integrand.xreplace({density.draw: density.draw + 1, density.eta: density.eta + 1})
        )
        return mean.xreplace({density.eta: sp.S.Zero}) if is_fixed else mean

    def log_chance_at(self, end: str) -> sp.Expr:
        """Of a response at the "lower" or "upper" end of what can be seen."""
        return self.density.log_density.subs(self.density.y, sp.S.Zero if end == "lower" else self.density.upper)

    @cached_property
    def information(self) -> tuple[sp.Expr, ...]:
        """The expected information between the predictor and each channel."""
        density = self.density
        if density.outcomes:
            zero = self.score(density.outcomes[0])
            return tuple(-zero * density.outcomes[1].diff(channel.symbol) for channel in density.channels)
        return self._with_each_score(self.score)

    def _with_each_score(self, function: Quantity) -> tuple[sp.Expr, ...]:
        """A function f with mean zero has E(f l_a) = -E(f_a), which spares the mean of a parameter's own score.

        Quadrature takes the product, which is right at a kink and needs no higher derivative.
        """

        def covariance(symbol: sp.Symbol) -> sp.Expr:
            may_close = self._regular is not None and not self.density.kinks
            if may_close and not (closed := self.of(lambda ell: -function(ell).diff(symbol))).has(Expectation):
                return closed
            return self.of(lambda ell: function(ell) * ell.diff(symbol))

        return tuple(covariance(channel.symbol) for channel in self.density.channels)

    @cached_property
    def moments(self) -> Moments:
        density, eta, with_score = self.density, self.density.eta, self.information
        if density.outcomes:  # on two outcomes any function with mean zero is a multiple of the score
            one = self.score(density.outcomes[1])
            ratio = sp.expand(one + one.diff(eta) / one)
            if ratio.as_numer_denom()[1].has(eta):
                ratio = one + one.diff(eta) * guarded_inverse(one)
            return Moments(with_score, tuple(ratio * moment for moment in with_score), ratio**2 * with_score[0])

        if self.family is not None and not density.kinks and not sp.Tuple(*with_score).has(Expectation):
            return self._family_moments(self.family)

        def second(ell: sp.Expr) -> sp.Expr:
            return ell.diff(eta).diff(eta) + ell.diff(eta) ** 2

        return Moments(with_score, self._with_each_score(second), self.of(lambda ell: second(ell) ** 2))

    def _family_moments(self, family: Family) -> Moments:
        """With r the family's slope's own rate of growth, v = s**2 + r s - w, and each cumulant of s gives the next."""
        eta, with_score = self.density.eta, self.information
        rates = [self._tidy(family.slope.diff(channel.symbol) / family.slope) for channel in self.density.channels]
        w, r = with_score[0], rates[0]
        third = w.diff(eta) - 2 * r * w
        with_second = [
            w.diff(channel.symbol) + r * cross - 2 * rate * w
            for channel, cross, rate in zip(self.density.channels, with_score, rates, strict=True)
        ]
        variance = third.diff(eta) - r * third + 2 * w**2 + r**2 * w
        return Moments(with_score, tuple(map(self._tidy, with_second)), self._tidy(variance))

    @cached_property
    def response_mean(self) -> sp.Expr | None:
        """The mean of the response; None if it is not declared and is infinite for some parameters."""
        density, probes = self.density, self.density.probes
        if density.outcomes and density.written_mean is None:
            return exponential(density.outcomes[1])
        if self.family is not None and self.family.statistic_slope == 1 and density.written_mean is None:
            return self.family.mean
        response = density.response_at(density.draw)
        reach = 25.0 if response.has(sp.exp) else 1e7
        near, far = (probes.means(abs(response), density.draw_log_density, limit) for limit in (reach, math.inf))
        is_finite = np.isclose(near, far, rtol=1e-3, atol=0)
        if density.written_mean is None:
            return self._numerical_mean(response) if is_finite.all() else None
        mean = density.stabiliser.expression(density.written_mean)
        require_known_functions(density, mean.atoms(sp.Function))
        agrees = np.isclose(probes.values(mean), probes.means(response, density.draw_log_density), rtol=1e-4)
        if not agrees[is_finite].all():
            raise DeclarationError(f"The declared mean of {density.model.name!r} is not the mean of its density.")
        return mean

    def _numerical_mean(self, response: sp.Expr) -> sp.Expr:
        """Where the predictor shifts or scales the response, one quadrature serves every row."""
        density = self.density
        mean = density.expected(response)
        if not density.is_shifted or response not in (density.draw, sp.exp(density.draw)):
            return mean
        at_zero = mean.xreplace({density.eta: sp.S.Zero})
        return at_zero + density.eta if response == density.draw else at_zero * sp.exp(density.eta)

    def _binary(self, quantity: Quantity, law: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        values = [quantity(outcome) for outcome in self.density.outcomes]
        if values[0] == values[1]:
            return values[0]
        terms = []
        for outcome, value in zip(self.density.outcomes, values, strict=True):
            probability = law(exponential(outcome))
            term = probability * value
            terms.append(unless_impossible(probability, term) if value.has(sp.exp) else term)
        return sp.Add(*terms)

    @cached_property
    def family(self) -> Family | None:
        return self._family_of(self.density.log_density)

    @cached_property
    def _regular(self) -> Family | None:
        """The family of the responses but for any that are inflated."""
        return self.family if self._inflation is None else self._family_of(self._inflation.log_density)

    @cached_property
    def _inflation(self) -> Inflation | None:
        density, y = self.density, self.density.y
        if not (isinstance(ell := density.log_density, sp.Piecewise) and density.support.integer) or density.outcomes:
            return None
        *special, (regular, _) = ell.args
        if not all(isinstance(test, sp.Eq) and test.lhs == y and test.rhs.is_Integer for _, test in special):
            return None
        points = {test.rhs: branch.subs(y, test.rhs) for branch, test in special}
        share = 1 - sp.Add(*(sp.exp(branch) - sp.exp(regular.subs(y, point)) for point, branch in points.items()))
        fixed = share.subs(density.eta, 0)
        return Inflation(points, regular, fixed) if density.probes.agree(share, fixed) else None

    def _closed(self, quantity: Quantity, law: Quantity) -> sp.Expr | None:
        if (inflation := self._inflation) is None:
            return self._from_moments(quantity(self.density.log_density), law)
        y, ell = self.density.y, inflation.log_density
        if (mean := self._from_moments(value := quantity(ell), law)) is None:
            return None
        mean *= law(inflation.share)
        for point, branch in inflation.points.items():
            mean += law(exponential(branch)) * quantity(branch) - (law(exponential(ell)) * value).subs(y, point)
        return mean

    def _family_of(self, log_density: sp.Expr) -> Family | None:
        density, y = self.density, self.density.y
        score = self.score(log_density)
        if density.outcomes or score.has(sp.Piecewise, choose):
            return None
        if len(density.components) > 1 or not self._may_separate(score.diff(y)):
            return None
        slope, statistic_slope = _factored(score.diff(y)).as_independent(y, as_Add=False)
        if slope == 0 or statistic_slope.free_symbols - {y}:
            return None
        origin = sp.S.Zero if statistic_slope == 1 else constrain(sp.S.Zero, density.support).subs(expit(0), sp.S.Half)
        return Family(self._tidy(slope), self._tidy(-_factored(score).subs(y, origin) / slope), statistic_slope, origin)

    def _may_separate(self, expression: sp.Expr) -> bool:
        """Whether it can be a function of y times one of the rest. Factoring one that is not can take minutes."""
        probes, y = self.density.probes, self.density.y
        fixed = {symbol: sp.Float(value) for symbol, value in probes.points[0].items()}
        own, at_y, at_rest = (np.array(probes.values(expression, moves)) for moves in (None, {y: fixed.pop(y)}, fixed))
        return not (np.abs(own * own[0] - at_y * at_rest) > 1e-8 * np.abs(own * own[0])).any()

    def _from_moments(self, quantity: sp.Expr, law: Quantity = lambda moment: moment) -> sp.Expr | None:
        """The mean of a polynomial in the family's statistic, or None for anything else."""
        family, y = self._regular, self.density.y
        if not quantity.has(y):
            return quantity
        if family is None:
            return None
        if family.statistic_slope == 1 and not (quantity := _factored(quantity)).is_polynomial(y):
            return None
        total, moment = sp.S.Zero, sp.S.One
        for order in range(_HIGHEST_MOMENT + 1):
            total += quantity.subs(y, family.origin) * law(moment) / math.factorial(order)
            if not quantity.has(y):
                return self._tidy(total)
            quantity = quantity.diff(y) / family.statistic_slope
            quantity = _factored(quantity) if quantity.has(y) else quantity
            moment = family.mean * moment + moment.diff(self.density.eta) / family.slope  # d E(T**k) = E(T**k l')
        return None

    def _tidy(self, expression: sp.Expr) -> sp.Expr:
        return self.density.stabiliser.value(_factored(expression))

    def _confirms(self, closed: sp.Expr, quantity: Quantity, law: sp.Expr) -> bool:
        probes = self.density.probes
        means = probes.means(quantity(self.density.draw_log_density), law)
        return bool(np.allclose(probes.values(closed), means, rtol=1e-6, atol=1e-8))


def _factored(expression: sp.Expr) -> sp.Expr:
    """Factor a rational function of exponentials, treating each exponential of a symbol as a variable."""
    expression = expression.replace(expit, expit.definition)
    if sp.count_ops(expression) > _LARGEST_TO_FACTOR:
        return expression
    # SymPy orders variables by name and trailing number, and would leave the order of eta and eta0 to chance.
    renamed = {s: sp.Symbol(f"{s.name}_", **s.assumptions0) for s in expression.free_symbols if s.name.endswith("0")}
    if renamed:
        return _factored(expression.xreplace(renamed)).xreplace({new: old for old, new in renamed.items()})
    exponentials = {s: sp.Dummy(s.name, positive=True) for s in sorted(expression.free_symbols, key=str)}

    def as_powers(argument: sp.Expr) -> sp.Expr:
        terms = (term.as_coeff_Mul() for term in sp.Add.make_args(argument))
        return sp.Mul(*(exponentials[s] ** k if s in exponentials else sp.exp(k * s) for k, s in terms))

    opaque = {call: sp.Dummy(f"f{k}") for k, call in enumerate(_opaque_calls(expression))}
    factored = sp.factor(expression.xreplace(opaque).replace(sp.exp, as_powers))
    return factored.xreplace({d: sp.exp(s) for s, d in exponentials.items()} | {d: c for c, d in opaque.items()})


def _opaque_calls(expression: sp.Expr) -> list[sp.Expr]:
    return sorted((call for call in expression.atoms(sp.Function) if call.func != sp.exp), key=sp.default_sort_key)


def _difference(first: sp.Expr, second: sp.Expr) -> sp.Expr:
    """first - second, without cancellation where both are probabilities near one."""
    (scale, a), (other, b) = (mean.as_independent(expit, as_Add=False) for mean in (first, second))
    if scale == other and isinstance(a, expit) and isinstance(b, expit):
        return scale * (a * expit(-b.args[0]) - b * expit(-a.args[0]))
    return first - second
