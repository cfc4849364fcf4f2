"""Draw responses from any declared density, given only its compiled logarithm."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..compiled import CompiledModel
from ..simd.lanes import LANES
from ..simd.tables import allocate

_STEPS = 40  # each forgets the start with probability over a third, which leaves 1e-7 of it


class Law:
    """The distribution of each of some rows, given its declared columns and its channels."""

    def __init__(
        self, model: CompiledModel, columns: dict[str, np.ndarray], channels: Sequence[np.ndarray | float]
    ) -> None:
        self.model, self.upper = model, model.response.ends(columns)["upper"]
        arguments = [*columns.values(), *channels]
        self.size, self.spare = np.size(channels[0]), len(arguments)
        self.table = allocate(-(-self.size // LANES), self.spare + 2)
        for column, values in enumerate(arguments):
            self._put(column, values)

    def _put(self, column: int, values: np.ndarray | float) -> None:
        self.table[:, column] = np.resize(values, (len(self.table), LANES)) if np.ndim(values) else values

    def _get(self, column: int) -> np.ndarray:
        return self.table[:, column].ravel()[: self.size].copy()

    def log_density(self, draw: np.ndarray | float) -> np.ndarray:
        """Of a count, or of a continuous response on its working scale."""
        self._put(self.spare, draw)
        self.model.weigh_response(self.table)
        return self._get(self.spare + 1)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        support = self.model.response
        if not support.integer:
            return support.declared(self._metropolis(self.log_density, rng))
        is_positive = (rng.random(self.size) >= np.exp(self.log_density(0.0))) & (np.asarray(self.upper) > 0)
        if np.max(self.upper) <= 1:
            return is_positive.astype(np.float64)

        # A positive count is the ceiling of a continuous variable whose density is a step function.
        def stretched(working: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            if support.upper == math.inf:
                return np.maximum(np.ceil(np.exp(working)), 1.0), working
            above, below = np.logaddexp(0.0, -working), np.logaddexp(0.0, working)
            return np.maximum(np.ceil(self.upper * np.exp(-above)), 1.0), -above - below

        def target(working: np.ndarray) -> np.ndarray:
            count, log_slope = stretched(working)
            return np.where(count < 2.0**53, self.log_density(count) + log_slope, -np.inf)

        with np.errstate(over="ignore"):
            return np.where(is_positive, stretched(self._metropolis(target, rng))[0], 0.0)

    def _metropolis(self, target: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """Independence Metropolis, with Cauchy proposals at each row's mode and scale."""
        self.model.locate_response(self.table)
        mode, scale = np.nan_to_num(self._get(self.spare)), np.nan_to_num(self._get(self.spare + 1), nan=1.0)
        with np.errstate(all="ignore"):
            current, height = mode, np.nan_to_num(target(mode), nan=-np.inf)
            for _ in range(_STEPS):
                jump = rng.standard_cauchy(self.size)
                proposal = mode + scale * jump
                proposed = target(proposal) + np.log1p(jump**2)
                accepted = proposed - height > -rng.standard_exponential(self.size)
                current, height = np.where(accepted, proposal, current), np.where(accepted, proposed, height)
        return current
