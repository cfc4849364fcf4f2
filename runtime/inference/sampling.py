"""Draw responses from any declared density, given only its compiled logarithm.

A response that is normal on its working scale is drawn directly, and a small count by inversion. The rest take enough
Metropolis steps to forget their start.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..compiled import CompiledModel
from ..rows import RowTable, Values

_STEPS = 40  # each forgets the start with probability over a third, which leaves 1e-7 of it
_LARGEST_LOG = 400.0  # of a draw. Beyond, compiled exponentials stop growing, and a density can seem to rise.
_INVERTED = 64  # counts below this


class Law:
    """The distribution of each of some rows, given its declared columns and its channels."""

    def __init__(self, model: CompiledModel, columns: Mapping[str, np.ndarray], channels: Sequence[Values]) -> None:
        self.model, self.columns, self.channels = model, columns, channels
        self.upper, arguments = model.response.ends(columns)["upper"], [*columns.values(), *channels]
        self.size, self.spare = max(map(np.size, arguments)), len(arguments)
        self.table = RowTable(self.size, arguments, 2)

    def log_density(self, draw: Values) -> np.ndarray:
        """Of a count, or of a continuous response on its working scale."""
        self.table[self.spare] = draw
        self.model.weigh_response(self.table.array)
        return self.table[self.spare + 1]

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        support = self.model.response
        if support.integer:
            return self._count(0, rng.random(self.size), rng)
        mode, scale = self._locate()
        if self.model.is_gaussian:
            return support.declared(mode[0] + scale[0] * rng.standard_normal(self.size))
        ends = np.nextafter(support.lower, np.inf), np.nextafter(self.upper, -np.inf)  # a draw may round to an end
        highest = _LARGEST_LOG if (support.lower > -math.inf and self.upper == math.inf) else math.inf

        def target(draw: np.ndarray) -> np.ndarray:
            return np.where(draw < highest, self.log_density(draw), -np.inf)

        return np.clip(support.declared(_metropolis(target, mode, scale, rng)), *ends)

    def _locate(self) -> tuple[np.ndarray, np.ndarray]:
        """The mode and the scale of each component, one to a row."""
        modes, scales = np.empty((2, 1 + self.model.further_components, self.size))
        for component in range(len(modes)):
            self.table[self.spare] = float(component)
            self.model.locate_response(self.table.array)
            modes[component], scales[component] = self.table[self.spare], self.table[self.spare + 1]
        return np.nan_to_num(modes), np.nan_to_num(scales, nan=1.0)

    def _count(self, first: int, left: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Counts from ``first`` up, given what is left of each row's uniform draw after the lower ones."""
        y, pending = np.full(self.size, float(first)), np.ones(self.size, bool)
        for count in range(first, _INVERTED):
            left = left - np.exp(self.log_density(np.minimum(float(count), self.upper)))
            pending &= (left > 0.0) & (count < self.upper)
            y += pending
            if (remaining := np.count_nonzero(pending)) == 0:
                return y
            if 2 * remaining < self.size or (count == _INVERTED - 1 and remaining < self.size):
                y[pending] = self._among(pending)._count(count + 1, left[pending], rng)
                return y
        return self._large_count(rng)

    def _among(self, rows: np.ndarray) -> "Law":
        channels = [values[rows] if np.size(values) > 1 else values for values in map(np.asarray, self.channels)]
        return Law(self.model, {name: values[rows] for name, values in self.columns.items()}, channels)

    def _large_count(self, rng: np.random.Generator) -> np.ndarray:
        """It is the ceiling of a continuous variable whose density is a step function."""
        is_bounded, floor = self.model.response.upper != math.inf, _INVERTED - 0.5

        def stretched(working: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            if not is_bounded:
                return np.ceil(np.exp(working)), working
            above, below = np.logaddexp(0.0, -working), np.logaddexp(0.0, working)
            return np.ceil(self.upper * np.exp(-above)), -above - below

        def target(working: np.ndarray) -> np.ndarray:
            count, log_slope = stretched(working)
            return np.where((count > floor) & (count < 2.0**53), self.log_density(count) + log_slope, -np.inf)

        mode, scale = self._locate()
        mode = np.maximum(mode, math.log(floor) - (np.log(self.upper - floor) if is_bounded else 0.0))
        with np.errstate(over="ignore"):
            return stretched(_metropolis(target, mode, scale, rng))[0]


def _metropolis(
    target: Callable[[np.ndarray], np.ndarray], mode: np.ndarray, scale: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Independence Metropolis, with Cauchy proposals at each row's mode and scale in a component chosen at random."""

    def ratio(draw: np.ndarray) -> np.ndarray:
        return target(draw) - np.log((scale / (scale**2 + (draw - mode) ** 2)).sum(axis=0))

    with np.errstate(all="ignore"):
        current, height = mode[0], np.nan_to_num(ratio(mode[0]), nan=-np.inf)
        for _ in range(_STEPS * len(mode)):
            jump = np.tan(np.pi * rng.random(current.size))
            proposal = (mode + scale * jump)[
                (0,) if len(mode) == 1 else (rng.integers(len(mode), size=jump.size), np.arange(jump.size))
            ]
            proposed = ratio(proposal)
            accepted = (proposed - height > -rng.standard_exponential(jump.size)) & (proposed < np.inf)
            current, height = np.where(accepted, proposal, current), np.where(accepted, proposed, height)
    return current
