"""Pack strata into the shards that kernels read.

Strata are sorted by size and laid eight to a block. Shard boundaries depend on the data alone, and sums over shards
are taken in order, so no result depends on the number of threads. Covariates and offsets are centred within strata,
which changes no likelihood and makes the effect nearly orthogonal to the coefficients.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..kernels.layout import RESPONSE, ROW_WEIGHT, Shard
from ..simd.jit import kernel, read_only
from ..simd.lanes import LANES, splat
from ..simd.tables import allocate, table
from ..threads import run_all
from .sample import Sample

_SHARD_ROWS = (8_192, 32_768)  # enough that calling a kernel costs little; few enough to share out and to interrupt
_SHARDS = 32  # aimed for within those limits


@dataclass(frozen=True)
class Part:
    """One shard, and what Python needs to know of it."""

    shard: Shard
    strata: np.ndarray  # (blocks, LANES): the stratum in each lane, or -1
    means: np.ndarray  # (blocks, 1 + covariates, LANES): what centring removed from the offset and the covariates
    within: np.ndarray  # (covariates, covariates): the cross-product of the centred covariates
    squares: np.ndarray  # (covariates,): the sums of squares that centring removed
    longest: int


@dataclass(frozen=True)
class Design:
    parts: tuple[Part, ...]
    widths: tuple[int, ...]  # how many covariates each predictor has
    first_covariate: int
    first_offset: int  # or -1 if no predictor has one
    threads: int

    @cached_property
    def strata(self) -> int:
        return sum(int((part.strata >= 0).sum()) for part in self.parts)

    def by_stratum(self, tables: list[np.ndarray]) -> np.ndarray:
        """One row for each stratum, in the order of ``numbers``, from a (blocks, columns, LANES) table a part."""
        rows, first = np.empty((self.strata, tables[0].shape[1])), 0
        for part, values in zip(self.parts, tables, strict=True):
            real = values.transpose(0, 2, 1)[part.strata >= 0]
            rows[first : first + len(real)] = real
            first += len(real)
        return rows

    @cached_property
    def numbers(self) -> np.ndarray:
        """The packed strata, by their numbers in the sample."""
        return np.concatenate([part.strata[part.strata >= 0] for part in self.parts])


class Shift(NamedTuple):
    """A further predictor, with no effect in it and no centring."""

    offset: np.ndarray | None
    covariates: Sequence[np.ndarray]


def pack(sample: Sample, strata: np.ndarray, threads: int, shifts: Sequence[Shift] = ()) -> Design:
    """Pack the strata with the given numbers."""
    sizes = sample.strata.sizes[strata]
    ranked = np.argsort(-sizes, kind="stable") if sizes.size and sizes.min() < sizes.max() else slice(None)
    lanes = np.concatenate([strata[ranked], np.full(-strata.size % LANES, -1)]).reshape(-1, LANES)
    starts = np.concatenate([[0], np.cumsum(sizes[ranked][::LANES])])
    step = int(np.clip(starts[-1] * LANES // _SHARDS, *_SHARD_ROWS)) // LANES
    cuts = np.unique(np.append(np.searchsorted(starts, np.arange(0, starts[-1], step)), len(lanes)))

    predictors, lag = [Shift(sample.offset, list(sample.covariates.values())), *shifts], sample.lag
    restarts = [] if lag is None else [(lag.previous < 0).astype(np.float64)]
    sources: list[np.ndarray | None] = [sample.y, *sample.columns.values(), *restarts]
    first_offset = RESPONSE + len(sources) if any(predictor.offset is not None for predictor in predictors) else -1
    sources += [predictor.offset for predictor in predictors] if first_offset >= 0 else []
    first_covariate, count = RESPONSE + len(sources), len(sample.covariates)
    sources += [column for predictor in predictors for column in predictor.covariates]
    rows = allocate(int(starts[-1]), RESPONSE + len(sources))

    def fill(blocks: tuple[int, int]) -> Part:
        first, last = blocks
        shard = Shard(
            starts[first : last + 1] - starts[first], rows[starts[first] : starts[last]], allocate(last - first, 1)
        )
        origins = np.empty((len(shard.rows), LANES), np.uint32)
        _lay_out(lanes[first:last], sample.strata.starts, sample.strata.order, shard, origins)
        for column, source in enumerate(sources, RESPONSE):
            if source is not None:
                _gather(read_only(source), origins, shard.rows, column)
        means, products = allocate(last - first, 1 + count), allocate(count + 1, count)
        _centre(shard, first_offset, first_covariate, means, products)
        if lag:  # centring it would make the effect depend on the responses
            _gather(read_only(sample.covariates[lag.name]), origins, shard.rows, first_covariate + lag.position)
            means[:, 1 + lag.position] = 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            within, squares = np.tril(products[:count].sum(axis=2)), products[count].sum(axis=1)
        return Part(shard, lanes[first:last], means, within + np.tril(within, -1).T, squares, int(shard.starts[1]))

    widths = tuple(len(predictor.covariates) for predictor in predictors)
    return Design(tuple(run_all(fill, list(pairwise(cuts)), threads)), widths, first_covariate, first_offset, threads)


@kernel
def _lay_out(lanes: np.ndarray, starts: np.ndarray, order: np.ndarray, shard: Shard, origins: np.ndarray) -> None:
    """Set the weights, and say which row of the sample goes in each place. Padding repeats real rows."""
    for block in range(lanes.shape[0]):
        top = shard.starts[block]
        for lane in range(LANES):
            is_real = lanes[block, lane] >= 0
            stratum = lanes[block, lane if is_real else 0]
            shard.weights[block, 0, lane] = 1.0 if is_real else 0.0
            first, size = starts[stratum], starts[stratum + 1] - starts[stratum]
            for t in range(shard.starts[block + 1] - top):
                origins[top + t, lane] = order[first + min(t, size - 1)]
                shard.rows[top + t, ROW_WEIGHT, lane] = 1.0 if t < size else 0.0


@kernel
def _gather(source: np.ndarray, origins: np.ndarray, rows: np.ndarray, column: int) -> None:
    for t in range(origins.shape[0]):
        for lane in range(LANES):
            rows[t, column, lane] = source[origins[t, lane]]


@kernel
def _centre(shard: Shard, offset: int, first_covariate: int, mean_array: np.ndarray, product_array: np.ndarray) -> None:
    """Centre the offset and the covariates. Sum the lower cross-product of the latter, and the squares removed."""
    means, products, count = table(mean_array, 0), table(product_array, 0), product_array.shape[1]
    for block in range(shard.starts.size - 1):
        rows, m = table(shard.rows, shard.starts[block]), shard.starts[block + 1] - shard.starts[block]
        weight, size = table(shard.weights, block)[0, 0], splat(0.0)
        for t in range(m):
            size += rows[t, ROW_WEIGHT]
        for j in range(-1 if offset >= 0 else 0, count):
            column = first_covariate + j if j >= 0 else offset
            origin, excess = rows[0, column], splat(0.0)  # measured from the first row, a constant centres exactly
            for t in range(m):
                excess += rows[t, ROW_WEIGHT] * (rows[t, column] - origin)
            excess /= size
            means[block, 1 + j] = mean = origin + excess
            for t in range(m):
                rows[t, column] = (rows[t, column] - origin) - excess
            if j >= 0:
                products[count, j] += weight * size * mean * mean
            for i in range(j + 1):
                total = splat(0.0)
                for t in range(m):
                    total += rows[t, ROW_WEIGHT] * rows[t, column] * rows[t, first_covariate + i]
                products[j, i] += weight * total
