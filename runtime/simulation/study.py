"""Fit many simulated samples, and say how each method did."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

from ..arguments import require_whole
from ..compiled import CompiledModel
from ..data.sample import Sample
from ..errors import ConvergenceError, DataError, StratalikWarning
from ..estimation.methods import Estimate, estimate
from ..estimation.options import Options
from ..estimation.problem import Problem, parameters_of
from ..estimation.statistic import Known, posed
from ..inference.covariance import Covariance, covariance
from ..inference.hypothesis import critical_value
from ..inference.likelihood_ratio import SignedRoot
from ..progress import progress
from ..remote import spread_over
from .from_values import Truth
from .paths import generator, redrawn

_BATCH_ROWS, _LARGEST_BATCH = 200_000, 50  # samples are drawn together, and each batch has its own seed


@dataclass(frozen=True, repr=False)
class Study:
    """``estimates`` and ``pivots`` have a row for each replication, and a column for each method and parameter.

    A pivot is the likelihood root or the Wald statistic at the true value. Each is NaN where it was not found.
    """

    truth: pd.Series
    estimates: pd.DataFrame
    pivots: pd.DataFrame

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """Bias, root mean square error and two-sided coverage, with Monte Carlo errors, over the successful fits."""
        truth = self.truth[self.estimates.columns.get_level_values("parameter")].to_numpy()
        errors, fitted = self.estimates - truth, self.estimates.count()
        squares, coverage = errors**2, (self.pivots.abs() <= critical_value(alpha)).sum() / self.pivots.count()
        with np.errstate(invalid="ignore"):  # an estimate on a boundary may be infinite
            columns = {
                "truth": truth,
                "bias": errors.mean(),
                "bias_se": errors.sem(),
                "rmse": squares.mean() ** 0.5,
                "rmse_se": squares.sem() / (2 * squares.mean() ** 0.5),
                "coverage": coverage,
                "coverage_se": (coverage * (1 - coverage) / self.pivots.count()) ** 0.5,
                "failures": len(errors) - fitted,
            }
        return pd.DataFrame(columns)

    def one_sided(self, levels: Sequence[float] = (0.025, 0.05, 0.5, 0.95, 0.975)) -> pd.DataFrame:
        """How often the pivot is below the normal quantile of each level, which it should be that often."""
        return pd.DataFrame({level: (self.pivots <= ndtri(level)).sum() / self.pivots.count() for level in levels})

    def __repr__(self) -> str:
        return (
            f"Study of {len(self.estimates):,} replications\n{self.summary().to_string(float_format='{:.4f}'.format)}"
        )


@dataclass(frozen=True)
class Trial:
    """What is done with each sample."""

    model: CompiledModel
    sample: Sample
    psi: np.ndarray
    methods: Mapping[str, Options]
    tested: list[int]
    by_likelihood: bool
    threads: int = 1

    def __call__(
        self, y: np.ndarray, failures: tuple[type[Exception], ...] = (ConvergenceError, DataError)
    ) -> np.ndarray:
        """The estimates and the pivots, by method and parameter."""
        found = np.full((2, len(self.methods), len(self.tested)), np.nan)
        with suppress(*failures):
            problem = Problem.of(self.model, redrawn(self.model, self.sample, y), self.threads)
            for m, options in enumerate(self.methods.values()):
                with suppress(*failures):
                    fit = estimate(problem, options)
                    variance, psi = covariance(fit, options), fit.psi.copy()
                    psi[list(fit.problem.pinned)] *= np.inf
                    found[0, m] = fit.problem.parameters.declared(psi)[self.tested]
                    found[1, m] = self._pivots(fit, variance)
        return found

    def _pivots(self, fit: Estimate, variance: Covariance) -> Any:
        if self.by_likelihood:
            return _as_normal([SignedRoot(fit, variance, j)(self.psi[j]) for j in self.tested], variance.ratio_df)
        with np.errstate(divide="ignore"):
            pivots = _as_normal((fit.psi - self.psi) / np.sqrt(np.diag(variance.matrix)), variance.df)
        for j in fit.problem.pinned if isinstance(fit.problem, Known) else ():  # as its interval is there
            pivots[j] = SignedRoot(fit, variance, j + pivots.size)(self.psi[j])
        return pivots[self.tested]

    def study(self, results: Iterable[np.ndarray]) -> Study:
        parameters, values = parameters_of(self.model, self.sample), np.array(list(results))
        names = [parameters.names[j] for j in self.tested]
        columns = pd.MultiIndex.from_product([list(self.methods), names], names=["method", "parameter"])
        tables = (pd.DataFrame(values[:, part].reshape(len(values), -1), columns=columns) for part in (0, 1))
        return Study(pd.Series(parameters.declared(self.psi), list(parameters.names)), *tables)


def _as_normal(pivot: Any, df: float) -> Any:
    """The normal quantile of a t statistic's tail probability."""
    return pivot if df == np.inf else np.copysign(ndtri(stdtr(df, -np.abs(pivot))), pivot)


def _quietly(trial: Trial, y: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=StratalikWarning):
        return trial(y)


def _batch(truth: Truth, trial: Trial, batch: tuple[np.random.Generator, int]) -> list[np.ndarray]:
    return [_quietly(trial, y) for y in truth.draw(*batch)]


def run_study(truth: Truth, trial: Trial, replications: int, seed: int | None, processes: int, client: Any) -> Study:
    import joblib

    require_whole("replications", replications, 2)
    size = min(max(_BATCH_ROWS // truth.sample.y.size, 1), _LARGEST_BATCH)
    sizes = [min(size, replications - start) for start in range(0, replications, size)]
    first, *batches = zip(generator(seed).spawn(len(sizes)), sizes, strict=True)
    with progress("Simulating", replications) as advance:
        # The first batch runs here, so that a wrong option raises at once and the workers find the kernels compiled.
        results = (run := partial(_batch, truth, trial))(first)
        advance(len(results))
        here = joblib.Parallel(min(processes, len(batches) or 1), return_as="generator")
        for batch in here(map(joblib.delayed(run), batches)) if client is None else spread_over(client, run, batches):
            results += batch
            advance(len(batch))
    if np.isnan(results).all():  # the cause is then in the design, and worth more than a table
        trial(truth.draw(first[0])[0], failures=())
    return trial.study(results)


def remaining_bias(found: Estimate, options: Options, samples: Iterable[np.ndarray], replications: int) -> pd.DataFrame:
    require_whole("replications", replications, 2)
    problem, options = posed(found.problem), replace(options, selected=True) if found.selected else options
    sample = (problem.varying or problem).sample
    tested = list(range(found.psi.size))
    threads, results = options.thread_count if options.client is None else 1, []
    trial = Trial(problem.model, sample, found.psi, {"": replace(options, client=None)}, tested, False, threads)
    with progress("Refitting", replications) as advance:
        for result in spread_over(options.client, partial(_quietly, trial), islice(samples, replications)):
            results.append(result)
            advance(1)
    table = trial.study(results).summary().loc[""].rename(columns={"truth": "estimate"}).rename_axis(None)
    if (fitted := replications - table.failures.max()) < 2:
        raise ConvergenceError(f"Only {fitted} of {replications} simulated samples could be fitted.")
    return table[["estimate", "bias", "bias_se", "coverage", "failures"]]
