"""The chain rule from channels to covariates, which is the same for every model."""

import numpy as np

from ..simd.jit import inline, subroutine
from ..simd.lanes import Lanes, splat
from ..simd.tables import Table, fixed, table
from .layout import LOGLIK, MODE, OWN_WEIGHT, SCORE, STATUS, TOTAL_WEIGHT, Point, Shard, Space


@inline
def loading(rows: Table, t: int, point: Point, a: int, j: int) -> Lanes:
    """The derivative of channel a in psi[j] at row t: a covariate, one or zero."""
    if (j < fixed(point.spans, a, 0)) | (j >= fixed(point.spans, a, 1)):
        return splat(0.0)
    return rows[t, point.first_covariate + j] if a < point.predictors else splat(1.0)


@inline
def predictor_at(rows: Table, t: int, point: Point, psi: np.ndarray, a: int) -> Lanes:
    """offset + x'beta for predictor a at row t."""
    value = rows[t, point.first_offset + a] if point.first_offset >= 0 else splat(0.0)
    for j in range(point.spans[a, 0], point.spans[a, 1]):
        value += psi[j] * rows[t, point.first_covariate + j]
    return value


@subroutine
def fill_predictors(rows: Table, m: int, point: Point, at_plug_in: bool, work: Table, slot: int) -> None:
    """Write offset + x'beta for each predictor into ``work``, from ``slot`` on."""
    psi = point.plug_in if at_plug_in else point.psi
    for a in range(point.predictors):
        for t in range(m):
            work[t, slot + a] = predictor_at(rows, t, point, psi, a)


@subroutine
def clear(values: Table, rows: int, first: int, columns: int) -> None:
    for t in range(rows):
        for j in range(first, first + columns):
            values[t, j] = 0.0


@inline
def scale_score(point: Point, vectors: Table, row: int) -> Lanes:
    """The score for a common factor on all coefficients: one number, free of units, that shows how sharp a score is."""
    total = splat(0.0)
    for j in range(point.spans[0, 1]):
        total += point.psi[j] * vectors[row, j]
    return total


@subroutine
def add_cross_product(rows: Table, m: int, point: Point, a: int, b: int, work: Table, slot: int, into: Table) -> None:
    """Add the sum over rows of work[t, slot] z_a z_b', where z is a predictor's covariates or a parameter's 1."""
    for j in range(point.spans[a, 0], point.spans[a, 1]):
        for i in range(j if a == b else point.spans[b, 0], point.spans[b, 1]):
            total = splat(0.0)
            if max(a, b) < point.predictors:
                for t in range(m):
                    total += work[t, slot] * rows[t, point.first_covariate + j] * rows[t, point.first_covariate + i]
            else:
                for t in range(m):
                    total += work[t, slot] * loading(rows, t, point, a, j) * loading(rows, t, point, b, i)
            into[j, i] += total
            if a == b and i != j:
                into[i, j] += total


@subroutine
def add_columns(rows: Table, m: int, point: Point, work: Table, slot: int, into: Table) -> None:
    """Add the sum over rows of x work[t, slot + a k + i] to each column i of k, with x predictor a's covariates."""
    for a in range(point.predictors):
        for j in range(point.spans[a, 0], point.spans[a, 1]):
            for i in range(point.psi.size):
                total = splat(0.0)
                for t in range(m):
                    total += rows[t, point.first_covariate + j] * work[t, slot + a * point.psi.size + i]
                into[j, i] += total


@subroutine
def close_block(shard: Shard, space: Space, block: int, mode: Lanes, status: Lanes, loglik: Lanes, mass: Lanes) -> None:
    """Normalise a block's sums over nodes, record its strata's results and add them to the shard's totals.

    The derivative of a posterior mean E(u) is E(du) + E(u tilt') - E(u) E(tilt)', where tilt is the gradient of the
    log-integrand. The first two terms are in ``moments``, and the two means are the first two ``vectors``.
    Both are left at zero for the next block.
    """
    vectors, moments, totals = table(space.vectors, 0), table(space.moments, 0), table(space.totals, 0)
    results, weights = table(space.results, block), table(shard.weights, block)
    weight = weights[0, TOTAL_WEIGHT]
    k, inverse = space.moments.shape[0], 1.0 / mass
    results[0, MODE], results[0, STATUS], results[0, LOGLIK] = mode, status, loglik
    totals[k, k] += weight * loglik
    share = weight * inverse
    for j in range(k):
        score = vectors[0, j] * inverse
        results[0, SCORE + j] = weights[0, OWN_WEIGHT] * score
        totals[k, j] += weight * score
        for i in range(k):
            totals[j, i] += share * (score * vectors[1, i] - moments[j, i])
            moments[j, i] = 0.0
    clear(vectors, 2, 0, k)
