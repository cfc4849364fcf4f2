"""Cheaper Newton steps for a large model with no strata.

A kernel's pass records every row's score, and needs its weights packed. Steps on the way to an estimate, and the steps
of replicates, need only totals, which the row function and matrix products give sooner.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..empirical.channels import as_lines, channels_at, scores, terms_of
from ..errors import ConvergenceError
from ..estimation.estimate import Estimate
from ..estimation.newton import PRECISE
from ..estimation.options import Options
from ..estimation.passes import Objective
from ..estimation.problem import Problem
from ..estimation.rule import choose_method
from ..estimation.starts import prepare
from ..matrices import inverse, is_positive_definite
from ..threads import run_all

_LARGE = 20_000  # rows
_CHUNK = 12_288  # rows, so that they stay in cache


def is_suited(problem: Problem) -> bool:
    """Identical rows that were packed as one make the kernel the quicker."""
    packed = sum(part.strata.size for part in problem.design.parts)
    has_more = problem.pinned or problem.model.statistic or problem.sample.further or problem.sample.categorical
    return problem.sample.is_ordinary and not has_more and packed >= max(_LARGE, problem.design.strata)


def totals_at(problem: Problem, psi: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The score and the information."""
    sample = problem.sample

    def run(first: int) -> np.ndarray:
        rows = slice(first, first + _CHUNK)
        part = replace(sample, y=sample.y[rows], columns={name: v[rows] for name, v in sample.columns.items()})
        covariates = as_lines((values[rows] for values in sample.covariates.values()), part.y.size)
        channels = channels_at(psi, covariates, None if sample.offset is None else sample.offset[rows])
        with np.errstate(all="ignore"):
            terms = terms_of(scores(problem.model, part, channels), covariates, covariates)
            return np.vstack([terms.values @ weights[rows], -terms.jacobian(weights[rows])])

    with np.errstate(all="ignore"):
        total = np.sum(run_all(run, range(0, sample.y.size, _CHUNK), problem.design.threads), axis=0)
    return total[0], total[1:]


def newton_step(score: np.ndarray, information: np.ndarray) -> np.ndarray:
    """NaN unless it leads towards a maximum."""
    is_concave = np.isfinite(information).all() and is_positive_definite(information)
    return inverse(information) @ score if is_concave else np.full(score.size, np.nan)


def quick_estimate(problem: Problem, options: Options) -> Estimate | None:
    """The estimate, if two steps from the pilot's reach it. Anything harder is left to the full search."""
    if not (is_suited(problem) and problem.model.predictor and options.start is None):
        return None
    assert problem.sample.weights is not None
    method, reason = choose_method(problem, options)
    with suppress(ConvergenceError):
        objective, psi, _ = prepare(Objective(problem, "profile"))
        for _ in range(2):
            score, information = totals_at(problem, psi, problem.sample.weights)
            if not np.isfinite(psi := psi + newton_step(score, information)).all():
                return None
        at = objective.checked(psi)
        step, change = newton_step(at.score, at.information), np.diag(inverse(information) @ at.information) - 1.0
        # The information keeps shrinking on the way to an infinite estimate, so it must have settled too.
        if step @ at.score < PRECISE**2 * problem.design.strata and np.abs(change).max() < 0.01:
            at = replace(at, psi=psi + step, loglik=at.loglik + step @ at.score / 2)
            return Estimate(method, "maximum likelihood", at, objective, True, reason, options.selected)
    return None
