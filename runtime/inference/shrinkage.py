"""Predictions that average over each stratum's effect, under the law fitted to all of them.

A stratum that the fit saw has its posterior. Any other has the mixture of those, whatever its covariates.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from ..data.new_rows import Rows
from ..estimation.effects import absorbed
from ..kernels.layout import MODE
from ..rows import evaluate
from ..simulation.from_fit import effect_log_weights
from .covariance import Covariance
from .effect_law import EffectLaw
from .effects import Effects
from .hypothesis import critical_value
from .prediction import mean_at

_U = np.linspace(-2.8, 2.8, 57)  # the trapezoid rule in u, out to 25 standard deviations at mode + 3 sd sinh(u)
_BINS = 200  # for the mixture


@dataclass(frozen=True)
class Shrinkage:
    effects: Effects
    law: EffectLaw

    @cached_property
    def _posteriors(self) -> tuple[np.ndarray, np.ndarray]:
        """(nodes, strata): values of the effects in the user's own coding, and their probabilities."""
        effects, problem, sample = self.effects, self.law.problem, self.effects.sample
        mode, centre = np.empty((2, len(sample.strata.labels)))
        mode[problem.design.numbers] = problem.design.by_stratum(self.law.at.results)[:, MODE]
        centre[problem.design.numbers] = absorbed(problem, effects.estimate.psi)
        index, *common = effects.channels(Rows.of(sample), with_effects=False)

        def total(centred: np.ndarray, output: str) -> np.ndarray:
            channels = [index + (centred - centre)[sample.strata.codes], *common]
            return sample.totals(evaluate(effects.model, "log_density", sample.columns, channels, sample.y)[output])

        sd = (np.maximum(-total(mode, "d0,0"), 0.0) + self.law.at.weight.unit**-2) ** -0.5
        nodes = mode + 3 * sd * np.sinh(_U)[:, None]
        heights = np.array([total(values, "value") + effect_log_weights(self.law, values) for values in nodes])
        masses = np.nan_to_num(np.exp(heights - np.nanmax(heights, axis=0))) * np.cosh(_U)[:, None]
        return nodes - centre, masses / masses.sum(axis=0)

    @cached_property
    def _mixture(self) -> tuple[np.ndarray, np.ndarray]:
        """The same for a stratum drawn at random. Each bin stands at the mean of what it holds."""
        (nodes, masses), weights = self._posteriors, self.effects.sample.weights
        masses = masses if weights is None else masses * weights
        nodes, masses = nodes[masses > 1e-12], masses[masses > 1e-12]
        totals, moments = (np.histogram(nodes, _BINS, weights=values)[0] for values in (masses, masses * nodes))
        is_used = totals > 1e-9 * totals.sum()
        return moments[is_used] / totals[is_used], totals[is_used] / totals[is_used].sum()

    def predict(self, covariance: Covariance, rows: Rows, kind: str, alpha: float | None) -> dict[str, np.ndarray]:
        """The interval is for the stratum's own value, so it is wide for an unseen one."""
        effects = self.effects
        index, *common = effects.channels(rows, with_effects=False)
        sums = np.zeros((4, rows.size))
        for effect, mass in chain(self._seen(rows), self._unseen(rows)):
            value = (
                mean_at(effects.model, rows, [index + effect, *common])["value"] if kind == "mean" else index + effect
            )
            with np.errstate(all="ignore"):
                sums += np.where(
                    mass > 0, mass * np.array(np.broadcast_arrays(value, value**2, effect, effect**2)), 0.0
                )
        if alpha is None:
            return {kind: rows.spread(sums[0])}
        carried, spread = self._carried(covariance, rows), np.maximum(sums[[1, 3]] - sums[[0, 2]] ** 2, 0.0)
        reach = critical_value(alpha, covariance.df) * np.sqrt(spread[1] + carried)
        ends = [index + sums[2] + side for side in (-reach, reach)]
        ends = [mean_at(effects.model, rows, [end, *common])["value"] for end in ends] if kind == "mean" else ends
        columns = sums[0], np.sqrt(spread[0] * (1.0 + carried / spread[1])), np.minimum(*ends), np.maximum(*ends)
        return dict(zip((kind, "se", "lower", "upper"), map(rows.spread, columns), strict=True))

    def _seen(self, rows: Rows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for nodes, masses in zip(*self._posteriors, strict=True) if (rows.strata >= 0).any() else ():
            yield nodes[rows.strata], masses[rows.strata] * (rows.strata >= 0)

    def _unseen(self, rows: Rows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for node, mass in zip(*self._mixture, strict=True) if (rows.strata < 0).any() else ():
            yield node, mass * (rows.strata < 0)

    def _carried(self, covariance: Covariance, rows: Rows) -> np.ndarray:
        """The variance from the coefficients. An effect is well determined at the mean of its stratum's covariates."""
        sample, main = self.effects.sample, rows.predictors[0]
        count = main.span.stop
        gradient = np.empty((rows.size, count))
        for j, (new, old) in enumerate(zip(rows.columns_of(main), sample.columns_of(main), strict=True)):
            means = sample.means(old)
            gradient[:, j] = new - np.append(means, np.average(means, weights=sample.weights))[rows.strata]
        return np.einsum("ij,ij->i", gradient @ covariance.matrix[:count, :count], gradient)
