"""How a stratum's rows depend on each other, and so how an expectation runs over them.

With a lagged response, an expectation is over whole paths, not over each row given its observed lag. The lag is an
ordinary covariate, so a row's predictor at another lag is eta + lag_coefficient * (that lag - the observed one).
"""

from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp

from .calculus import LAG_CHANNEL, Carry, Stratum
from .density import Channel
from .expectation import Expectations
from .stabilise import exponential

LAG, FOLLOWS_LAG = sp.symbols("lag follows_lag", real=True)


@dataclass(frozen=True)
class State:
    """One value of a row's lag. With S the sum of the earlier rows' scores in the predictor, over all paths:"""

    suffix: str
    gap: sp.Expr  # this lag less the observed one
    mass: sp.Expr  # its probability
    first: sp.Expr  # E(S; this lag)
    second: sp.Expr | None  # E(S**2; this lag); None for independent rows, where its total has a closed form


class Independent:
    suffix = ""
    channels: tuple[Channel, ...] = ()
    has_states = True  # whether the second-order projection can be derived

    def __init__(self, expectations: Expectations) -> None:
        self.expectations, self.density = expectations, expectations.density

    def stratum(self, predictors: tuple[Channel, ...] = (), outputs: tuple[Channel, ...] = ()) -> Stratum:
        own = [channel for channel in self.density.channels if channel.is_predictor]
        others = [channel for channel in self.density.channels if not channel.is_predictor]
        return Stratum(self.density, (*own, *predictors, *others, *self.channels, *outputs))

    def shifted(self, expression: sp.Expr, gap: sp.Expr) -> sp.Expr:
        """A row's value when its lag differs from the observed one by ``gap``."""
        predictor = self.density.channels[0]
        return expression.xreplace(
            {
                predictor.symbol: predictor.symbol + LAG_CHANNEL.symbol * gap,
                predictor.plug_in: predictor.plug_in + LAG_CHANNEL.plug_in * gap,
            }
        )

    def observed(self, at: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        """A row's value at its observed lag, given its value at any gap from that."""
        return at(sp.S.Zero)

    @property
    def log_density(self) -> sp.Expr:
        return self.observed(lambda gap: self.shifted(self.density.weighted, gap))

    def ell(self, stratum: Stratum) -> sp.Expr:
        return stratum.row("ell", self.log_density, sp.S.Zero)

    def zse_term(self, stratum: Stratum) -> sp.Expr:
        return stratum.row("zse", self.expectations.zse_term)

    def states(self, stratum: Stratum) -> list[State]:
        return [State("", sp.S.Zero, sp.S.One, sp.S.Zero, None)]

    def squared(self, information: sp.Expr) -> sp.Expr:
        """A row's term of the sum of the rows' squared informations."""
        return information**2

    def gap_on_constant_path(self, outcome: sp.Expr) -> sp.Expr:
        return sp.S.Zero


class Observed(Independent):
    """Rows given their observed lags, for the parts of a likelihood that take no expectation."""

    suffix = "_lagged"


class Chain(Independent):
    """A binary response with its lag: a Markov chain, summed by a forward recursion over the two states."""

    suffix = "_lagged"
    channels = (LAG_CHANNEL,)

    def observed(self, at: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        return sp.Piecewise((at(1 - LAG), sp.Eq(LAG, 1)), (at(-LAG), True))  # both are needed anyway

    def gap_on_constant_path(self, outcome: sp.Expr) -> sp.Expr:
        return outcome - LAG

    def _at(self, stratum: Stratum, name: str, expression: sp.Expr) -> list[sp.Expr]:
        return [stratum.row(f"{name}_at_{lag}", self.shifted(expression, lag - LAG), lag - LAG) for lag in (0, 1)]

    def _masses(
        self, stratum: Stratum, law: Callable[[sp.Expr], sp.Expr]
    ) -> tuple[list[sp.Symbol], list[list[sp.Expr]]]:
        """Carries for the probability of each lag, and the probability of each outcome at each lag."""
        masses, lag = [stratum.names.symbol(f"mass_at_{lag}") for lag in (0, 1)], stratum.row("given_lag", LAG)
        moves = [self._at(stratum, f"p{y}", law(exponential(ell))) for y, ell in enumerate(self.density.outcomes)]
        for y, mass in enumerate(masses):
            stratum.carries[mass] = Carry(_dot(masses, moves[y]), lag if y else 1 - lag)
        return masses, moves

    def zse_term(self, stratum: Stratum) -> sp.Expr:
        masses, _ = self._masses(stratum, self.density.at_plug_in)
        return _dot(masses, self._at(stratum, "zse", self.expectations.zse_term))

    def states(self, stratum: Stratum) -> list[State]:
        masses, (_, to_one) = self._masses(stratum, lambda probability: probability)
        outcome, lag = self.density.outcomes[1], stratum.row("given_lag", LAG)
        score = self.expectations.score(outcome)
        once, twice = (self._at(stratum, f"p1_s{n}", exponential(outcome) * score**n) for n in (1, 2))
        information = self._at(stratum, "w", self.expectations.moments.with_score[0])
        # E S = 0 and E S**2 is the information so far, so the moments at one lag give those at the other.
        first, second, so_far = (stratum.names.symbol(name) for name in ("first_at_1", "second_at_1", "so_far"))
        firsts, seconds = [-first, first], [so_far - second, second]
        stratum.carries[so_far] = Carry(so_far + _dot(masses, information), None)
        stratum.carries[first] = Carry(_dot(firsts, to_one) + _dot(masses, once), sp.S.Zero)
        stratum.carries[second] = Carry(
            _dot(seconds, to_one) + 2 * _dot(firsts, once) + _dot(masses, twice), lag * so_far
        )
        return [State(f"_at_{n}", n - LAG, masses[n], firsts[n], seconds[n]) for n in (0, 1)]


class LinearMean(Independent):
    """A response whose mean and ZSE term are linear in its lag, so that the lag's mean over paths is enough."""

    suffix = "_lagged"
    channels = (LAG_CHANNEL,)
    has_states = False  # a change in a linear mean needs no projection, so for that the rows pass as independent

    def zse_term(self, stratum: Stratum) -> sp.Expr:
        mean, lag = stratum.names.symbol("mean_lag"), stratum.row("given_lag", LAG)

        def at_mean(name: str, expression: sp.Expr) -> sp.Expr:
            slope = self.shifted(expression, FOLLOWS_LAG).diff(FOLLOWS_LAG)
            return stratum.row(name, expression) + stratum.row(f"{name}_per_lag", slope) * (mean - lag)

        stratum.carries[mean] = Carry(at_mean("mean", self.density.at_plug_in(self.expectations.response_mean)), lag)
        return at_mean("zse", self.expectations.zse_term)

    def log_orthogonal_weight(self, stratum: Stratum) -> sp.Expr:
        """The integral in the lag's coefficient of the slope, in the effect, of i[lag, effect] / i[effect, effect].

        With a the slope of the mean in the predictor, the effect moves the mean of a lag n periods from its start by
        the sum over k < n of a (a coefficient)**k. Each term is integrated by itself.
        """
        ratio = stratum.row("ratio", sp.diff(self.expectations.response_mean, self.density.eta) * LAG_CHANNEL.symbol)
        periods, power, series = (stratum.names.symbol(name) for name in ("periods", "power", "series"))
        stratum.carries[periods] = Carry(periods + 1, sp.S.Zero)
        stratum.carries[power] = Carry(power * ratio, sp.S.One)
        stratum.carries[series] = Carry(series + power * ratio / (periods + 1), sp.S.Zero)
        information = stratum.row("w", self.expectations.moments.with_score[0])
        return stratum.total(information * series) / stratum.total(information)


class DeclaredLag(Independent):
    """A lag that the density has as a column, where the mean and the ZSE term are linear in it, as of a binary one."""

    suffix = "_lagged"

    def zse_term(self, stratum: Stratum) -> sp.Expr:
        mean, lag = stratum.names.symbol("mean_lag"), self.density.lag

        def at_mean(name: str, expression: sp.Expr) -> sp.Expr:
            base = expression.subs(lag, 0)
            slope = expression.subs(lag, 1) - base if self.density.outcomes else expression.diff(lag)
            return stratum.row(name, base) + stratum.row(f"{name}_per_lag", slope) * mean

        update = at_mean("mean", self.density.at_plug_in(self.expectations.response_mean))
        stratum.carries[mean] = Carry(update, stratum.row("given_lag", lag))
        return at_mean("zse", self.expectations.zse_term)


def lagged_paths(expectations: Expectations) -> Independent | None:
    """The recursion that takes expectations over a model's paths exactly, if there is one."""
    density = expectations.density
    if density.outcomes:
        return DeclaredLag(expectations) if density.lag else Chain(expectations)
    moving = (density.lag,) if density.lag else (density.eta, density.channels[0].plug_in)
    parts = (expectations.zse_term, expectations.response_mean) if expectations.family else (None,)
    if all(part is not None and part.is_polynomial(*moving) and sp.total_degree(part, *moving) <= 1 for part in parts):
        return DeclaredLag(expectations) if density.lag else LinearMean(expectations)
    return None


def _dot(first: list[sp.Expr], second: list[sp.Expr]) -> sp.Expr:
    return sp.Add(*(a * b for a, b in zip(first, second, strict=True)))
