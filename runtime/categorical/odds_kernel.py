"""The likelihoods of a model whose log-odds are linear in its effects and parameters.

Such a model is all in a few numbers for each category, so one kernel serves them all. A stratum's counts decide what is
summed over, so strata are taken one at a time, and the eight lanes hold entries of a vector over the parameters.

The effects' sufficient statistic is the sum over rows of ``Terms.statistics``. The chance of that sum is found by
a recursion over the partial sums, forwards and then backwards, which also gives the mean and variance of the score.
"""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.layout import (
    LOGLIK,
    NO_MODE,
    OWN_WEIGHT,
    RESPONSE,
    ROW_WEIGHT,
    SCORE,
    STATUS,
    TOTAL_WEIGHT,
    Point,
    Shard,
    Space,
)
from ..simd.jit import inline, kernel, subroutine
from ..simd.lanes import LANES
from ..simd.tables import allocate, table

ORDINARY, PROFILE, CONDITIONAL = 0, 1, 2

MOST_SUMS = 20_000  # partial sums in one stratum, beyond which their chance is approximated
_LEAST_RIDGE = 1e-12  # added to the information in the effects, which may underflow


class Terms(NamedTuple):
    owners: np.ndarray  # the predictor that each one uses, or -1
    multipliers: np.ndarray  # of that predictor
    constants: np.ndarray
    loadings: np.ndarray  # (categories, parameters after the coefficients)
    statistics: np.ndarray  # (categories, d): whole numbers from 0 up; each row has the same sum, in at most two


class Room(NamedTuple):
    """Scratch space. A cell is a row and a category, and a vector is a row of a table."""

    odds: np.ndarray  # (rows, categories): their logs, less that of the category observed
    chances: np.ndarray  # (cells,)
    repeats: np.ndarray  # (rows,)
    responses: np.ndarray  # (rows,)
    slopes: np.ndarray  # a vector for each cell: the gradient of its log-odds
    partners: np.ndarray  # a vector for each cell: what its gradient multiplies in the information
    shares: np.ndarray  # (cells,)
    vectors: np.ndarray  # the score, a spare one, and one for each effect
    half: np.ndarray  # a vector for each parameter; with its transpose it makes the information
    totals: np.ndarray  # (3, d): the statistic; a partial sum; the entries that are free
    live: np.ndarray  # (categories,): those that the statistic allows
    levels: np.ndarray  # (2, categories): what the effects add to each log-odds, and the same before a step
    small: np.ndarray  # (d + 2, d): a Cholesky factor and two vectors
    whitened: np.ndarray  # (categories, d)
    masses: np.ndarray  # (2, sums): forwards and backwards
    means: np.ndarray  # a vector for each partial sum
    moves: np.ndarray  # (live, 5): how far each moves a sum's number; the two entries it adds to, each with its limit
    steps: np.ndarray  # (steps, 3): from a sum to a sum, through a cell
    order: np.ndarray  # (sums,): the rows, with their repeats


