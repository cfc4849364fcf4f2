"""Standard errors for a meta-analysis of few studies, and measures of their heterogeneity."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from ..estimation.estimate import Estimate
from ..estimation.problem import Problem
from ..estimation.restricted import Gaussian
from ..estimation.statistic import as_known, noise_of, posed
from ..matrices import inverse, sandwich


def robust_matrix(estimate: Estimate, widened: bool) -> tuple[np.ndarray, float]:
    """The covariance under the model, where the weights need not be the precisions; and ``Covariance.ratio_at_end``.

    If ``widened``, the coefficients' part is scaled up by the mean square of the residuals where that is above what
    the model expects: the method of Knapp and Hartung (2003), as modified by Röver, Knapp and Friede (2015).
    """
    objective = estimate.held
    assert isinstance(objective, Gaussian)
    rows, x, at = objective.rows, objective.design, objective.weighted(estimate.psi)
    weights, channels = at.precision["value"], rows.channels(estimate.psi)
    squares, scores, factors = np.ones(weights.size), weights, np.ones(weights.size)  # the means of w r2 and (w r)2
    if noise := objective.noise:
        share = noise.loading * rows.columns[noise.column] * weights
        squares, scores, factors = 1.0 - share, (1.0 - share) * weights, 1.0 + share**2 / (2 * noise.shape)
        for mass, values in noise.nodes:
            there = objective.precision_with(channels, values)["value"]
            squares = squares + mass * noise.loading * noise.values * there
            scores = scores + mass * noise.loading * noise.values * there**2
    spare = 1.0 - len(x) / rows.sample.sizes.sum()
    excess = np.sum(rows.repeats * at.terms["d0"] ** 2 / weights) / (spare * np.sum(rows.repeats * squares))
    meat = objective.expected_information(at, factors)
    if noise:  # the true variances are more spread than the weights say, and with many rows the scores show it
        seen = np.sum(objective.scores(at) ** 2 * rows.repeats, axis=1) / meat.diagonal()
        seen = np.sqrt(np.clip(seen, 1.0, 1.0 + rows.sample.sizes.sum() / 10))
        meat *= np.outer(seen, seen)
    ratios = [objective.expected_information(at)[j, j] / meat[j, j] for j in estimate.problem.pinned]
    meat[: len(x), : len(x)] = x * (scores * rows.repeats) @ x.T * (max(excess, 1.0) if widened else 1.0)
    for j in estimate.problem.pinned:
        meat[j], meat[:, j], meat[j, j] = 0.0, 0.0, estimate.solution.information[j, j]
    return sandwich(estimate.solution.information, meat), float(min(ratios, default=1.0))


@dataclass(frozen=True)
class Studies:
    """Rows whose variance is a part of their own, which a column gives, and a part between them."""

    estimate: Estimate

    @property
    def problem(self) -> Problem:
        return posed(self.estimate.problem)

    @cached_property
    def _known(self) -> Gaussian:
        return Gaussian(as_known(self.problem), "profile")

    @cached_property
    def within(self) -> np.ndarray:
        noise = noise_of(self.problem)
        return noise.loading * noise.values

    def between(self, psi: np.ndarray) -> np.ndarray:
        rows, column = self._known.rows, noise_of(self.problem).column
        with np.errstate(all="ignore"):
            alone = replace(rows, columns=rows.columns | {column: np.full(rows.y.size, 1e-300)})
            return 1.0 / alone.evaluate("precision", rows.channels(psi))["value"]

    @property
    def weights(self) -> np.ndarray:
        """Each study's share of the precision."""
        held = self.estimate.held
        found = (held if isinstance(held, Gaussian) else self._known).weighted(self.estimate.psi).precision["value"]
        return found * self._known.rows.repeats / np.sum(found * self._known.rows.repeats)

    @cached_property
    def _homogeneous(self) -> tuple[float, int, float]:
        """With nothing between the studies: Cochran's Q, its degrees of freedom, and a typical variance within."""
        rows, x, weights = self._known.rows, self._known.design, self._known.rows.repeats / self.within
        at = rows.evaluate("log_density", rows.channels(self.estimate.psi))
        residuals, bread = -at["d0"] / at["d0,0"], inverse(x * weights @ x.T)
        residuals -= x.T @ bread @ (x @ (weights * residuals))
        df = int(rows.sample.sizes.sum()) - len(x)
        return weights @ residuals**2, df, df / (weights.sum() - np.trace(bread @ (x * weights / self.within) @ x.T))

    def share_between(self, psi: np.ndarray) -> float:
        """I2, of Higgins and Thompson (2002)."""
        with np.errstate(divide="ignore"):
            return float(1.0 / (1.0 + self._homogeneous[2] / self.between(psi).mean()))

    @property
    def cochran(self) -> tuple[float, int, float]:
        """Q, its degrees of freedom and its p-value."""
        q, df, _ = self._homogeneous
        return q, df, float(chdtrc(df, q))
