"""Pack strata into the shards that kernels read.

Strata are sorted by size and laid eight to a block. Shard boundaries depend on the data alone, and sums over shards
are taken in order, so no result depends on the number of threads.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ..kernels.layout import OWN_WEIGHT, RESPONSE, ROW_WEIGHT, TOTAL_WEIGHT, Shard
from ..remote import add, lazily, mapped
from ..simd.jit import kernel, read_only
from ..simd.lanes import LANES
from ..simd.tables import allocate
from ..threads import run_all
from .centring import centre, detrend
from .patterns import patterns
from .sample import Sample

_SHARD_ROWS = (8_192, 32_768)  # enough that calling a kernel costs little; few enough to share out and to interrupt
_SHARDS = 32  # aimed for within those limits


@dataclass(frozen=True)
class Part:
    """One shard, and what Python needs to know of it."""

    shard: Shard
    strata: np.ndarray  # (blocks, LANES): the stratum in each lane, or -1
    numbers: np.ndarray  # the strata that they stand for, which include any identical ones
    places: np.ndarray | slice  # the lane for each of those, counting through the blocks
    within: np.ndarray  # (covariates, covariates): the cross-product of the centred covariates
    squares: np.ndarray  # (covariates,): the sums of squares that centring removed
    longest: int

    def by_stratum(self, values: np.ndarray) -> np.ndarray:
        return values.transpose(0, 2, 1).reshape(-1, values.shape[1])[self.places]

    def weighted(self, weights: np.ndarray | None) -> "Part":
        """The same rows, with a weight for each stratum of the sample."""
        table, size = allocate(len(self.strata), 2), self.strata.size
        places = np.arange(size)[self.places]
        totals = np.bincount(places, None if weights is None else weights[self.numbers], size)
        table[:, TOTAL_WEIGHT] = totals.reshape(-1, LANES)
        table[:, OWN_WEIGHT] = (totals / np.maximum(np.bincount(places, minlength=size), 1)).reshape(-1, LANES)
        return replace(self, shard=self.shard._replace(weights=table))


@dataclass(frozen=True)
class Design:
    parts: tuple[Part, ...]
    widths: tuple[int, ...]  # how many covariates each predictor has
    first_covariate: int
    first_offset: int  # or -1 if no predictor has one
    first_slope: int
    threads: int

    @property
    def anchor(self) -> tuple[Part, ...]:
        return self.parts

    @cached_property
    @mapped(add)
    def strata(self) -> int:
        return sum(part.numbers.size for part in self.parts)

    @property
    @mapped(add)
    def distinct(self) -> int:
        """How many strata are computed, with identical ones counted once."""
        return sum(int((part.strata >= 0).sum()) for part in self.parts)

    @cached_property
    @mapped(max)
    def longest(self) -> int:
        return max(part.longest for part in self.parts)

    @property
    @mapped(add)
    def products(self) -> tuple[np.ndarray, np.ndarray]:
        """The sums of the parts' ``within`` and ``squares``."""
        return add([(part.within, part.squares) for part in self.parts])

    def joined(self, other: "Design") -> "Design":
        return replace(self, parts=lazily(operator.add, self.parts, other.parts))

    @cached_property
    def is_slow(self) -> bool:
        """Whether a kernel may spend a good part of a second on one shard."""
        return _is_slow(max((len(part.shard.rows) for part in self.parts), default=0), sum(self.widths))

    @mapped()
    def by_stratum(self, tables: list[np.ndarray], columns: slice = slice(None)) -> np.ndarray:
        """One row for each stratum, in the order of ``numbers``, from a (blocks, columns, LANES) table a part."""
        tables = [values[:, columns] for values in tables]
        return self.added(np.zeros((self.strata, tables[0].shape[1])), lambda n: self.parts[n].by_stratum(tables[n]))

    def added(self, rows: np.ndarray, of_part: Callable[[int], np.ndarray]) -> np.ndarray:
        """Add to a row for each stratum, in place, those that a function gives for each part's number."""
        ends = list(accumulate((part.numbers.size for part in self.parts), initial=0))

        def add_part(number: int) -> None:
            rows[ends[number] : ends[number + 1]] += of_part(number)

        run_all(add_part, range(len(self.parts)), self.threads)
        return rows

    @cached_property
    @mapped()
    def numbers(self) -> np.ndarray:
        """The packed strata, by their numbers in the sample."""
        return np.concatenate([part.numbers for part in self.parts])


def _is_slow(rows: int, covariates: int) -> bool:
    return LANES * rows * (covariates**2 + 100) > 2e7


class Shift(NamedTuple):
    """What is packed of one predictor. Only the first is centred there."""

    offset: np.ndarray | None
    covariates: Sequence[np.ndarray]


