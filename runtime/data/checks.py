"""Find the rows that have every column needed, and any value that a model cannot take."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..compiled import CompiledModel
from ..errors import DataError
from ..remote import pooled
from ..support import Support
from ..wording import counted, quoted
from . import frames


@dataclass(frozen=True)
class Omission:
    """Rows left out of a fit for one reason."""

    reason: str
    rows: pd.Index  # their labels in the data
    strata: pd.Index | None = None  # the labels of the strata, where whole ones were set aside

    def __str__(self) -> str:
        rows = counted(len(self.rows), "row")
        subject = rows if self.strata is None else f"{counted(len(self.strata), 'stratum', 'strata')} ({rows})"
        return f"{subject} {self.reason}"


class NoRows(DataError):
    """None is usable. On a cluster, that may be so of one piece of the data alone."""

    def __init__(self, message: str, columns: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.columns = list(columns)  # that were read


def complete_rows(
    frame: pd.DataFrame, needed: list[str]
) -> tuple[pd.DataFrame, np.ndarray | None, tuple[Omission, ...]]:
    """The rows that have every needed column, their positions if they are not all, and the record of the others."""
    gaps = frames.incomplete(frame, needed)
    lacking = np.logical_or.reduce([*gaps.values()]) if gaps else np.zeros(len(frame), bool)
    rows, counts = pooled((len(frame), Counter({name: mask.sum() for name, mask in gaps.items()})))
    if not (names := [name for name in dict.fromkeys(needed) if counts[name]]):
        return frame, None, ()
    if lacking.all():
        where = ", ".join(f"{name!r} in {counts[name]:,}" for name in names)
        raise NoRows(f"No row is complete. Of {rows:,} rows, values are missing for {where}.")
    omission = Omission(f"with a missing value in {', '.join(map(str, names))}", frame.index[lacking])
    return frame[~lacking], np.flatnonzero(~lacking), (omission,)


def require_within(
    support: Support,
    values: np.ndarray,
    subject: str,
    model: CompiledModel,
    index: pd.Index,
    columns: Mapping[str, np.ndarray],
    labels: Mapping[str, Any],
) -> None:
    if not (inside := support.contains(values, columns)).all():
        row, others = int(np.argmin(inside)), int((~inside).sum()) - 1
        raise DataError(
            f"{subject} must be {support.describe(labels)} for the {model.name} model, but row {quoted(index[row])} "
            f"is {values[row]:.10g}" + (f", and {others:,} more are outside too." if others else ".")
        )