def room_for(rows: int, categories: Terms, k: int, method: int) -> Room:
    (count, d), width, sums = categories.statistics.shape, -(-k // LANES), MOST_SUMS if method == CONDITIONAL else 1
    return Room(
        np.zeros((rows, count)),
        np.zeros(rows * count),
        np.zeros(rows),
        np.zeros(rows, np.int64),
        allocate(rows * count, width),
        allocate(rows * count, width),
        np.zeros(rows * count),
        allocate(2 + d, width),
        allocate(k, width),
        np.zeros((3, d), np.int64),
        np.zeros(count, np.int64),
        np.zeros((2, count)),
        np.zeros((d + 2, d)),
        np.zeros((count, d)),
        np.empty((2, sums)),
        allocate(sums, width),
        np.zeros((count, 5), np.int64),
        np.empty((sums * count, 3), np.uint32),
        np.empty(sums, np.int32),
    )


@inline
def _add(into: np.ndarray, row: int, factor: float, source: np.ndarray, origin: int) -> None:
    for n in range(into.shape[1]):
        table(into, row)[0, n] += factor * table(source, origin)[0, n]


@inline
def _clear(vectors: np.ndarray, first: int, last: int) -> None:
    for n in range((last - first) * vectors.shape[1]):
        table(vectors, first)[0, n] = 0.0


@inline
def _add_outer(room: Room, factor: float, left: np.ndarray, a: int, right: np.ndarray, b: int) -> None:
    for j in range(len(room.half)):
        entry = left[a, j >> 3, j & 7]
        if entry != 0.0:
            _add(room.half, j, factor * entry, right, b)


@subroutine
def _open(rows: np.ndarray, lane: int, point: Point, model: Terms, room: Room, method: int) -> tuple[int, int]:
    """Read a stratum. Return the number of its rows, and of the categories that its statistic allows."""
    (count, d), psi, m, live = model.statistics.shape, point.psi, 0, 0
    first_other = psi.size - model.loadings.shape[1]
    width = first_other // (model.owners[count - 1] + 1)
    for i in range(d):
        room.totals[0, i] = 0
    while m < len(rows) and rows[m, ROW_WEIGHT, lane] > 0.0:
        room.repeats[m], room.responses[m] = rows[m, ROW_WEIGHT, lane], int(rows[m, RESPONSE, lane])
        for i in range(d):
            room.totals[0, i] += int(room.repeats[m]) * model.statistics[room.responses[m], i]
        m += 1
    for c in range(count):
        is_live = True
        for i in range(d if method != ORDINARY else 0):
            is_live &= room.totals[0, i] > 0 or model.statistics[c, i] == 0
        room.live[live], room.levels[0, c] = c, 0.0 if is_live else -math.inf
        live += is_live
    _clear(room.slopes, 0, m * count)
    for t in range(m):
        offset = rows[t, point.first_offset, lane] if point.first_offset >= 0 else 0.0
        for c in room.live[:live]:
            cell, first, value = t * count + c, model.owners[c] * width, model.constants[c]
            if first >= 0:
                value += model.multipliers[c] * offset
                for j in range(first, first + width):
                    slope = model.multipliers[c] * rows[t, point.first_covariate + j - first, lane]
                    room.slopes[cell, j >> 3, j & 7], value = slope, value + slope * psi[j]
            for j in range(first_other, psi.size):
                slope = model.loadings[c, j - first_other]
                room.slopes[cell, j >> 3, j & 7], value = slope, value + slope * psi[j]
            room.odds[t, c] = value
        # Measured from the observed category, nothing cancels where that is nearly certain.
        y = room.responses[t]
        for c in room.live[:live]:
            if c != y:
                room.odds[t, c] -= room.odds[t, y]
                _add(room.slopes, t * count + c, -1.0, room.slopes, t * count + y)
        room.odds[t, y] = 0.0
        _clear(room.slopes, t * count + y, t * count + y + 1)
    return m, live


@subroutine
def _normalise(m: int, live: int, room: Room) -> float:
    """Write the chances at the current effects, and return the log-likelihood."""
    loglik, count = 0.0, len(room.live)
    for t in range(m):
        top, total = -math.inf, 0.0
        for c in room.live[:live]:
            top = max(top, room.odds[t, c] + room.levels[0, c])
        for c in room.live[:live]:
            room.chances[t * count + c] = math.exp(room.odds[t, c] + room.levels[0, c] - top)
            total += room.chances[t * count + c]
        for c in room.live[:live]:
            room.chances[t * count + c] /= total
        loglik += room.repeats[t] * (room.levels[0, room.responses[t]] - top - math.log(total))
    return loglik


@subroutine
def _whiten(m: int, live: int, model: Terms, room: Room, ridge: float) -> tuple[int, float]:
    """Recode the free effects to have unit information. Return their number, and half its log-determinant."""
    free, factor, white, height, count = -1, room.small, room.whitened, 0.0, len(room.live)
    for i in range(room.totals.shape[1]):
        if room.totals[0, i] > 0:  # the first such entry is fixed by the others
            room.totals[2, max(free, 0)], free = i, free + 1
    for i in range(free):
        for c in room.live[:live]:
            white[c, i] = model.statistics[c, room.totals[2, i]]
        for j in range(i + 1):
            factor[i, j] = ridge if i == j else 0.0
    for t in range(m):
        _centre(t, live, free, room)
        for i in range(free):
            for c in room.live[:live]:  # a covariance needs only one side centred, and the other is sparse
                if white[c, i] != 0.0:
                    weight = room.repeats[t] * room.chances[t * count + c] * white[c, i]
                    for j in range(i + 1):
                        factor[i, j] += weight * (white[c, j] - factor[-1, j])
    for i in range(free):
        for j in range(i + 1):
            rest = factor[i, j]
            for n in range(j):
                rest -= factor[i, n] * factor[j, n]
            factor[i, j] = math.sqrt(max(rest, ridge)) if i == j else rest / factor[j, j]
        height += math.log(factor[i, i])
        for c in room.live[:live]:
            for j in range(i):
                white[c, i] -= factor[i, j] * white[c, j]
            white[c, i] /= factor[i, i]
    return free, height


@inline
def _centre(t: int, live: int, free: int, room: Room) -> None:
    """Put a row's mean of ``whitened`` in the last row of ``small``."""
    for i in range(free):
        mean = 0.0
        for c in room.live[:live]:
            mean += room.chances[t * len(room.live) + c] * room.whitened[c, i]
        room.small[-1, i] = mean


@subroutine
def _maximise(m: int, live: int, model: Terms, room: Room) -> float:
    """Move the effects to their maximum, and return its height; NaN if none is found.

    The steps are Levenberg and Marquardt's, since an outlying covariate leaves the likelihood straight in some effects.
    """
    loglik, ridge, levels, count = _normalise(m, live, room), 0.05, room.levels, len(room.live)
    for _ in range(500):
        free, gain = _whiten(m, live, model, room, ridge)[0], 0.0
        for c in room.live[:live]:
            levels[1, c] = levels[0, c]
        for i in range(free):
            score = 0.0
            for t in range(m):
                for c in room.live[:live]:
                    gap = room.whitened[room.responses[t], i] - room.whitened[c, i]
                    score += room.repeats[t] * room.chances[t * count + c] * gap
            gain += score * score
            for c in room.live[:live]:
                levels[0, c] += score * room.whitened[c, i]
        height = _normalise(m, live, room)
        if not height >= loglik - 1e-11 * (1.0 - loglik):
            for c in room.live[:live]:
                levels[0, c] = levels[1, c]
            loglik, ridge = _normalise(m, live, room), 30.0 * ridge
        elif gain < 1e-14 and ridge < 1e-4:
            return height
        else:
            loglik, ridge = height, max(0.1 * ridge, _LEAST_RIDGE)
    return math.nan


@subroutine
def _at_effects(m: int, live: int, model: Terms, room: Room, method: int, weight: float) -> float:
    """Write the score and add the information, with any effects at their maximum.

    For a conditional likelihood this is the saddlepoint approximation, and the result is its part beyond the profile.
    Its information is the profile's. Where every count is given that is multiplied by m / (m - 1), which makes it exact
    if the coefficients are zero.
    """
    count, vectors, size = len(room.live), room.vectors, 0.0
    free, height = _whiten(m, live, model, room, _LEAST_RIDGE) if method != ORDINARY else (0, 0.0)
    for t in range(m):
        size += room.repeats[t]
    weight *= 0.5 * size / (size - 1.0) if method == CONDITIONAL and model.statistics.shape[1] == count else 0.5
    _clear(vectors, 0, 2 + free)
    for i in range(free):
        room.small[-2, i] = 0.0
    for t in range(m):
        _centre(t, live, free, room)
        _clear(vectors, 1, 2)
        for c in room.live[:live]:
            _add(vectors, 1, room.chances[t * count + c], room.slopes, t * count + c)
        _add(vectors, 0, -room.repeats[t], vectors, 1)
        _add_outer(room, -weight * room.repeats[t], vectors, 1, vectors, 1)
        for c in room.live[:live]:
            cell, mass, distance = t * count + c, room.repeats[t] * room.chances[t * count + c], 0.0
            _add_outer(room, weight * mass, room.slopes, cell, room.slopes, cell)
            for i in range(free):
                gap = room.whitened[c, i] - room.small[-1, i]
                _add(vectors, 2 + i, mass * gap, room.slopes, cell)
                distance += gap * gap
            if method == CONDITIONAL:  # how the determinant moves with this cell's log-odds
                pull = 0.5 * mass * distance
                _add(vectors, 0, pull, room.slopes, cell)
                _add(vectors, 0, -pull, vectors, 1)
                for i in range(free):
                    room.small[-2, i] += pull * (room.whitened[c, i] - room.small[-1, i])
    for i in range(free):
        _add_outer(room, -weight, vectors, 2 + i, vectors, 2 + i)
        _add(vectors, 0, -room.small[-2, i], vectors, 2 + i)
    return height + 0.5 * free * math.log(2.0 * math.pi) if method == CONDITIONAL else 0.0


@subroutine
def _list_steps(m: int, live: int, model: Terms, room: Room, sums: int) -> int:
    """List every step from one partial sum to the next, in order of the first, and return their number."""
    (count, d), totals, partial, moves = model.statistics.shape, room.totals[0], room.totals[1], room.moves
    reached, taken, each = 0, 0, 0
    for t in range(m):
        for _ in range(int(room.repeats[t])):
            room.order[reached], reached = t, reached + 1
    for n in range(live):
        stride, moves[n, 0], moves[n, 1] = 1, 0, -1
        for i in range(d):
            amount = model.statistics[room.live[n], i]
            if amount and moves[n, 1] < 0:
                moves[n, 1], moves[n, 2] = i, totals[i] - amount
            if amount:
                moves[n, 0], moves[n, 3], moves[n, 4] = moves[n, 0] + stride * amount, i, totals[i] - amount
            stride *= totals[i] + 1
    for i in range(d):
        partial[i], each = 0, each + model.statistics[0, i]
    reached = 0
    for origin in range(sums - 1):
        if each == 1 or reached % each == 0:
            t = room.order[reached if each == 1 else reached // each]
            for n in range(live):
                room.steps[taken, 0], room.steps[taken, 1] = origin, origin + moves[n, 0]
                room.steps[taken, 2] = t * count + room.live[n]
                taken += (partial[moves[n, 1]] <= moves[n, 2]) & (partial[moves[n, 3]] <= moves[n, 4])
        i = 0
        while partial[i] == totals[i]:
            reached, partial[i], i = reached - partial[i], 0, i + 1
        partial[i], reached = partial[i] + 1, reached + 1
    return taken


@subroutine
def _recurse(m: int, room: Room, sums: int, taken: int) -> float:
    """Return the statistic's chance, and write the sums over its outcomes that give the score's mean and variance."""
    steps, onwards, backwards, count = room.steps, room.masses[0], room.masses[1], len(room.live)
    chances, shares = room.chances, room.shares
    means, slopes, partners = table(room.means, 0), table(room.slopes, 0), table(room.partners, 0)
    for origin in range(sums):
        onwards[origin], backwards[origin] = origin == 0, origin == sums - 1
    for cell in range(m * count):
        shares[cell] = 0.0
    _clear(room.means, 0, sums)
    _clear(room.partners, 0, m * count)
    for n in range(taken):
        origin, target, cell = steps[n, 0], steps[n, 1], steps[n, 2]
        chance, mass = chances[cell], onwards[origin]
        onwards[target] += chance * mass
        for j in range(room.means.shape[1]):
            means[target, j] += chance * (means[origin, j] + mass * slopes[cell, j])
    for n in range(taken - 1, -1, -1):
        origin, target, cell = steps[n, 0], steps[n, 1], steps[n, 2]
        mass = chances[cell] * backwards[target]
        backwards[origin] += mass
        shares[cell] += mass * onwards[origin]
        for j in range(room.means.shape[1]):
            partners[cell, j] += mass * means[origin, j]
    return onwards[sums - 1]


@subroutine
def _given_statistic(m: int, live: int, model: Terms, room: Room, sums: int, weight: float) -> float:
    """The exact conditional log-likelihood. Write its score and add its information."""
    count, loglik, taken = len(room.live), _normalise(m, live, room), _list_steps(m, live, model, room, sums)
    mass = _recurse(m, room, sums, taken)
    if not mass > 1e-100:  # any effects give the same answer, and at their maximum it cannot underflow
        loglik = _maximise(m, live, model, room)
        mass = _recurse(m, room, sums, taken)
    inverse = 1.0 / mass
    for t in range(m):
        for c in room.live[:live]:
            if c != room.responses[t]:
                cell = t * count + c
                _add(room.partners, cell, 0.5 * room.shares[cell], room.slopes, cell)
                _add_outer(room, weight * inverse, room.slopes, cell, room.partners, cell)
    _clear(room.vectors, 0, 1)
    _add(room.vectors, 0, -inverse, room.means, sums - 1)
    _add_outer(room, -0.5 * weight, room.vectors, 0, room.vectors, 0)
    return loglik + math.log(inverse)


@kernel
def odds_pass(
    shard: Shard, point: Point, space: Space, model: Terms, room: Room, method: int, levels: np.ndarray
) -> None:
    """Fill ``space`` as a generated kernel does. If ``levels`` has room, leave each stratum's there."""
    k, totals = point.psi.size, space.totals
    for block in range(shard.starts.size - 1):
        rows, results = shard.rows[shard.starts[block] : shard.starts[block + 1]], space.results[block]
        for lane in range(LANES):
            (m, live), weight = _open(rows, lane, point, model, room, method), shard.weights[block, TOTAL_WEIGHT, lane]
            sums = 1.0
            for total in room.totals[0]:
                sums *= total + 1.0
            if method == CONDITIONAL and sums <= MOST_SUMS:
                loglik = _given_statistic(m, live, model, room, int(sums), weight)
            else:
                loglik = _normalise(m, live, room) if method == ORDINARY else _maximise(m, live, model, room)
                loglik += _at_effects(m, live, model, room, method, weight)
            results[LOGLIK, lane], results[STATUS, lane] = loglik, NO_MODE if math.isnan(loglik) else 0.0
            totals[k, k, 0] += weight * loglik
            for j in range(k):
                results[SCORE + j, lane] = shard.weights[block, OWN_WEIGHT, lane] * room.vectors[0, j >> 3, j & 7]
                totals[k, j, 0] += weight * room.vectors[0, j >> 3, j & 7]
            for c in range(levels.shape[1]):
                levels[block, c, lane] = room.levels[0, c]
    for j in range(k):
        for i in range(k):
            totals[j, i, 0] = room.half[j, i >> 3, i & 7] + room.half[i, j >> 3, j & 7]
