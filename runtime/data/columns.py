"""The columns that a model declares: where each is in the data, and its values."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..compiled import CompiledModel
from ..errors import DataError, OptionError
from ..wording import listed
from .checks import require_within
from .frames import numbers

Bound = Mapping[str, str | float]  # for each declared name, a column of the data or one value for every row


def bind_columns(model: CompiledModel, given: Mapping[str, Any]) -> dict[str, Any]:
    """The source of each declared column, which is by default the column of the same name."""
    if not isinstance(given, Mapping):
        raise OptionError(f"columns must map declared names to column names, as in {{'trials': 'n'}}, not {given!r}.")
    if unknown := [name for name in given if name not in model.columns]:
        declared = listed(model.columns) or "none"
        raise OptionError(f"The {model.name} model declares no column {listed(unknown)}; it declares {declared}.")
    return {name: given.get(name, name) for name in model.columns}


def bind(model: CompiledModel, given: Bound, present: Collection[str]) -> dict[str, str | float]:
    """The same, where a column may also be one number or have a default."""
    bound = bind_columns(model, given)
    for name, source in bound.items():
        if name not in given and name not in present and name in model.defaults:
            bound[name] = model.defaults[name]
            if near := [label for label in present if str(label).casefold() == name.casefold()]:
                raise DataError(
                    f"The data have a column {near[0]!r}, and the {model.name} model looks for {name!r}. To use it, "
                    f"pass columns={{{name!r}: {near[0]!r}}}. To do without, give the number {bound[name]:g} there."
                )
        elif isinstance(source, Real) and not np.isnan(float(source)):
            bound[name] = float(source)
        elif not isinstance(source, str):
            raise OptionError(f"In columns, {name!r} must be the name of a column or a number, not {source!r:.60}.")
    return bound


def labels(bound: Bound, model: CompiledModel | None = None) -> list[str]:
    """The columns of the data that are read. With a ``model``, only those that a row cannot do without."""
    blank = () if model is None else _blanks(model)
    return [source for name, source in bound.items() if isinstance(source, str) and name not in blank]


def no_limit(model: CompiledModel, part: str) -> float:
    """The value at which a part of the censoring or truncation applies to no row."""
    support = model.response
    return support.lower - support.integer if part in ("left", "above") else float(support.upper)


def _blanks(model: CompiledModel) -> dict[str, float]:
    """What a blank means in each limit: that there is none."""
    return {name: no_limit(model, part) for part, name in model.limits.items() if part != "event"}


def column_values(model: CompiledModel, bound: Bound, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    found, blanks = {}, _blanks(model)
    named = {name: source if isinstance(source, str) else name for name, source in bound.items()}
    for name, source in bound.items():
        if not isinstance(source, str):
            found[name] = np.full(len(frame), source)
        elif name in blanks:
            found[name] = _limit(frame[source], source, blanks[name])
        else:
            found[name] = numbers(frame[source], frame.index, source, "column")
    for name, values in found.items():
        if name in blanks:  # one that is past the support applies to no row
            found[name] = np.clip(values, no_limit(model, "left"), no_limit(model, "right"))
            if model.response.integer and (values != np.floor(values)).any():
                raise DataError(f"The limit {named[name]!r} of a count must be a whole number.")
        elif bound[name] != model.defaults.get(name):
            require_within(model.columns[name], values, f"Column {named[name]!r}", model, frame.index, found, named)
    return found


def _limit(column: pd.Series, label: str, blank: float) -> np.ndarray:
    values = np.where(column.isna(), blank, np.nan)
    if column.dtype.kind == "f":
        values = np.where(np.isinf(floats := column.to_numpy()), floats, values)
    if (finite := np.isnan(values)).any():
        values[finite] = numbers(column[finite], column.index[finite], label, "limit")
    return values
