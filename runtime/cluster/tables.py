"""The user's table, cut into pieces on the workers so that each stratum's rows are in one."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..data import frames
from ..data.hidden_lags import columns_at
from ..errors import DataError
from .shuffling import regrouped
from .workers import Workers

PLACE = "(place)"  # the column with each row's position in the whole table

# Enough for a full probe for hidden lags, and for a task to be worth sending; few enough for a worker to hold several.
PIECE_ROWS = (6_000, 1_000_000)


class Table(ABC):
    def __init__(self, workers: Workers, data: Any) -> None:
        self.workers, self.data = workers, data

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def pieces(self, columns: list[str], keys: list[str], is_one_series: bool) -> list[Any]:
        """A future for each. Its rows are in their first order, and rows with the same ``keys`` are in the same one."""

    @abstractmethod
    def at(self, places: np.ndarray) -> dict[str, pd.Series]:
        """As ``columns_at``."""

    def _count(self, rows: int) -> int:
        """A whole number of pieces for each thread, unless the rows are few."""
        threads, (fewest, most) = self.workers.threads, PIECE_ROWS
        return max(min(-(-rows // (most * threads)) * threads, rows // fewest), 1)


def table_of(workers: Workers, data: Any) -> Table:
    import dask.dataframe as dd

    if isinstance(data, str | os.PathLike):
        path = os.fspath(data)
        try:
            with workers.working():  # Arrow's types keep a large id exact beside a missing one
                data = dd.read_parquet(path, index=False, dtype_backend="pyarrow", blocksize="64 MiB")
        except FileNotFoundError as error:
            raise DataError(f"Cannot read {path!r}: there is no such file or folder.") from error
        except (ImportError, OSError, ValueError) as error:
            raise DataError(f"Cannot read {path!r} as Parquet: {_cause(error)}") from error
    return (_Partitioned if isinstance(data, dd.DataFrame) else _InMemory)(workers, data)


def _cause(error: BaseException) -> str:
    """Dask wraps some errors in an account of its own workings."""
    return str(error.__cause__ or error).strip().partition("\n")[0]


class _InMemory(Table):
    @property
    def names(self) -> list[str]:
        return frames.names(self.data)

    def pieces(self, columns: list[str], keys: list[str], is_one_series: bool) -> list[Any]:
        frame = frames.select(self.data, columns)
        places, count = np.arange(len(frame)), 1 if is_one_series else self._count(len(frame))
        try:
            homes = pd.util.hash_pandas_object(frame[keys], index=False).to_numpy() if keys else places
        except TypeError:  # the sample says what is wrong with such ids
            homes = np.zeros_like(places)
        groups = [piece for _, piece in frame.assign(**{PLACE: places}).groupby(homes % count)]
        return self.workers.place(groups or [frame.assign(**{PLACE: places})])

    def at(self, places: np.ndarray) -> dict[str, pd.Series]:
        return dict(columns_at(self.data, places))


class _Partitioned(Table):
    """A Dask frame. Its rows are labelled by their positions, since its index often starts again in each partition."""

    starts: np.ndarray  # of the partitions

    @cached_property
    def names(self) -> list[str]:
        return frames.names(self.data._meta)

    def pieces(self, columns: list[str], keys: list[str], is_one_series: bool) -> list[Any]:
        from dask import delayed

        parts = [delayed(_selected)(part, columns, keys) for part in self._partitions(columns)]
        lengths, blanks = zip(*self._computed([delayed(_outline)(part) for part in parts]), strict=True)
        self.starts, blank = np.cumsum([0, *lengths]), _common(blanks)
        types = delayed(blank.dtypes, traverse=False)
        parts = [delayed(_placed)(part, types, start) for part, start in zip(parts, self.starts, strict=False)]
        if not (keys or is_one_series):
            with self.workers.working():
                return self.workers.client.compute(parts)
        count = 1 if is_one_series else self._count(int(self.starts[-1]))
        pieces = regrouped(self.workers, parts, _placed(blank, blank.dtypes, 0), keys or [PLACE], count)
        return self.workers.submit(_in_order, pieces)

    def at(self, places: np.ndarray) -> dict[str, pd.Series]:
        from dask import delayed

        homes, parts = np.searchsorted(self.starts, places, "right") - 1, self._partitions(self.names)
        calls = [delayed(_rows)(parts[home], places[homes == home], self.starts[home]) for home in np.unique(homes)]
        return dict(pd.concat(self._computed(calls)).loc[places].items())

    def _partitions(self, columns: list[str]) -> list[Any]:
        """Unoptimised, Dask keeps the same partitions whichever columns are read."""
        with self.workers.working():
            chosen = self.data[[name for name in columns if name in self.data.columns]]
            return list(chosen.simplify().to_delayed(optimize_graph=False))

    def _computed(self, calls: list[Any]) -> list[Any]:
        with self.workers.working():
            try:
                return self.workers.gather(self.workers.client.compute(calls))
            except (OSError, ValueError, KeyError) as error:
                raise DataError(f"The workers cannot read the data: {_cause(error)}") from error


def _selected(part: pd.DataFrame, columns: list[str], keys: list[str]) -> pd.DataFrame:
    """Ids lose their categories, which would be as many as the strata."""
    frame = frames.select(part, columns)
    coded = [name for name in keys if frame[name].dtype == "category"]
    return frame.assign(**{name: frame[name].astype(object).infer_objects() for name in coded})


def _outline(frame: pd.DataFrame) -> tuple[int, pd.DataFrame]:
    return len(frame), frame.iloc[:0].copy()


def _common(blanks: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The types that the partitions would have as one table."""
    from dask.dataframe.dispatch import concat

    return concat([blank.reset_index(drop=True) for blank in blanks], ignore_order=False)


def _placed(frame: pd.DataFrame, types: pd.Series, start: int) -> pd.DataFrame:
    places = np.arange(start, start + len(frame))
    frame = frame.astype(dict(types)).set_axis(places).assign(**{PLACE: places})
    # A cast leaves the categories as they are if they differ only in order.
    coded = {name: kind.categories for name, kind in types.items() if kind == "category"}
    return frame.assign(**{name: frame[name].cat.set_categories(levels) for name, levels in coded.items()})


def _in_order(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sort_values(PLACE, kind="stable")


def _rows(part: pd.DataFrame, places: np.ndarray, start: int) -> pd.DataFrame:
    return pd.DataFrame({name: column.array for name, column in columns_at(part, places - start)}, places)
