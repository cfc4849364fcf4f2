"""Strata with several effects: which can determine them, and what they are."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import ConvergenceError, IdentificationError
from ..kernels.layout import STATUS
from ..remote import mapped
from ..rows import log_likelihood, second
from .effects import channels_at, loadings, maximising_effects, orthonormal
from .estimate import Estimate
from .frames import effect_channels
from .passes import Objective
from .problem import Problem
from .starts import uncorrected


def screened(problem: Problem) -> Problem:
    """Set aside the strata whose effects have no finite maximum: too few rows, or responses that a slope separates."""
    if not problem.has_several_effects or "effects" in problem.memo or problem.sample.unfit is not None:
        return problem
    for name, column in problem.sample.slopes.items():
        if not problem.sample.strata.any(
            column != problem.sample.strata.first(column)[problem.sample.strata.codes]
        ).any():
            raise IdentificationError(f"{name!r} is constant within each stratum, so no stratum has a slope on it.")
    if problem.sample.slopes:
        problem = _without_failures(problem, "pooled", np.zeros(len(problem.parameters.names)))
    if problem.model.effects and problem.model.has_invariant_weight:
        problem = _without_exact_fits(problem)
    if problem.model.effects:  # at zero, a tie in the responses would look like an exact fit
        problem = _without_failures(problem, "profile", _pooled_start(problem))
    return problem


def _pooled_start(problem: Problem) -> np.ndarray:
    if problem.pilot is not None:
        with suppress(ConvergenceError):  # the pilot's strata may lack what the others determine
            return _pooled_start(problem.pilot)
    return uncorrected(problem)[0]


def _without_exact_fits(problem: Problem) -> Problem:
    """A stratum with a scale of its own and one residual is fitted exactly by some coefficients, and makes a pole.

    With two, its score has an infinite variance. With three, two coefficients come near enough to spoil the
    intervals. So those kept have three, or four if there is more than one coefficient.
    """
    sample = problem.sample
    residuals = sample.sizes - sample.has_effect - len(sample.slopes)
    needed = 3 if problem.parameters.coefficients < 2 else 4
    if not (residuals[sample.is_informative] >= needed).any():
        raise IdentificationError(
            f"With a scale for each stratum, some strata of {sample.strata.name!r} need at least "
            f"{needed + sample.has_effect + len(sample.slopes)} rows for this formula. Fit a model with a common scale."
        )
    return _without(problem, (residuals < needed) & sample.is_informative)


def _without(problem: Problem, unfit: np.ndarray) -> Problem:
    sample = problem.sample
    if not unfit.any():
        return problem
    unfit = unfit if sample.unfit is None else unfit | sample.unfit
    return Problem.of(problem.model, replace(sample, unfit=unfit), problem.design.threads)


def _without_failures(problem: Problem, name: str, psi: np.ndarray) -> Problem:
    sample, design = problem.sample, problem.design
    at = Objective(problem, name).one_pass(psi)
    unfit = _failed(problem, at.results)
    if not unfit.any():
        problem.memo["effects"] = at.effects
        return problem
    if unfit[design.numbers].all():
        raise IdentificationError(
            f"No stratum of {sample.strata.name!r} determines its own effects. Each needs more rows than effects"
            + (", with responses that its slopes do not separate." if sample.slopes else ".")
        )
    return _without(problem, unfit)


@mapped()
def _failed(problem: Problem, results: list[np.ndarray]) -> np.ndarray:
    unfit = np.zeros(len(problem.sample.strata.labels), bool)
    unfit[problem.design.numbers] = problem.design.by_stratum(results, slice(STATUS, STATUS + 1))[:, 0] != 0
    return unfit


class StratumEffects(NamedTuple):
    numbers: np.ndarray  # of the strata that have them
    names: list[str]  # "effect", each slope's column, and then the declared effects
    values: np.ndarray  # (strata, effects), on the working scale
    covariances: np.ndarray  # (strata, effects, effects), with the common parameters held


def effect_names(problem: Problem) -> list[str]:
    return ["effect"] * problem.sample.has_effect + [*problem.sample.slopes, *problem.model.effects]


def stratum_effects(estimate: Estimate) -> StratumEffects:
    problem = estimate.problem.varying or estimate.problem
    sample, numbers, effects = problem.sample, problem.design.numbers, maximising_effects(problem, estimate.psi)
    rows = log_likelihood(problem.model, sample.columns, channels_at(problem, estimate.psi, effects), sample.y)
    parts = list(zip(effect_channels(problem), loadings(sample, effects.shape[1]), strict=True))
    information = [[-sample.totals(z * w * second(rows, a, b))[numbers] for a, z in parts] for b, w in parts]
    values, matrices = effects[numbers], np.array(information).T
    lacking = ~np.all([sample.totals(column**2)[numbers] > 0 for column in orthonormal(sample)], axis=0)
    if sample.slopes and lacking.any():  # its rows still tell of the coefficients, but not what its own slopes are
        values[lacking, : 1 + len(sample.slopes)], matrices[lacking] = np.nan, np.eye(len(parts))
    covariances = np.linalg.inv(matrices)
    covariances[np.isnan(values).any(axis=1)] = np.nan
    return StratumEffects(numbers, effect_names(problem), values, covariances)
