"""The covariance of an estimate, on the working scale."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..data.sample import Sample
from ..errors import ConvergenceError, DataError, OptionError, StratalikWarning
from ..estimation.estimate import Estimate
from ..estimation.options import ENOUGH_GROUPS, Options
from ..estimation.restricted import Gaussian
from ..kernels.layout import SCORE
from ..matrices import inverse, is_positive_definite, outer_sum, summed
from ..remote import add, mapped, pieces_of, pooled
from ..wording import counted, listed
from .dominant import left_out
from .effects import Effects
from .studies import robust_matrix

_GROUPS_AT_ONCE = 4_096  # so that no copy is made of them all


@dataclass(frozen=True)
class Covariance:
    kind: str  # model, sandwich or cluster
    matrix: np.ndarray
    description: str
    is_adjusted: bool = False  # whether each group was corrected for its leverage
    df: float = math.inf  # finite if tests and intervals use a t distribution
    floor: np.ndarray | float = 0.0  # what was added to each variance that the groups cannot measure
    ratio_at_end: float = 1.0  # what rescales the likelihood ratio of a parameter that is at an end of its range
    leaves_out: bool = False  # whether strata that hold much of the information have their influence when left out

    @property
    def ratio_df(self) -> float:
        """The same for a likelihood ratio, which by itself allows for the error in a model's own variance."""
        return math.inf if self.kind == "model" else self.df


def covariance(estimate: Estimate, options: Options) -> Covariance:
    if isinstance(estimate.held, Gaussian) and not options.wants_sandwich(estimate.problem.sample):
        return _of_studies(estimate, options.vcov == "auto" and options.method in ("auto", "corrected"))
    found = _plain_covariance(estimate, options)
    return found if options.vcov == "model" else allowing_for_spikes(estimate, found)


def _of_studies(estimate: Estimate, widened: bool) -> Covariance:
    matrix, ratio = robust_matrix(estimate, widened)
    if not widened:
        return Covariance("model", matrix, "model-based, from the expected information", ratio_at_end=ratio)
    df = int(estimate.problem.sample.sizes.sum()) - estimate.problem.parameters.leading
    description = f"modified Knapp-Hartung, with a t distribution on {counted(df, 'degree')} of freedom"
    return Covariance("model", matrix, description, df=df, ratio_at_end=ratio)


def allowing_for_spikes(estimate: Estimate, found: Covariance) -> Covariance:
    """A short stratum with a scale of its own puts a spike in the curvature wherever it is nearly fitted exactly.

    The estimate tends to sit on one, so the curvature overstates the information, and the scores' variance does not.
    That is used in each direction in which it gives the larger variance.
    """
    problem = estimate.problem
    if not (problem.model.effects and problem.model.has_invariant_weight):
        return found
    scores = problem.design.by_stratum(estimate.solution.results, slice(SCORE, None))
    if problem.sample.weights is not None:
        scores /= np.sqrt(problem.sample.weights[problem.design.numbers, None])
    if len(scores) <= 2 * estimate.psi.size or not is_positive_definite(found.matrix):
        return found
    root = np.linalg.cholesky(found.matrix)
    values, vectors = np.linalg.eigh(outer_sum(scores @ root))
    root = root @ vectors / np.sqrt(np.clip(values, 1e-2, 1.0))
    return replace(
        found, matrix=root @ root.T, description=f"{found.description}, or if larger the inverse variance of the scores"
    )


