"""The algebra of a stratum with several effects, given each row's derivatives in the channels.

Effect i adds itself, times a loading z, to one channel of each row: a slope's loading is its column, and the others'
is one. Sums over rows of z times a row's entries give vectors and matrices in the effects.

The score of a likelihood at the mode is the slope of a Lagrangian. Its terms are the log-likelihood, the traces that
the log-determinants change by, and multiples of the equations that define the effects.
"""

import math
from typing import NamedTuple

import numpy as np

from ..simd.elementary import log
from ..simd.jit import inline, subroutine
from ..simd.lanes import Lanes, splat, where
from ..simd.tables import Table, table
from .algebra import clear, close_block, predictor_at
from .layout import Point, Shard, Space
from .small import (
    ABSENT,
    CROSSED,
    DRAWN,
    EFFECTS,
    EXPECTED,
    GRADIENT,
    INVERSES,
    MATRIX,
    OBSERVED,
    SPARE,
    copy_row,
    invert,
    times,
)

# Methods. Under an integral, FLAT is over the effects themselves and LAPLACE over their ZSE parameters.
PROFILE, FLAT, LAPLACE, MODIFIED = range(4)

_LOADINGS = 2  # the slots of ``work`` before these hold x'beta + offset, at the parameters and at the plug-in


class Frame(NamedTuple):
    """The effects of a fit, and the slots of ``work`` for each row's entries, in the order of ``RowTensors``."""

    method: int
    effects: np.ndarray  # (blocks, effects, LANES): where each search starts, and then where it ended
    small: np.ndarray
    owners: np.ndarray  # each effect's channel
    columns: np.ndarray  # the column of ``Shard.rows`` with its loading, or -1
    first_owner: int  # the channels that hold effects are those from this to ``last_owner``
    last_owner: int
    channels: int
    current: int  # the channels up to ``last_owner``, at the parameters
    drawn: int  # and at the plug-in
    likelihood: int
    zse: int
    multipliers: int
    pull: int
    score: int  # the slope of the result in each channel
    width: int


def slots(first_owner: int, last_owner: int, channels: int) -> list[int]:
    """The last entries of a ``Frame``."""
    e, varying = last_owner + 1 - first_owner, last_owner + 1
    sizes = [varying, varying, 1 + channels + e * channels, e + e * channels + e * e, 3 * e * e, channels + e, channels]
    return [first_owner, last_owner, channels, *np.cumsum([_LOADINGS + 3, *sizes]).tolist()]


@inline
def open_several(shard: Shard, point: Point, frame: Frame, block: int, work: Table, small: Table) -> tuple[Table, int]:
    rows, m = table(shard.rows, shard.starts[block]), shard.starts[block + 1] - shard.starts[block]
    for t in range(m):
        work[t, 0] = predictor_at(rows, t, point, point.psi, 0)
        work[t, 1] = predictor_at(rows, t, point, point.plug_in, 0) if point.moved else work[t, 0]
        for i in range(frame.owners.size):
            work[t, _LOADINGS + i] = rows[t, frame.columns[i]] if frame.columns[i] >= 0 else splat(1.0)
    for i in range(3):
        small[ABSENT, i] = 1.0
        for t in range(m if i < frame.owners.size else 0):
            small[ABSENT, i] = where(work[t, _LOADINGS + i] == 0.0, small[ABSENT, i], 0.0)
        small[EFFECTS, i] = small[DRAWN, i] = table(frame.effects, block)[0, i] if i < frame.owners.size else splat(0.0)
    clear(work, m, frame.score, frame.channels)
    return rows, m


@inline
def channel_slot(frame: Frame, at_plug_in: bool) -> int:
    return frame.drawn if at_plug_in else frame.current


@inline
def put_channels(m: int, work: Table, frame: Frame, small: Table, at_plug_in: bool) -> None:
    side, slot = int(at_plug_in), channel_slot(frame, at_plug_in)
    for t in range(m):
        work[t, slot] = work[t, side]
    for i in range(frame.owners.size):
        effect, owner = small[EFFECTS + side, i], frame.owners[i]
        for t in range(m):
            work[t, slot + owner] = effect if owner else work[t, slot] + effect * work[t, _LOADINGS + i]


@inline
def gather_vector(m: int, work: Table, frame: Frame, slot: int, sign: float, small: Table, target: int) -> None:
    """``slot`` + a holds the rows' entries for channel a."""
    for i in range(3):
        total = splat(0.0)
        if i < frame.owners.size:
            source = slot + frame.owners[i]
            for t in range(m):
                total += work[t, _LOADINGS + i] * work[t, source]
        small[target, i] = sign * total


@inline
def _gather_matrix(m: int, work: Table, frame: Frame, slot: int, stride: int, sign: float, small: Table) -> None:
    """Into MATRIX, where ``slot`` + a * stride + b holds the entries, with a counted from the first owner."""
    for i in range(3):
        for j in range(3):
            total = sign * small[ABSENT, i] if i == j else splat(0.0)
            if max(i, j) < frame.owners.size:
                source = slot + (frame.owners[i] - frame.first_owner) * stride + frame.owners[j]
                for t in range(m):
                    total += work[t, _LOADINGS + i] * work[t, _LOADINGS + j] * work[t, source]
            small[MATRIX, 3 * i + j] = sign * total


