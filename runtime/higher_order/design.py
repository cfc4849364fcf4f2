"""The rows of a full likelihood, and the chain rule from their channels to every parameter and effect.

An effect touches only its own stratum, so a matrix over all of them has a small block for each stratum and a border
for the common parameters. Nothing here is larger than that, which keeps the cost linear in the number of strata.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..compiled import CompiledModel
from ..data.sample import Sample
from ..estimation.effects import row_channels
from ..estimation.problem import Problem
from ..rows import Values, evaluate, second

Outputs = dict[str, np.ndarray]
ByChannel = Callable[[int], np.ndarray]
ByPair = Callable[[int, int], np.ndarray]


class Blocks(NamedTuple):
    """A matrix over the k common parameters and the e effects of each of s strata."""

    common: np.ndarray  # (k, k)
    top: np.ndarray  # (s, k, e)
    left: np.ndarray  # (s, e, k)
    own: np.ndarray  # (s, e, e)


class Loadings(NamedTuple):
    """What some unknowns are multiplied by in each row. Each enters one channel."""

    values: np.ndarray  # (unknowns, rows)
    spans: dict[int, slice]  # for each channel, its unknowns

    @classmethod
    def of(cls, by_channel: dict[int, list[np.ndarray]], rows: int) -> "Loadings":
        used = {channel: columns for channel, columns in by_channel.items() if columns}
        ends = np.cumsum([0, *map(len, used.values())]).tolist()
        values = np.array([column for columns in used.values() for column in columns]).reshape(-1, rows)
        return cls(values, {channel: slice(*span) for channel, span in zip(used, pairwise(ends), strict=True)})

    @property
    def channels(self) -> list[int]:
        """The channel of each unknown."""
        return [channel for channel, span in self.spans.items() for _ in range(span.start, span.stop)]

    def times(self, factors: ByChannel) -> np.ndarray:
        product = np.empty_like(self.values)
        for channel, span in self.spans.items():
            np.multiply(self.values[span], factors(channel), out=product[span])
        return product


def gradient_of(outputs: Outputs) -> ByChannel:
    return lambda a: outputs[f"d{a}"]


def hessian_of(outputs: Outputs) -> ByPair:
    return lambda a, b: second(outputs, a, b)


@dataclass(frozen=True)
class Rows:
    """The rows of the strata that carry information, stratum by stratum."""

    model: CompiledModel
    sample: Sample
    positions: np.ndarray | slice  # in the sample
    strata: np.ndarray  # their numbers there; none in an ordinary model
    y: np.ndarray
    columns: dict[str, np.ndarray]
    offsets: dict[int, Values]  # for each predictor's channel
    repeats: Values
    common: Loadings
    own: Loadings

    @classmethod
    def of(cls, problem: Problem) -> "Rows":
        model, sample = problem.model, (problem.varying or problem).sample
        positions: np.ndarray | slice = slice(None)
        strata = np.zeros(0, int)
        if not sample.is_ordinary:
            order, strata = sample.strata.order, np.flatnonzero(sample.is_informative)
            positions = order[sample.is_informative[sample.strata.codes[order]]]

        def centred(values: np.ndarray) -> np.ndarray:
            """This changes only what the effects mean, and keeps their blocks well conditioned."""
            means = sample.means(values)[sample.strata.codes] if sample.has_effect else 0.0
            return (values - means)[positions]

        y = sample.y[positions]
        one, first = np.ones(y.size), 1 + len(model.effects)
        common = {0: list(map(centred, sample.columns_of(sample.predictors[0])))}
        offsets = {0: 0.0 if sample.offset is None else centred(sample.offset)}
        for linear in sample.further.values():
            offset, columns = sample.packed(linear)
            offsets[linear.channel] = 0.0 if offset is None else offset[positions]
            common[linear.channel] = [column[positions] for column in columns]
        common |= {channel: [one] for channel in range(model.channels - len(model.parameters), model.channels)}
        own = {0: [one, *map(centred, sample.slopes.values())] if sample.has_effect else []}
        own |= {channel: [one] for channel in range(1, first)}
        return cls(
            model,
            sample,
            positions,
            strata,
            y,
            {name: values[positions] for name, values in sample.columns.items()},
            offsets,
            1.0 if sample.frequencies is None else sample.frequencies[positions],
            Loadings.of(common, y.size),
            Loadings.of(own, y.size),
        )

    @property
    def width(self) -> int:
        """How many channels there are."""
        return self.model.channels

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self.sample.strata.sizes[self.strata]

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self._sizes) - self._sizes

    def channels(self, psi: np.ndarray, effects: np.ndarray | None = None) -> list[Values]:
        values = [self.offsets.get(channel, 0.0) for channel in range(self.width)]
        for channel, span in self.common.spans.items():
            is_linear = channel in self.offsets
            values[channel] = values[channel] + psi[span] @ self.common.values[span] if is_linear else psi[span.start]
        if effects is not None:
            for channel, loading, effect in zip(self.own.channels, self.own.values, effects.T, strict=True):
                values[channel] = values[channel] + loading * effect.repeat(self._sizes)
        return values

    def recoded(self, psi: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """Effects in the user's coding, with a row for every stratum of the sample, as they are here."""
        sample, recoded = self.sample, effects[self.strata]
        channels = row_channels(sample, psi, list(effects.T), len(self.model.effects))
        for channel in self.offsets.keys() & self.own.spans.keys():
            recoded[:, self.own.spans[channel].start] = sample.means(np.asarray(channels[channel]))[self.strata]
        return recoded

    def copies(self, points: np.ndarray) -> tuple[dict[str, np.ndarray], list[Values], np.ndarray]:
        """The columns, channels and responses of an ordinary model, with its rows laid out again for each point."""
        channels: list[Values] = [0.0] * self.width
        for channel, span in self.common.spans.items():
            channels[channel] = (points[:, span] @ self.common.values[span] + self.offsets.get(channel, 0)).ravel()
        for channel in self.offsets.keys() - self.common.spans.keys():
            channels[channel] = np.resize(self.offsets[channel], len(points) * self.y.size)
        columns = {name: np.tile(values, len(points)) for name, values in self.columns.items()}
        return columns, channels, np.tile(self.y, len(points))

    def evaluate(self, name: str, channels: Sequence[Values], plug_in: Sequence[Values] | None = None) -> Outputs:
        return evaluate(self.model, name, self.columns, channels, self.y, plug_in)

    def by_stratum(self, values: np.ndarray) -> np.ndarray:
        """Sum over the last axis within strata, which become the first axis."""
        return np.moveaxis(np.add.reduceat(values * self.repeats, self._starts, axis=-1), -1, 0)

    def common_total(self, factors: ByChannel) -> np.ndarray:
        """A derivative in the channels, as one in the common parameters."""
        return (self.common.times(factors) * self.repeats).sum(axis=1)

    def own_total(self, factors: ByChannel) -> np.ndarray:
        return self.by_stratum(self.own.times(factors))

    def common_block(self, factors: ByPair) -> np.ndarray:
        """A second derivative in the channels, as one in the common parameters."""
        block = np.empty((len(self.common.values),) * 2)
        for a, span in self.common.spans.items():
            right = self.common.times(lambda b: factors(a, b) * self.repeats)  # noqa: B023
            block[span] = self.common.values[span] @ right.T
        return block

    def own_block(self, factors: ByPair) -> np.ndarray:
        return self._border(self.own, factors)

    def blocks(self, factors: ByPair) -> Blocks:
        left = self._border(self.common, factors)
        top = self._border(self.common, lambda a, b: factors(b, a)).swapaxes(1, 2)
        return Blocks(self.common_block(factors), top, left, self.own_block(factors))

    def _border(self, other: Loadings, factors: ByPair) -> np.ndarray:
        border = np.empty((self.strata.size, len(self.own.values), len(other.values)))
        for n, (a, loading) in enumerate(zip(self.own.channels, self.own.values, strict=True)):
            border[:, n] = self.by_stratum(other.times(lambda b: factors(a, b) * loading))  # noqa: B023
        return border
