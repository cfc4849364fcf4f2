"""Which rows belong to which stratum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..errors import DataError
from ..remote import gathered, mapped
from ..simd.jit import kernel, read_only
from ..wording import listed

MOST_ROWS = 2**31 - 1  # rows and strata are numbered in 32 bits


@dataclass(frozen=True)
class Strata:
    name: str  # empty in an ordinary model, where each row is a stratum with no effect
    labels: pd.Index  # in order of first appearance
    codes: np.ndarray  # each row's stratum
    starts: np.ndarray  # stratum i has rows order[starts[i]:starts[i + 1]]
    order: np.ndarray

    @property
    def anchor(self) -> np.ndarray:
        return self.codes

    @cached_property
    @mapped()
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def describe(self, which: np.ndarray) -> str:
        """Some strata, by number, in the user's labels."""
        labels = listed(gathered(self.labels[which]), 5)
        if not self.name:
            return f"{'row' if len(which) == 1 else 'rows'} {labels}"
        return f"{'stratum' if len(which) == 1 else 'strata'} {labels} of {self.name!r}"

    @mapped()
    def any(self, flags: np.ndarray) -> np.ndarray:
        """Which strata have a flagged row."""
        _any(self.codes, flags, found := np.zeros(len(self.labels), bool))
        return found

    def totals(self, values: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(np.broadcast_to(values, self.codes.size), np.float64)
        _add(self.codes, read_only(values), found := np.zeros(len(self.labels)))
        return found

    @mapped()
    def first(self, values: np.ndarray) -> np.ndarray:
        """The value in each stratum's first row."""
        return values[self.order[self.starts[:-1]]]


def identify(ids: pd.DataFrame) -> tuple[np.ndarray, pd.Index]:
    """A code for each row, and the label of each code. Several columns together make one id."""
    if len(ids) > MOST_ROWS:
        raise DataError(f"The data have {len(ids):,} rows, and the limit is {MOST_ROWS:,}.")
    column = ids.iloc[:, 0]
    if ids.shape[1] == 1 and column.dtype == np.int64:
        values = read_only(column.to_numpy())
        if (span := int(values.max()) - int(low := values.min())) < 4 * values.size:
            codes, (seen, firsts) = np.empty(values.size, np.uint32), np.zeros((2, span + 1), np.uint32)
            return codes, pd.Index(values[firsts[: _number(values, low, seen, codes, firsts)]], name=column.name)
    try:
        codes, labels = pd.factorize(column) if ids.shape[1] == 1 else pd.MultiIndex.from_frame(ids).factorize()
    except TypeError as error:
        raise DataError(f"{listed(ids.columns)} cannot identify groups of rows: {error}.") from error
    return codes.astype(np.uint32), labels.set_names(list(ids.columns))


def group(ids: pd.DataFrame, period: np.ndarray | None = None) -> Strata:
    """The strata, each with its rows in order of ``period`` if that is given, and otherwise as they are listed."""
    if not ids.shape[1]:
        rows = np.arange(len(ids), dtype=np.uint32)
        return Strata("", ids.index, rows, np.arange(len(ids) + 1), rows)
    codes, labels = identify(ids)
    starts, order = np.zeros(len(labels) + 1, np.int64), np.empty(codes.size, np.uint32)
    _sort(codes, starts, order)
    if period is not None and ((np.diff(period[order]) < 0) & (np.diff(codes[order]) == 0)).any():
        order = np.lexsort((period, codes)).astype(np.uint32)
    return Strata("^".join(map(str, ids.columns)), labels, codes, starts, order)


@kernel
def _number(values: np.ndarray, low: int, seen: np.ndarray, codes: np.ndarray, firsts: np.ndarray) -> int:
    """Code integers in a short range, five times as fast as hashing. Note each one's first row, and count them."""
    count = 0
    for row in range(values.size):
        if not seen[values[row] - low]:
            firsts[count] = row
            seen[values[row] - low] = count = count + 1
        codes[row] = seen[values[row] - low] - 1
    return count


@kernel
def _sort(codes: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    """A stable counting sort, unless the rows are in order already."""
    for row in range(codes.size):
        if row and codes[row] < codes[row - 1]:
            break
        order[row], starts[codes[row] + 1] = row, row + 1
    else:
        return
    for code in range(starts.size):
        starts[code] = 0
    for code in codes:
        starts[code] += 1
    for code in range(1, starts.size):
        starts[code] += starts[code - 1]
    for row in range(codes.size - 1, -1, -1):
        starts[codes[row]] -= 1
        order[starts[codes[row]]] = row


@kernel
def _any(codes: np.ndarray, flags: np.ndarray, found: np.ndarray) -> None:
    for row in range(codes.size):
        found[codes[row]] |= flags[row]


@kernel
def _add(codes: np.ndarray, values: np.ndarray, totals: np.ndarray) -> None:
    for row in range(codes.size):
        totals[codes[row]] += values[row]