def _plain_covariance(estimate: Estimate, options: Options) -> Covariance:
    sample = estimate.problem.sample
    if sample.is_fractional and options.vcov == "model":
        raise OptionError(
            f"{sample.response!r} is not a whole number in every row, so the {estimate.problem.model.name} model holds "
            "only for its mean. That needs a sandwich covariance, and cannot go with vcov='model'."
        )
    if not (options.wants_sandwich(sample) or sample.is_fractional):
        # With a statistic on few degrees of freedom, a likelihood is ragged even close to the plug-in that it holds.
        is_ragged = estimate.problem.model.statistic and not estimate.solved_held and options.vcov == "auto"
        if estimate.method != "projected" and not is_ragged:
            return Covariance("model", curvature_covariance(estimate), "model-based, from the curvature")
        matrix = inverse(estimate.solution.information)  # under the model, a projected score's slope is its variance
        return Covariance("model", (matrix + matrix.T) / 2, "model-based, from the slope of the score")
    counts = _group_counts(sample)
    units, groups = min(counts.items(), key=lambda count: count[1])
    if groups < 2:
        raise DataError(f"A sandwich covariance needs at least two groups, and there is {units}.")
    description, df = f"sandwich over {' and '.join(counts)}", math.inf
    if groups < ENOUGH_GROUPS:
        message = f"The standard errors rest on only {units}, so they may be far too small."
        warnings.warn(message, StratalikWarning, stacklevel=5)
        description, df = f"{description}, with a t distribution on {groups - 1} degrees of freedom", groups - 1
    is_adjusted = (options.method == "auto" and not sample.is_ordinary) or estimate.solution.refit is not None
    moves, strata = influences(estimate), estimate.problem.design.numbers
    support = estimate.problem.model.response
    leaves_out = options.method == "auto" and sample.has_effect and support.integer and support.upper == math.inf
    moves = left_out(estimate, moves) if leaves_out else moves
    rows = None if is_nested(sample) else _row_shares(estimate, moves)
    matrix = total_variance(moves, strata, sample, estimate.psi.size * is_adjusted, rows)
    if (floor := _unmeasured(estimate, matrix)).any():
        names = listed(np.array(estimate.problem.parameters.names, object)[floor > 0])
        description += f"; model-based for {names}, of which only one group tells"
    kind = "sandwich" if sample.clusters is None else "cluster"
    return Covariance(kind, matrix + np.diag(floor), description, is_adjusted, df, floor, leaves_out=leaves_out)


def _unmeasured(estimate: Estimate, matrix: np.ndarray) -> np.ndarray:
    """The model's variance for a parameter whose score is all in one group, where the estimate makes it zero.

    It is scaled up as the sandwich scales the others, if it does.
    """
    problem, information = estimate.problem, estimate.solution.information
    if problem.sample.clusters is None and (_with_scores(estimate.solution.results) > 1).all():
        return np.zeros(len(matrix))
    scores = problem.design.by_stratum(estimate.solution.results, slice(SCORE, None))
    counts = (grouped(np.abs(scores), problem.design.numbers, problem.sample) != 0).sum(axis=0)
    is_free = np.ones(counts.size, bool)
    is_free[list(problem.pinned)] = False
    if not (is_lone := is_free & (counts <= 1)).any():
        return np.zeros(counts.size)
    others = (np.diag(matrix) / np.diag(inverse(information)))[is_free & ~is_lone]
    scale = np.median(others) if others.size else 1.0
    return is_lone * (scale if problem.sample.is_fractional else max(scale, 1.0)) / np.abs(np.diag(information))


@mapped(add)
def _with_scores(results: list[np.ndarray]) -> np.ndarray:
    """For each parameter, how many of a few strata have a score in it. That nearly always settles the matter."""
    return results[0][:64, SCORE:, 0].astype(bool).sum(axis=0)


def _group_counts(sample: Sample) -> dict[str, int]:
    """For each way that the sandwich sums, its groups in words and in number."""
    if sample.clusters is None:
        count = int(sample.sizes.sum()) if sample.is_ordinary else sample.repeated
        strata = f"{counted(count, 'informative stratum', 'informative strata')} of {sample.strata.name}"
        return {counted(count, "row") if sample.is_ordinary else strata: count}
    tells = sample.is_informative & (sample.sizes > int(sample.has_effect))
    ways = {sample.cluster: sample.clusters[tells]}
    if second := sample.second_way:
        ways[second.name] = second.codes[tells[sample.strata.codes]]
    counts = {name: int((_by_cluster(np.ones_like(codes)[:, None], codes) > 0).sum()) for name, codes in ways.items()}
    return {f"{counted(count, 'cluster')} of {name}": count for name, count in counts.items()}


def is_nested(sample: Sample) -> bool:
    """Whether every stratum lies in one cluster, whichever way they are clustered."""
    return sample.second_way is None or not sample.second_way.split.size


def total_variance(
    values: np.ndarray, strata: np.ndarray, sample: Sample, adjusted: int, rows: np.ndarray | None = None
) -> np.ndarray:
    """The variance of the total of ``values``, which has a row for each of the given strata.

    Each group is corrected for its leverage in the first ``adjusted`` columns. ``rows`` divides the values among the
    rows of the sample, for a second way of clustering that cuts across strata.
    """
    first = _square(grouped(values, strata, sample), adjusted)
    if sample.second_way is None or sample.clusters is None:
        return first
    a, b = sample.clusters[strata], sample.strata.first(sample.second_way.codes)[strata]
    if rows is not None:
        values, a, b = rows, sample.clusters[sample.strata.codes], sample.second_way.codes
    return _two_way(first + _square(_by_cluster(values, b), adjusted), _square(_by_cluster(values, a, b), adjusted))