@inline
def gather_likelihood(m: int, work: Table, frame: Frame, small: Table) -> Lanes:
    """The log-likelihood. Its slope in the effects is left in GRADIENT, and its information in MATRIX and OBSERVED."""
    gather_vector(m, work, frame, frame.likelihood + 1, 1.0, small, GRADIENT)
    _gather_matrix(m, work, frame, frame.likelihood + 1 + frame.channels, frame.channels, -1.0, small)
    copy_row(small, MATRIX, OBSERVED)
    total = splat(0.0)
    for t in range(m):
        total += work[t, frame.likelihood]
    # An absent slope is given a standard normal density, so that it adds nothing at the mode or under an integral.
    constant = math.log(2.0 * math.pi) if frame.method in (FLAT, LAPLACE) else 0.0
    for i in range(frame.owners.size):
        total -= 0.5 * small[ABSENT, i] * (small[EFFECTS, i] * small[EFFECTS, i] + constant)
        small[GRADIENT, i] -= small[ABSENT, i] * small[EFFECTS, i]
    return total


@subroutine
def gather_zse(m: int, work: Table, frame: Frame, small: Table, at_plug_in: bool) -> None:
    """Leave EXPECTED and CROSSED, and in GRADIENT and MATRIX the Newton step for one side's effects."""
    e = frame.last_owner + 1 - frame.first_owner
    gather_vector(m, work, frame, frame.zse - frame.first_owner, -1.0 if at_plug_in else 1.0, small, GRADIENT)
    if at_plug_in:
        _gather_matrix(m, work, frame, frame.zse + e + e * frame.channels - frame.first_owner, e, 1.0, small)
        copy_row(small, MATRIX, CROSSED)
    if frame.method == LAPLACE:
        _gather_matrix(m, work, frame, frame.zse + e, frame.channels, -1.0, small)
        copy_row(small, MATRIX, EXPECTED)
    copy_row(small, CROSSED if at_plug_in else EXPECTED, MATRIX)


@inline
def keep_effects(frame: Frame, block: int, small: Table, are_drawn_at: bool) -> None:
    for i in range(frame.owners.size):
        table(frame.effects, block)[0, i] = small[EFFECTS, i]
    if are_drawn_at:
        copy_row(small, EFFECTS, DRAWN)


@inline
def put_multipliers(m: int, work: Table, frame: Frame, small: Table) -> Lanes:
    """Give each row its part in the slopes of the log-determinants, and return what those add to the log-likelihood."""
    if frame.method == PROFILE:
        return splat(0.0)
    e, d, is_modified = frame.last_owner + 1 - frame.first_owner, frame.owners.size, frame.method == MODIFIED
    value = splat(0.0 if is_modified else 0.5 * d * math.log(2.0 * math.pi))
    clear(work, m, frame.multipliers, 3 * e * e)
    powers = (
        0.5 if is_modified else -0.5,
        1.0 if frame.method == LAPLACE else 0.0,
        -1.0 if frame.method >= LAPLACE else 0.0,
    )
    for n in range(3):
        if powers[n] != 0.0:
            value += powers[n] * log(invert(small, OBSERVED + n, INVERSES + n))
            sign = powers[n] if n == 2 else -powers[n]  # an information is minus the sum of its entries
            for i in range(d):
                for j in range(d):
                    cell = (frame.owners[i] - frame.first_owner) * e + frame.owners[j] - frame.first_owner
                    slot, factor = frame.multipliers + n * e * e + cell, sign * small[INVERSES + n, 3 * j + i]
                    for t in range(m):
                        work[t, slot] += factor * work[t, _LOADINGS + i] * work[t, _LOADINGS + j]
    return value


@inline
def add_equations(m: int, work: Table, frame: Frame, small: Table, inverse: int, slot: int, factor: Lanes) -> None:
    """Add to the score the equations whose slopes are from ``slot`` on, times factor * inverse' SPARE."""
    for i in range(frame.owners.size):
        multiplier = factor * times(small, inverse, True, SPARE, i)
        first = slot + (frame.owners[i] - frame.first_owner) * frame.channels
        for c in range(frame.channels):
            for t in range(m):
                work[t, frame.score + c] += multiplier * work[t, _LOADINGS + i] * work[t, first + c]


@inline
def add_mode_score(m: int, work: Table, frame: Frame, small: Table) -> None:
    for c in range(frame.channels):
        for t in range(m):
            work[t, frame.score + c] = work[t, frame.likelihood + 1 + c]
            if frame.method != PROFILE:
                work[t, frame.score + c] += work[t, frame.pull + c]
    if frame.method == LAPLACE:
        gather_vector(m, work, frame, frame.pull + frame.channels - frame.first_owner, 1.0, small, SPARE)
        add_equations(
            m, work, frame, small, INVERSES + 2, frame.zse + frame.last_owner + 1 - frame.first_owner, splat(-1.0)
        )
    if frame.method != PROFILE:
        gather_vector(m, work, frame, frame.score, 1.0, small, SPARE)
        add_equations(m, work, frame, small, INVERSES, frame.likelihood + 1 + frame.channels, splat(1.0))


@inline
def close_several(
    shard: Shard, point: Point, space: Space, frame: Frame, block: int, loglik: Lanes, mass: Lanes, status: Lanes
) -> None:
    """Carry the score from the channels to the parameters. No derivative of it is computed."""
    rows, m = table(shard.rows, shard.starts[block]), shard.starts[block + 1] - shard.starts[block]
    work, vectors = table(space.work, 0), table(space.vectors, 0)
    for a in range(len(point.spans)):
        slot = frame.score + (frame.channels - len(point.spans) + a if a else 0)
        for j in range(point.spans[a, 0], point.spans[a, 1]):
            total = splat(0.0)
            for t in range(m):
                total += work[t, slot] * (rows[t, point.first_covariate + j] if a < point.predictors else splat(1.0))
            vectors[0, j] += total
    close_block(shard, space, block, table(frame.effects, block)[0, 0], status, loglik, mass)
