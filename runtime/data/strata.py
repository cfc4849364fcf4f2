"""Which rows belong to which stratum."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..errors import DataError
from ..simd.jit import kernel
from ..wording import listed


@dataclass(frozen=True)
class Strata:
    name: str
    labels: pd.Index  # in order of first appearance
    starts: np.ndarray  # stratum i has rows order[starts[i]:starts[i + 1]]
    order: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def describe(self, which: np.ndarray) -> str:
        """Some strata, by number, in the user's labels."""
        return f"{'stratum' if len(which) == 1 else 'strata'} {listed(self.labels[which], 5)} of {self.name!r}"

    def count(self, flags: np.ndarray) -> np.ndarray:
        """How many of each stratum's rows are flagged."""
        return _count(self.starts, self.order, np.ascontiguousarray(flags))

    def first(self, values: np.ndarray) -> np.ndarray:
        return values[self.order[self.starts[:-1]]]

    def spread(self, values: np.ndarray) -> np.ndarray:
        """A value for each row from a value for each stratum."""
        rows = np.empty(self.order.size, values.dtype)
        rows[self.order] = np.repeat(values, self.sizes)
        return rows


def identify(ids: pd.DataFrame) -> tuple[np.ndarray, pd.Index]:
    """A code for each row, and the label of each code. Several columns together make one id."""
    try:
        codes, labels = pd.factorize(ids.iloc[:, 0]) if ids.shape[1] == 1 else pd.MultiIndex.from_frame(ids).factorize()
    except TypeError as error:
        raise DataError(f"{listed(ids.columns)} cannot identify groups of rows: {error}.") from error
    return codes, labels.set_names(list(ids.columns))


def group(ids: pd.DataFrame) -> Strata:
    codes, labels = identify(ids)
    starts, order = np.zeros(len(labels) + 1, np.int64), np.empty(codes.size, np.int64)
    _sort(codes, starts, order)
    return Strata("^".join(map(str, ids.columns)), labels, starts, order)


@kernel
def _sort(codes: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    """A stable counting sort."""
    for code in codes:
        starts[code] += 1
    for code in range(1, starts.size):
        starts[code] += starts[code - 1]
    for row in range(codes.size - 1, -1, -1):
        starts[codes[row]] -= 1
        order[starts[codes[row]]] = row


@kernel
def _count(starts: np.ndarray, order: np.ndarray, flags: np.ndarray) -> np.ndarray:
    counts = np.empty(starts.size - 1, np.int64)
    for stratum in range(counts.size):
        count = 0
        for position in range(starts[stratum], starts[stratum + 1]):
            count += flags[order[position]]
        counts[stratum] = count
    return counts
