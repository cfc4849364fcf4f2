"""Recognise a column that is an earlier response, or a function of one, though the formula does not say so."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from . import frames
from .strata import Strata
from .timeline import Timeline

_PROBE_ROWS = 3_000  # enough to recognise a lag, and few enough to try every column as the time
_MOST_TIMES_TRIED = 60

OtherColumns = Callable[[np.ndarray], Iterable[tuple[str, pd.Series]]]  # ``columns_at`` for one table


def columns_at(data: Any, positions: np.ndarray) -> Iterator[tuple[str, pd.Series]]:
    """Some rows of each column that could be a time."""
    for name in frames.names(data)[:_MOST_TIMES_TRIED]:
        if (column := frames.select(data, [name])[name]).dtype.kind in "iufM":
            yield name, column.iloc[positions]


@dataclass(frozen=True)
class Ordering:
    """What is known of the order of the rows. The user's whole table may have a time column that was not named."""

    strata: Strata
    period: np.ndarray | None
    columns: OtherColumns
    kept: np.ndarray | None  # the positions of the sample's rows in that table, if it has others

    def previous(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The row before each one, by time if there is one and otherwise as listed. ``rows`` selects whole strata."""
        codes = self.strata.codes if rows is None else self.strata.codes[rows]
        if self.period is not None:
            return Timeline.of(codes, self.period if rows is None else self.period[rows]).earlier(1)
        return _before(codes, self.strata.order if rows is None else np.arange(rows.size))


def hidden_lags(ordering: Ordering, y: np.ndarray, candidates: dict[str, Any]) -> dict[str, str]:
    """For each candidate that follows an earlier response, what it was found to be."""
    rows = ordering.strata.order[:_PROBE_ROWS].astype(np.int64)
    y, once = y[rows], ordering.previous(rows)
    twice, found = np.where(once < 0, -1, once[once]), {}
    columns = np.array([values[rows] for values in candidates.values()], np.float64).reshape(-1, rows.size)
    tests = _follow(columns, y, once, fewest=8), _follow(columns, y, twice, fewest=30)
    for name, x, follows_once, follows_twice in zip(candidates, columns, *tests, strict=True):
        if follows_once:
            found[name] = "follows the previous row's response"
        elif follows_twice:
            found[name] = "follows the response two rows before"
        elif ordering.period is None and (time := _order_that_links(ordering, rows, x, y)):
            found[name] = f"is the previous response when rows are put in order of {time!r}"
    return found


def _before(codes: np.ndarray, order: np.ndarray) -> np.ndarray:
    previous = np.full(codes.size, -1)
    same = codes[order[1:]] == codes[order[:-1]]
    previous[order[1:][same]] = order[:-1][same]
    return previous


def _follow(columns: np.ndarray, y: np.ndarray, previous: np.ndarray, fewest: int) -> list[bool]:
    """Whether each is a monotone function of the previous y, in far more rows than it is of the present y."""
    linked = np.flatnonzero(previous >= 0)
    if linked.size < fewest:
        return [False] * len(columns)
    earlier, present, columns = y[previous[linked]], y[linked], columns.take(linked, axis=1)
    squashed = np.vstack([columns, earlier])
    squashed -= squashed.mean(axis=1, keepdims=True)
    spread = np.abs(squashed).mean(axis=1, keepdims=True)
    squashed = np.tanh(squashed / np.where(spread == 0, 1.0, spread))
    squashed -= squashed.mean(axis=1, keepdims=True)
    associations, sizes = squashed[:-1] @ squashed[-1], np.sqrt(np.einsum("ij,ij->i", squashed, squashed))
    return [
        abs(association) > 0.4 * size * sizes[-1] and _rises_with(np.sign(association) * x, earlier, present, fewest)
        for x, association, size in zip(columns, associations, sizes[:-1], strict=True)
    ]


def _rises_with(x: np.ndarray, earlier: np.ndarray, present: np.ndarray, fewest: int) -> bool:
    misses, (other, varied) = _breaks(x, earlier), (_breaks(x, present), _breaks(x, np.zeros(x.size)))
    chances = min(other, varied, _breaks(earlier, np.zeros(x.size)))
    return (misses == 0 and chances >= fewest) or (chances >= 30 and misses <= 0.2 * chances)  # gaps cause a few


def _breaks(x: np.ndarray, y: np.ndarray) -> int:
    """How many rows keep x from being an increasing function of y."""
    pairs, counts = np.unique(y + 1j * x, return_counts=True)
    ranked = np.lexsort((-counts, pairs.real))
    commonest = ranked[np.r_[True, np.diff(pairs.real[ranked]) > 0]]  # the commonest x for each y
    falls = np.diff(pairs.imag[commonest]) <= 0
    return int(
        x.size - counts[commonest].sum() + np.minimum(counts[commonest][1:], counts[commonest][:-1])[falls].sum()
    )


def _order_that_links(ordering: Ordering, rows: np.ndarray, x: np.ndarray, y: np.ndarray) -> str | None:
    codes = ordering.strata.codes[rows]
    if (np.abs(np.bincount(codes, x - y)) > np.ptp(y)).mean() > 0.1 or np.isin(x[:100], y).mean() < 0.4:
        return None  # a lag takes the response's values, and its total differs from theirs by one of them
    for name, column in ordering.columns(rows if ordering.kept is None else ordering.kept[rows]):
        rank = pd.factorize(column, sort=True)[0]
        if _follow(x[None], y, _before(codes, np.lexsort((rank, codes))), fewest=30)[0]:
            return str(name)
    return None
