"""Time within strata, and the lagged columns that follow from it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..errors import DataError
from ..remote import in_a_piece, pooled
from ..wording import quoted
from .frames import among, standardised
from .strata import identify


def periods(time: pd.Series) -> np.ndarray:
    """Times as whole numbers from zero, in the longest step that divides every gap between them."""
    if isinstance(time.dtype, pd.CategoricalDtype) and time.cat.ordered and time.cat.categories.dtype.kind == "O":
        time = time.cat.codes
    codes, distinct = pd.factorize(time, sort=time.dtype.kind != "O")
    if distinct.dtype.kind == "O" and pd.api.types.infer_dtype(np.asarray(distinct)) == "string":
        with suppress(ValueError):  # any other spelling of a date is ambiguous
            distinct = pd.to_datetime(np.asarray(distinct), format="ISO8601")
    values = standardised(pd.Series(np.asarray(distinct) if isinstance(distinct, pd.CategoricalIndex) else distinct))
    if isinstance(distinct, pd.PeriodIndex):
        ticks = distinct.asi8
    elif values.dtype.kind == "M" or pd.api.types.infer_dtype(distinct) == "date":
        dates = pd.DatetimeIndex(pd.to_datetime(np.asarray(distinct))).tz_localize(None)
        months = (dates.year * 12 + dates.month).to_numpy(np.int64)
        ticks = months if len(set(months)) == len(dates) and _are_monthly(dates) else dates.asi8
    elif values.dtype.kind == "i":
        ticks = values.to_numpy()
    elif values.dtype.kind == "f" and np.isfinite(values).all():
        ticks = _ticks(values.to_numpy(), str(time.name))
    else:
        raise DataError(
            f"The time column {time.name!r} must hold numbers, or dates such as 2020-01-31, not {quoted(distinct[0])}."
        )
    ticks = ticks - ticks.min()
    return (ticks // max(np.gcd.reduce(ticks), 1))[codes]


def distinct_times(time: pd.Series) -> pd.Series:
    return pooled(time.drop_duplicates().dropna(), lambda found: pd.concat(found).drop_duplicates())


def _periods_by(calendar: pd.Series, time: pd.Series) -> np.ndarray:
    old, new = np.split(periods(pd.concat([calendar, time])), [len(calendar)])
    if not np.array_equal(old - old.min(), periods(calendar)):
        raise DataError(f"The new times in {time.name!r} fall between the periods of the fit, so have no lag.")
    return new


def _are_monthly(dates: pd.DatetimeIndex) -> bool:
    return bool(dates.day.max() - dates.day.min() <= 3 and len(dates) > 2) or bool(dates.day.nunique() == 1)


def _ticks(times: np.ndarray, name: str) -> np.ndarray:
    if (times == np.round(times)).all():
        return times.astype(np.int64)
    steps = (times - times.min()) / np.diff(np.sort(times)).min(initial=np.inf)
    if np.abs(steps - np.round(steps)).max() > 0.1:
        raise DataError(f"The times in {name!r} are not whole steps apart, so a lag is undefined. Number the periods.")
    return np.round(steps).astype(np.int64)


@dataclass(frozen=True)
class Timeline:
    """The rows in order of stratum and then time."""

    order: np.ndarray
    codes: np.ndarray  # in that order
    periods: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, period: np.ndarray) -> "Timeline":
        rises = np.diff(codes.astype(np.int64))
        is_sorted = bool(((rises > 0) | ((rises == 0) & (np.diff(period) > 0))).all())
        order = np.arange(codes.size) if is_sorted else np.lexsort((period, codes))
        return cls(order, codes[order], period[order])

    def earlier(self, steps: int) -> np.ndarray:
        """For each row, the row of its stratum that many periods before it, or -1."""
        found = np.full(self.order.size, -1)
        for back in range(1, min(steps, self.order.size - 1) + 1):
            matches = (self.codes[back:] == self.codes[:-back]) & (self.periods[back:] - self.periods[:-back] == steps)
            found[self.order[back:][matches]] = self.order[:-back][matches]
        return found

    @property
    def repeats(self) -> np.ndarray:
        """The rows whose stratum and time an earlier row has too."""
        return self.order[1:][(np.diff(self.codes) == 0) & (np.diff(self.periods) == 0)]


def with_lags(
    frame: pd.DataFrame,
    ids: tuple[str, ...],
    time: str,
    lags: Mapping[str, tuple[str, int]],
    calendar: pd.Series | None = None,
) -> tuple[pd.DataFrame, np.ndarray]:
    """The table with its lagged columns, and each row's period. Lags are built before any row is dropped.

    A ``calendar`` holds the times of a fit, and so fixes the length of a period for new rows.
    """
    placed = np.flatnonzero(~np.logical_or.reduce([frame[name].array.isna() for name in (*ids, time)]))
    known = frame if placed.size == len(frame) else frame.iloc[placed]
    period, columns = np.zeros(len(frame), np.int64), {}
    if calendar is None and in_a_piece():  # its own times may be further apart than those of the whole table
        calendar = distinct_times(known[time])
    if not placed.size:
        return frame.assign(**dict.fromkeys(lags, np.nan)), period
    codes, labels = identify(among(known, ids)) if ids else (np.zeros(len(known), np.uint32), pd.Index([0]))
    period[placed] = periods(known[time]) if calendar is None else _periods_by(calendar, known[time])
    timeline = Timeline.of(codes, period[placed])
    if timeline.repeats.size:
        row = timeline.repeats[0]
        owner = f"Stratum {quoted(labels[codes[row]])} of {'^'.join(ids)!r}" if ids else "The one series"
        raise DataError(
            f"{owner} has more than one row with {time} = "
            f"{quoted(known[time].iloc[row])}. Each time may appear once in a stratum."
        )
    for name, (source, steps) in lags.items():
        earlier, origin = timeline.earlier(steps), np.full(len(frame), -1)
        origin[placed] = np.where(earlier < 0, -1, placed[earlier])
        column = frame[source].astype(np.int64) if frame[source].dtype == bool else frame[source]
        columns[name] = pd.Series(column.array.take(origin, allow_fill=True), frame.index, copy=False)
    return frame.assign(**columns), period
