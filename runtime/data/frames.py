"""Columns of the user's table, in the few types that the rest of the library handles."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals
import numpy as np
import pandas as pd

from ..errors import DataError
from ..wording import quoted, suggestion


def _as_frame(data: Any) -> Any:
    if isinstance(data, pd.DataFrame):  # a panel is often indexed by its ids
        levels = [name for name in data.index.names if isinstance(name, str) and name not in data.columns]
        return data.assign(**{name: data.index.get_level_values(name) for name in levels}) if levels else data
    try:
        return (
            pd.DataFrame(data, copy=False) if isinstance(data, Mapping) else narwhals.from_native(data, eager_only=True)
        )
    except ValueError as error:
        raise DataError(f"The data do not form a table: {error}.") from error
    except TypeError as error:
        advice = " Collect it first." if hasattr(data, "collect") else ""
        message = f"data must be a data frame or a dict of columns, not {type(data).__name__}.{advice}"
        raise DataError(message) from error


def names(data: Any) -> list[str]:
    """The names that pick out one column each."""
    return [name for name, count in Counter(_as_frame(data).columns).items() if count == 1]


def select(data: Any, columns: Iterable[str]) -> pd.DataFrame:
    """The named columns of a pandas, Polars or Arrow table, or of a mapping, without copying where possible."""
    data = _as_frame(data)
    present, wanted = list(data.columns), list(dict.fromkeys(columns))
    for name in wanted:
        if name not in present:
            raise DataError(f"The data have no column {name!r}. {suggestion(name, present, 'columns')}")
        if present.count(name) > 1:
            raise DataError(f"The data have {present.count(name)} columns named {name!r}. Rename or drop all but one.")
    if isinstance(data, pd.DataFrame):
        return pd.DataFrame({name: _from_pandas(data[name]) for name in wanted}, data.index, copy=False)
    return pd.DataFrame({name: _from_narwhals(data[name]) for name in wanted}, pd.RangeIndex(len(data)), copy=False)


def _from_pandas(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if column.dtype.kind == "f" and not isinstance(column.dtype, np.dtype):  # these can hold NaN apart from missing
        return column.to_numpy(np.float64, na_value=np.nan)
    if isinstance(column.dtype, pd.ArrowDtype):
        return _from_narwhals(narwhals.from_native(column.array.__arrow_array__(), series_only=True))
    return column


def _from_narwhals(column: Any) -> Any:
    if column.dtype == narwhals.Enum:
        return pd.Categorical(_from_narwhals(column.cast(narwhals.String)), column.dtype.categories, ordered=True)
    if column.dtype == narwhals.Categorical and column.implementation.is_pyarrow():
        return column.to_native().to_pandas().array
    if column.dtype == narwhals.Categorical:  # Polars orders these by their text
        return pd.Categorical(_from_narwhals(column.cast(narwhals.String)))
    if column.dtype == narwhals.String:
        return column.to_arrow().cast("large_string").to_pandas().array
    if column.dtype.is_integer() and column.null_count():  # floats would merge large ids
        return pd.array(column.to_list())
    return column.to_numpy()


def among(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Some columns of a selected table. Indexing by a list of one takes a tenth of a small fit."""
    return frame[columns[0]].to_frame() if len(columns) == 1 else frame[list(columns)]


def incomplete(frame: pd.DataFrame, columns: Iterable[str]) -> dict[str, np.ndarray]:
    """For each of the columns that has missing values, which rows lack it."""
    masks = {name: np.asarray(frame[name].array.isna()) for name in columns}
    return {name: mask for name, mask in masks.items() if mask.any()}


def standardised(column: pd.Series) -> pd.Series:
    """A complete column as float64, as int64, or as a categorical with no unused level."""
    if column.dtype == object:
        column = column.infer_objects()
    if isinstance(column.dtype, pd.CategoricalDtype):
        used = np.bincount(column.cat.codes + np.int64(1), minlength=len(column.cat.categories) + 1)[1:] > 0
        return column if used.all() else column.cat.remove_unused_categories()
    if column.dtype.kind in "bi" or (column.dtype.kind == "u" and column.max() < 2**63):
        return column.astype(np.int64)
    if column.dtype.kind in "fu" or pd.api.types.infer_dtype(column) in ("decimal", "mixed-integer-float"):
        return column.astype(np.float64)
    if column.dtype.kind == "c":
        raise DataError(f"Column {column.name!r} holds complex numbers.")
    try:
        return column if column.dtype.kind in "mM" else column.astype("category")
    except TypeError as error:
        raise DataError(f"Column {column.name!r} holds neither numbers nor labels: {error}.") from error


def require_no_stray_text(column: pd.Series, coded: pd.Series | None = None) -> None:
    """Refuse a column of text that is mostly numbers, which would otherwise become a dummy for each number.

    ``coded`` is the same column as a categorical, if that is at hand. One that came as such is as the user meant it.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        return
    coded = column.astype("category") if coded is None else coded
    codes, text = coded.cat.codes.to_numpy(), pd.Series(coded.cat.categories).astype(str)
    if pd.to_numeric(text.str.replace(",", "."), errors="coerce").notna().mean() >= 0.5:
        row = int(np.argmax(pd.to_numeric(text, errors="coerce").isna().to_numpy()[codes]))
        example = f"row {quoted(column.index[row])} is {quoted(column.iloc[row])}"
        raise DataError(
            f"Column {column.name!r} holds numbers as text: {example}. "
            f"Convert it to numbers, or write C({column.name}) to treat each value as a category."
        )


def numbers(values: Any, index: pd.Index, name: str, role: str) -> np.ndarray:
    """Finite float64 values, or an error that names the first row without one."""
    column = values if isinstance(values, pd.Series) else pd.Series(values, index=index, copy=False)
    if column.dtype.kind not in "biuf":
        column = standardised(column)
    if column.dtype.kind not in "biuf":
        row = int(np.argmax(pd.to_numeric(column.astype(str), errors="coerce").isna().to_numpy()))
        raise DataError(
            f"The {role} {name!r} must be numeric, but row {quoted(index[row])} is {quoted(column.iloc[row])}. "
            "Convert it, coding a yes-or-no variable as 1 and 0."
        )
    array = column.to_numpy(np.float64)
    if column.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        row, others = int(np.argmin(finite)), int((~finite).sum()) - 1
        raise DataError(
            f"The {role} {name!r} is {array[row]} in row {quoted(index[row])}"
            + (f", and is not finite in {others:,} more" if others else "")
            + ". Remove those rows, or change the term."
        )
    return array