@mapped()
def pack(sample: Sample, strata: np.ndarray, threads: int, shifts: Sequence[Shift] = ()) -> Design:
    """Pack the strata with the given numbers. If there are none, the design has one empty part."""
    predictors, lag = [*(Shift(*sample.packed(linear)) for linear in sample.predictors), *shifts], sample.lag
    restarts = [] if lag is None else [(lag.previous < 0).astype(np.float64)]
    sources: list[np.ndarray | None] = [sample.y, *sample.columns.values(), *restarts]
    first_slope = RESPONSE + len(sources)
    sources += sample.slopes.values()
    first_offset = RESPONSE + len(sources) if any(predictor.offset is not None for predictor in predictors) else -1
    sources += [predictor.offset for predictor in predictors] if first_offset >= 0 else []
    first_covariate, count = RESPONSE + len(sources), len(predictors[0].covariates)
    sources += [column for predictor in predictors for column in predictor.covariates]

    present = [source for source in (sample.frequencies, *sources) if source is not None]
    codes = patterns(sample.strata, present, sample.weights, lag is not None) if strata.size else None
    unique = strata if codes is None else strata[np.unique(codes[strata], return_index=True)[1]]
    sizes = sample.strata.sizes[unique]
    ranked = np.argsort(-sizes, kind="stable") if sizes.size and sizes.min() < sizes.max() else slice(None)
    lanes = np.concatenate([unique[ranked], np.full(-unique.size % LANES, -1)]).reshape(-1, LANES)
    starts = np.concatenate([[0], np.cumsum(sizes[ranked][::LANES])])
    step = min(max(int(starts[-1]) * LANES // _SHARDS, _SHARD_ROWS[0]), _SHARD_ROWS[1]) // LANES
    cuts = sorted({*np.searchsorted(starts, np.arange(0, starts[-1], step)).tolist(), len(lanes)})
    rows = allocate(int(starts[-1]), RESPONSE + len(sources))
    if codes is not None:
        lane_of = np.empty(codes.max() + 1, np.int64)
        lane_of[codes[unique[ranked]]] = np.arange(unique.size)
        homes = lane_of[codes[strata]]

    def members(first: int, last: int) -> tuple[np.ndarray, np.ndarray | slice]:
        if codes is None:
            real = lanes[first:last].ravel()[: unique.size - first * LANES]
            return real, slice(real.size)
        here = (homes >= first * LANES) & (homes < last * LANES)
        return strata[here], homes[here] - first * LANES

    def fill(blocks: tuple[int, int]) -> Part:
        first, last = blocks
        shard = Shard(
            starts[first : last + 1] - starts[first], rows[starts[first] : starts[last]], allocate(last - first, 2)
        )
        origins = np.empty((len(shard.rows), LANES), np.uint32)
        _lay_out(lanes[first:last], sample.strata.starts, sample.strata.order, shard, origins)
        if sample.frequencies is not None:
            shard.rows[:, ROW_WEIGHT] *= sample.frequencies[origins]
        for column, source in enumerate(sources, RESPONSE):
            if source is not None:
                _gather(read_only(source), origins, shard.rows, column)
        products = allocate(count + 1, count)
        longest = int(shard.starts[:2][-1])
        part = Part(shard, lanes[first:last], *members(first, last), products, products, longest)
        part = part if codes is None and sample.weights is None else part.weighted(sample.weights)
        if sample.slopes:
            detrend(part.shard, first_slope, len(sample.slopes), first_covariate, products)
            for column, predictor in enumerate(predictors[1:], first_offset + 1):  # the slopes are not in these
                if predictor.offset is not None:
                    _gather(read_only(predictor.offset), origins, shard.rows, column)
        centre(part.shard, sample.has_effect, first_offset, first_covariate, products)
        if lag and lag.position is not None:  # centring it would make the effect depend on the responses
            _gather(read_only(sample.covariates[lag.name]), origins, shard.rows, first_covariate + lag.position)
        with np.errstate(over="ignore", invalid="ignore"):
            sums = products.sum(axis=2)
        return replace(part, within=sums[:count], squares=sums[count])

    is_slow = _is_slow(np.diff(starts[cuts]).max(initial=0), count)
    parts = tuple(run_all(fill, list(pairwise(cuts)) or [(0, 0)], threads, is_slow))
    widths = tuple(len(predictor.covariates) for predictor in predictors)
    return Design(parts, widths, first_covariate, first_offset, first_slope, threads)


@kernel
def _lay_out(lanes: np.ndarray, starts: np.ndarray, order: np.ndarray, shard: Shard, origins: np.ndarray) -> None:
    """Set the weights, and say which row of the sample goes in each place. Padding repeats real rows."""
    for block in range(lanes.shape[0]):
        top = shard.starts[block]
        for lane in range(LANES):
            is_real = lanes[block, lane] >= 0
            stratum = lanes[block, lane if is_real else 0]
            shard.weights[block, TOTAL_WEIGHT, lane] = shard.weights[block, OWN_WEIGHT, lane] = 1.0 if is_real else 0.0
            first, size = starts[stratum], starts[stratum + 1] - starts[stratum]
            for t in range(shard.starts[block + 1] - top):
                origins[top + t, lane] = order[first + min(t, size - 1)]
                shard.rows[top + t, ROW_WEIGHT, lane] = 1.0 if t < size else 0.0


@kernel
def _gather(source: np.ndarray, origins: np.ndarray, rows: np.ndarray, column: int) -> None:
    for t in range(origins.shape[0]):
        for lane in range(LANES):
            rows[t, column, lane] = source[origins[t, lane]]
