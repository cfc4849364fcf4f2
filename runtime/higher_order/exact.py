"""Exact conditional inference in location and location-scale models.

Given the standardised residuals, the chance of an estimate below the one observed is the share of the likelihood that
lies above the parameter, with the locations and the log of the scale integrated out under a flat measure.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp

from ..errors import ConvergenceError, OptionError
from ..inference.hypothesis import critical_value
from ..rows import evaluate
from .cubature import grid, scattered
from .full import FullLikelihood
from .interest import Coordinate
from .tabulation import Tabulated

MOST_PARAMETERS, MOST_ROWS = 12, 1_000
_GRIDS = {0: (1.0, 0.0), 1: (0.07, 7.0), 2: (0.25, 4.0)}  # spacing and reach, by the number of nuisance parameters
_POWERS = (12, 14, 16)  # beyond those, quasi-random points
_WANTED, _WORST = 1e-3, 5e-3  # bounds on the error of a probability
_BATCH = 2**17  # rows times nodes held at once


class ExactDistribution:
    """The distribution of a parameter's Wald statistic given the ancillary, with the tests and intervals from it.

    The statistic is (estimate - value) / standard error, on the log scale for a scale parameter. ``error`` bounds what
    the integration over the other parameters adds to any probability.
    """

    def __init__(self, full: FullLikelihood, interest: Coordinate) -> None:
        _require_group(full)
        self._interest, self._rows, self._profile = interest, full.rows, full.profile(interest)
        rows, others = full.rows, full.peak.psi.size - 1
        outputs = rows.evaluate("group", rows.channels(full.peak.psi))
        self._stretches = np.array([outputs[f"d{a}"][0] if f"d{a}" in outputs else 0.0 for a in rows.common.channels])
        for power in _POWERS:
            if others in _GRIDS:
                spacing, reach = _GRIDS[others]
                rule, settings = grid(others, spacing / 2 ** ((power - _POWERS[0]) / 2), reach), (20, 45.0, 1e-11)
            else:
                rule, settings = scattered(others, power, max(4.0, rows.y.size / 4)), (8, 25.0, 1e-4)
            self.error = self._tabulate(rule, *settings)
            if self.error < _WANTED:
                break
        if not self.error < _WORST:
            raise ConvergenceError(
                f"The likelihood is too irregular to integrate the other parameters out of: a probability for "
                f"{interest.name} could be wrong by {self.error:.2g}."
            )

    def pdf(self, wald: Any) -> Any:
        """The density at values of the statistic."""
        return _on_arrays(self._table.pdf, wald)

    def cdf(self, wald: Any) -> Any:
        """The distribution function at values of the statistic."""
        return _on_arrays(self._table.cdf, wald)

    def significance(self, value: Any) -> Any:
        """The chance of an estimate below the one observed, if the parameter is ``value``."""
        return _on_arrays(lambda one: self._table.cdf(self._wald(one)), value)

    def pvalue(self, value: float = 0.0) -> float:
        """Twice the smaller tail."""
        wald = self._wald(value)
        return 2 * min(self._table.cdf(wald), self._table.sf(wald))

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The interval for the parameter with alpha / 2 in each tail."""
        critical_value(alpha)
        return self._limit(1 - alpha / 2), self._limit(alpha / 2)

    def median_unbiased(self) -> float:
        """The value at which ``significance`` is one half."""
        return self._limit(0.5)

    def _limit(self, chance: float) -> float:
        return self._interest.declared(self._profile.centre - self._profile.se * self._table.ppf(chance))

    def _wald(self, value: float) -> float:
        return (self._profile.centre - self._interest.working(value)) / self._profile.se

    def _tabulate(self, rule: tuple[np.ndarray, np.ndarray], degree: int, drop: float, tolerance: float) -> float:
        """Build the table, and return how far the two halves of the rule disagree on its shape."""
        seen: dict[float, np.ndarray] = {}

        def log_density(walds: np.ndarray) -> np.ndarray:
            seen.update((wald, self._halves(wald, *rule)) for wald in sorted(walds, key=abs))
            return np.array([np.logaddexp(*seen[wald]) for wald in walds])

        self._table = Tabulated(log_density, degree, drop, tolerance)
        walds = sorted(seen)
        halves = np.array([seen[wald] for wald in walds])
        tails = np.cumsum(np.exp(halves - halves.max()) * np.gradient(walds)[:, None], axis=0)
        return float(abs(np.diff(tails / tails[-1])).max() / 2)

    @np.errstate(all="ignore")
    def _halves(self, wald: float, nodes: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        """The log of the integral over the other parameters, by every second node and by the rest."""
        profile, is_free = self._profile, np.arange(self._stretches.size) != self._interest.j
        value = profile.centre - wald * profile.se
        if not is_free.any():
            return self._loglik(np.array([[value]])).repeat(2)
        at = profile.at(value)
        factor = np.linalg.cholesky(at.nuisance)
        moves = nodes @ np.linalg.inv(factor) @ at.basis.T
        # The locations spread in proportion to the scale, so the nodes do too.
        growth, is_location = moves @ self._stretches, self._stretches == 0
        points = at.point.psi + moves * np.exp(growth[:, None] * is_location)
        terms = self._loglik(points) + log_weights + growth * (is_location & is_free).sum()
        terms = np.where(np.isfinite(terms), terms, -np.inf) - np.log(factor.diagonal()).sum()
        return np.array([logsumexp(terms[0::2]), logsumexp(terms[1::2])])

    def _loglik(self, points: np.ndarray) -> np.ndarray:
        rows, totals = self._rows, []
        for batch in np.array_split(points, min(len(points), 1 + len(points) * rows.y.size // _BATCH)):
            columns, channels, y = rows.copies(batch)
            values = evaluate(rows.model, "group", columns, channels, y)["value"]
            totals.append((values.reshape(len(batch), -1) * rows.repeats).sum(axis=1))
        return np.concatenate(totals)


def _on_arrays(function: Callable[[float], float], values: Any) -> Any:
    return np.vectorize(function, otypes=[float])(values)[()]


def _require_group(full: FullLikelihood) -> None:
    problem = full.estimate.problem
    model, count, rows = problem.model, len(problem.parameters.names), problem.sample.y.size
    if "group" not in model.functions:
        raise OptionError(
            f"The {model.name} model is not a location or location-scale regression for its response or the log of "
            "it, so it has no exact conditional distribution. Use r*."
        )
    if not problem.sample.is_ordinary:
        raise OptionError("The exact conditional distribution is for formulas with no '|'. With strata, use r*.")
    if count > MOST_PARAMETERS or rows > MOST_ROWS:
        raise OptionError(
            f"The exact conditional distribution is limited to {MOST_PARAMETERS} parameters and "
            f"{MOST_ROWS:,} rows; here are {count} and {rows:,}. Use r*."
        )
