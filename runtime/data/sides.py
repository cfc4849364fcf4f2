"""Say how each row is censored, and refuse limits that the responses contradict."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..compiled import CompiledModel
from ..errors import DataError
from ..remote import pooled
from ..wording import quoted
from .censoring import EXACT, INTERVAL, LEFT, RIGHT, Columns, limit
from .columns import Bound, no_limit

_FEW = 5  # rows, which may fall into a pattern by chance
_ROUNDING = 2e-7  # of a limit that was stored in single precision


def sides(
    model: CompiledModel, y: np.ndarray, columns: Columns, bound: Bound, index: pd.Index, response: str
) -> tuple[np.ndarray, np.ndarray]:
    """The recorded responses as kernels take them, and each row's side."""
    left, right, above, below = (limit(model, columns, part) for part in ("left", "right", "above", "below"))
    read = {part: source for part, name in model.limits.items() if isinstance(source := bound[name], str)}

    def refuse(rows: np.ndarray, part: str, words: str) -> None:
        if rows.any():
            row, name = int(np.argmax(rows)), model.limits[part]
            source = f"in {read[part]!r}" if part in read else f"which columns={{{name!r}: ...}} sets"
            raise DataError(
                f"{response!r} is {y[row]:.10g} in row {quoted(index[row])}, "
                f"{words} of {columns[name][row]:.10g}, {source}."
            )

    with np.errstate(over="ignore", invalid="ignore"):
        for end, outward in ((left, -1.0), (right, 1.0)):
            is_past = (outward * (y - end) > 0) & (np.abs(y - end) <= _ROUNDING * np.abs(end))
            y = np.where(np.isfinite(end) & (is_past | (y == np.float32(end).astype(float))), end, y)
    is_inside = (y > no_limit(model, "left")) & (y < no_limit(model, "right"))
    if "left" in model.limits and "right" in model.limits:
        refuse(np.asarray(left >= right), "left", "and its right limit is not above its left limit")
    refuse(is_inside & (y < left), "left", "below its limit")
    refuse(is_inside & (y > right), "right", "above its limit")
    side = np.where(y == left, LEFT, np.where((y == right) & ("event" not in read), RIGHT, EXACT))
    if "event" in model.limits:
        side = np.where(columns[model.limits["event"]] == 0, RIGHT, side)
    if "until" in read:
        until = columns[model.limits["until"]]
        refuse(until < y, "until", "above its interval's end")
        is_open = (y == np.maximum(above, model.response.lower)) & (until > y) & (until < model.response.upper)
        side = np.where(
            until == y, side, np.where(until == model.response.upper, RIGHT, np.where(side == RIGHT, RIGHT, INTERVAL))
        )
        y, side = np.where(is_open, until, y), np.where(is_open, LEFT, side)
    is_at = model.response.integer
    refuse(is_inside & ((y < above) | (is_at & (y == above))), "above", "not above its truncation")
    refuse(is_inside & ((y > below) | ((is_at | (side == RIGHT)) & (y == below))), "below", "not below its truncation")
    if "event" in read and "right" in read:
        _require_limits_of_events(y, side, np.asarray(right), read)
    for part, end, code in (("left", left, LEFT), ("right", right, RIGHT)):
        if part in model.limits and not (model.response.integer or read.keys() & {"event", "until"}):
            _require_no_heap(y, np.asarray(end), side == code, code, model.limits[part], response)
    return y, side


def _require_limits_of_events(y: np.ndarray, side: np.ndarray, right: np.ndarray, read: Mapping[str, str]) -> None:
    """A limit that is given only where it was reached would say that no event could have been censored."""
    is_event = side == EXACT
    counts = is_event.sum(), (is_event & (y < right) & (right < np.inf)).sum(), ((side == RIGHT) & (y == right)).sum()
    events, limited, reached = pooled(counts)
    if events >= _FEW and reached >= _FEW and not limited:
        raise DataError(
            f"Wherever {read['event']!r} is 1, {read['right']!r} is blank or the recorded time. It must be when "
            "the row would have been censored. If that is not known, leave the column out."
        )


def _require_no_heap(
    y: np.ndarray, end: np.ndarray, is_censored: np.ndarray, code: float, name: str, response: str
) -> None:
    """Responses heaped on their extreme, with none at the limit, were censored elsewhere: on another scale, perhaps."""
    censored, limited, rows = pooled((is_censored.sum(), np.isfinite(end).any() * 1, y.size))
    if censored or not limited:
        return
    outward = code * y
    extreme = pooled(outward.max(initial=-np.inf), max)
    next_most = pooled(outward.max(initial=-np.inf, where=outward < extreme), max)
    heap, beside = pooled(((outward == extreme).sum(), (outward == next_most).sum()))
    if heap >= max(_FEW, 0.02 * rows, 3 * beside):
        value = float(code * extreme)
        raise DataError(
            f"{response!r} is never at its limit {name!r}, but is {value:.10g}, its most extreme value, in "
            f"{heap:,} rows. If it is censored there, pass columns={{{name!r}: {value!r}}}. If it is not censored, "
            "make that limit infinite."
        )
