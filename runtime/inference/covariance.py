"""The covariance of an estimate, on the working scale."""

import warnings
from dataclasses import dataclass

import numpy as np

from ..errors import ConvergenceError, DataError, StratalikWarning
from ..estimation.methods import Estimate
from ..estimation.options import ENOUGH_GROUPS, Options
from ..estimation.passes import Problem
from ..kernels.layout import SCORE
from ..wording import counted


@dataclass(frozen=True)
class Covariance:
    kind: str  # model, sandwich or cluster
    matrix: np.ndarray
    description: str


def covariance(problem: Problem, estimate: Estimate, options: Options) -> Covariance:
    sample = problem.sample
    if not options.wants_sandwich(sample):
        return Covariance("model", curvature_covariance(estimate), "model-based, from the curvature")

    scores = problem.design.by_stratum([results[:, SCORE:] for results in estimate.solution.results])
    kind, groups, name = "sandwich", sample.repeated, sample.strata.name
    if sample.clusters is not None:
        _, codes = np.unique(sample.clusters[problem.design.numbers], return_inverse=True)
        scores = np.stack([np.bincount(codes, column) for column in scores.T], axis=1)
        kind, groups, name = "cluster", len(scores), str(sample.cluster)
    units = f"{counted(groups, 'stratum', 'strata') if kind == 'sandwich' else counted(groups, 'cluster')} of {name}"
    if groups < 2:
        raise DataError(f"A sandwich covariance needs at least two groups, and the informative rows lie in {units}.")
    if groups < ENOUGH_GROUPS:
        message = f"The standard errors rest on only {units}, so they may be far too small."
        warnings.warn(message, StratalikWarning, stacklevel=4)
    bread = inverse(estimate.solution.information)
    return Covariance(kind, bread @ (scores.T @ scores) @ bread.T, f"sandwich over {units}")


def curvature_covariance(estimate: Estimate) -> np.ndarray:
    information = estimate.peak.information
    if (np.diag(information) <= 0).any() or np.linalg.eigvalsh(_scaled(information)[0])[0] <= 0:
        raise ConvergenceError(
            f"The {estimate.description} is not at a maximum at the root of its score, so it gives no standard errors."
        )
    matrix = inverse(information)
    return (matrix + matrix.T) / 2


def inverse(matrix: np.ndarray) -> np.ndarray:
    """The inverse of an information matrix, whatever the units of its parameters."""
    scaled, units = _scaled(matrix)
    return np.linalg.inv(scaled) / units


def _scaled(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = np.sqrt(np.diag(matrix))
    return matrix / np.outer(size, size), np.outer(size, size)