@mapped(add)
def _square(by_group: np.ndarray, adjusted: int) -> np.ndarray:
    """Each group's pull of the estimate towards itself shrinks its own influence, and that is made up for."""
    if not adjusted:
        return outer_sum(by_group)
    precision = inverse(pooled(outer_sum(by_group[:, :adjusted])))

    def of_some(first: int) -> np.ndarray:
        values = by_group[first : first + _GROUPS_AT_ONCE]
        leverage = np.einsum("ij,ij->i", values[:, :adjusted] @ precision, values[:, :adjusted])
        return outer_sum(values / np.sqrt(np.sqrt(np.maximum(1.0 - leverage, 0.2)))[:, None])

    return add([of_some(first) for first in range(0, max(len(by_group), 1), _GROUPS_AT_ONCE)])


def _by_cluster(values: np.ndarray, codes: np.ndarray, crossed: np.ndarray | None = None) -> np.ndarray:
    """Rows summed within clusters, or within the pairs of two ways of clustering."""
    if pieces := pieces_of(values):  # a cluster may have strata in several pieces
        return pieces.summed_by(values, [codes] if crossed is None else [codes, crossed])
    if crossed is not None:
        codes = pd.factorize(codes.astype(np.int64) * (int(crossed.max()) + 1) + crossed)[0]
    return summed(values, codes)


def _two_way(either: np.ndarray, both: np.ndarray) -> np.ndarray:
    """The sum of the one-way variances, less what they count twice (Cameron, Gelbach and Miller, 2011).

    In a direction where that is not positive, the mean of the one-way variances stands in. The directions are found
    relative to their sum, so they do not depend on how the covariates are coded.
    """
    size = np.sqrt(np.maximum(np.diag(either), 1e-300))
    values, vectors = np.linalg.eigh(either / np.outer(size, size))
    values, vectors = values[values > 1e-12], vectors[:, values > 1e-12]
    whitening = vectors / np.sqrt(values) / size[:, None]
    shares, turn = np.linalg.eigh(whitening.T @ (either - both) @ whitening)
    root = size[:, None] * vectors * np.sqrt(values) @ turn * np.sqrt(np.where(shares > 1e-9, shares, 0.5))
    return root @ root.T


@mapped()
def _row_shares(estimate: Estimate, moves: np.ndarray) -> np.ndarray:
    """How each row moves the estimate: by its efficient score, and an equal share of its stratum's correction.

    Clustering across strata needs them to be long, and the correction is then a vanishing part of the whole.
    """
    problem, sample = estimate.problem, estimate.problem.sample
    codes, repeats = sample.strata.codes, 1.0 if sample.frequencies is None else sample.frequencies[:, None]
    rows = Effects(estimate).efficient_scores() @ inverse(estimate.solution.information).T * repeats
    rows *= 1.0 if sample.weights is None else sample.weights[codes, None]
    rest = -summed(rows, codes)
    rest[problem.design.numbers] += moves
    return rows + (rest / sample.sizes[:, None])[codes] * repeats


@mapped()
def influences(estimate: Estimate) -> np.ndarray:
    """How each stratum of the design moves the estimate, directly and through any fitted weight."""
    problem, solution = estimate.problem, estimate.solution
    design, refit, turn = problem.design, solution.refit, inverse(solution.information)
    if refit is None:
        moves = np.zeros((design.strata, len(turn)))
    else:
        moves = replace(refit, pull=turn @ refit.pull).influences(problem, solution)
    return design.added(moves, lambda n: design.parts[n].by_stratum(solution.results[n][:, SCORE:]) @ turn.T)


def grouped(values: np.ndarray, strata: np.ndarray, sample: Sample) -> np.ndarray:
    """Rows for the given strata, summed within clusters if there are any."""
    if sample.is_ordinary and sample.frequencies is not None and sample.clusters is None:
        return values / np.sqrt(sample.frequencies[strata, None])  # a repeated row is that many groups
    return values if sample.clusters is None else _by_cluster(values, sample.clusters[strata])


def curvature_covariance(estimate: Estimate) -> np.ndarray:
    if not is_positive_definite(estimate.peak.information):
        raise ConvergenceError(
            f"The {estimate.description} is not at a maximum at the root of its score, so it gives no standard errors."
        )
    matrix = inverse(estimate.peak.information)
    return (matrix + matrix.T) / 2
