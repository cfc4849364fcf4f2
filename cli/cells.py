"""Decide what the cells of a data file mean: numbers, labels or missing values."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..runtime.errors import DataError

_MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", ".")
_SHEET_ERRORS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
_OTHER_MARK = {".": ",", ",": "."}
# What a person would call a number, such as $1,200, (3.5), 12% or 1.5 kg. A column of these is not one of categories.
_NUMBER_LIKE = (
    r"^[-+\x{2212}(<>'\p{Sc}\pZ]*([\d.,'\x{2019}\pZ]*\d[-.,%)\p{Sc}\pZ]*|\d*[.,]\d+\D*|\d[\d.,]*[eE][-+]?\d+)$"
)
_TOTAL = r"(?i)\b(?:sub)?totals?\b|^sum:?$"


@dataclass(frozen=True)
class Cells:
    """The columns of a file as it stores them."""

    columns: dict[str, pa.ChunkedArray]
    lines: pd.Index
    unit: str  # what the format calls a line
    point_may_group: bool = False  # whether 1.234 could be a thousand and more

    def first(self, name: str, flags: pa.ChunkedArray) -> str:
        """The start of a message about a column's first flagged cell."""
        at = pc.index(flags, True).as_py()
        return f"Column {name!r} has {self.columns[name][at].as_py()!r:.60} on {self.unit} {self.lines[at]}"


def interpret(
    cells: Cells,
    needed: Sequence[str],
    ids: Sequence[str],
    *,
    decimal: str | None,
    missing: Sequence[str],
    text: Sequence[str],
) -> pd.DataFrame:
    cells = _tidied(cells, missing)
    values = {
        name: _without(cells.columns[name], _MISSING)
        for name in needed
        if cells.columns[name].type == pa.string() and name not in text
    }
    mark = decimal or _decimal_mark(cells, values)
    columns = {}
    for name, column in cells.columns.items():
        numbers = _numbers(cells, name, values[name], mark, grouped=bool(decimal)) if name in values else None
        if numbers is not None:
            columns[name] = numbers.to_pandas()
            if name in ids and columns[name].nunique() < pc.count_distinct(values[name]).as_py():
                raise DataError(
                    f"Column {name!r} is both an id and a number, and some of its ids are equal as numbers."
                )
            continue
        if column.type == pa.string():
            column = _labels(cells, name, keep_all="" in missing)
        columns[name] = (column if name in needed else column.dictionary_encode()).to_pandas()
    frame = pd.DataFrame(columns, copy=False).set_axis(cells.lines)
    _require_no_totals(frame, ids, cells.unit)
    return frame


def _any(flags: pa.ChunkedArray) -> bool:
    return bool(pc.any(flags).as_py())


def _without(column: pa.ChunkedArray, words: Sequence[str]) -> pa.ChunkedArray:
    flags = pc.is_in(column, pa.array(words))
    return pc.if_else(flags, None, column) if _any(flags) else column


def _tidied(cells: Cells, missing: Sequence[str]) -> Cells:
    """Without the spaces around cells or the blank rows, and with null for what is missing in any kind of column."""
    columns = {
        name: _without(pc.utf8_trim_whitespace(column), ["", *missing]) if column.type == pa.string() else column
        for name, column in cells.columns.items()
    }
    filled = reduce(pc.or_, map(pc.is_valid, columns.values()))
    if not _any(filled):
        raise DataError("The file has a header but no rows of data.")
    if pc.all(filled).as_py():
        return replace(cells, columns=columns)
    kept = {name: column.filter(filled) for name, column in columns.items()}
    return replace(cells, columns=kept, lines=cells.lines[filled.to_numpy()])


def _is_number(column: pa.ChunkedArray, mark: str, *, grouped: bool) -> pa.ChunkedArray:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}'\pZ]\d{{3}})+)" if grouped else r"\d+"
    pattern = rf"(?i)^[-+\x{{2212}}]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"
    return pc.match_substring_regex(column, pattern)


def _decimal_mark(cells: Cells, values: dict[str, pa.ChunkedArray]) -> str:
    """The mark of the numbers that can be read only one way. 1,5 is such a number, and 1,500 is not."""
    for length in (1000, None):
        votes, doubts = dict.fromkeys(_OTHER_MARK, 0), []
        for name, whole in values.items():
            column = whole[:length]
            for mark, other in _OTHER_MARK.items():
                if _any(marked := pc.match_substring(column, mark)):
                    readable = pc.and_(marked, _is_number(column, mark, grouped=True))
                    either = pc.and_(readable, _is_number(column, other, grouped=True))
                    votes[mark] += pc.sum(pc.and_not(readable, either)).as_py()
                    if _any(either) and (mark == "," or cells.point_may_group):
                        doubts.append(cells.first(name, either))
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
    if doubts:
        raise DataError(f"{doubts[0]}, which could hold decimals or thousands. Give --decimal '.' or --decimal ','.")
    return "."


def _numbers(cells: Cells, name: str, column: pa.ChunkedArray, mark: str, *, grouped: bool) -> pa.ChunkedArray | None:
    """A column of text as numbers, or None if it holds categories. Thousands separators are read if ``grouped``."""
    if mark == "." or not _any(pc.match_substring(column, ".")):
        with suppress(pa.ArrowInvalid):
            return _cast(column if mark == "." else pc.replace_substring(column, ",", "."))
    stray = pc.invert(_is_number(column, mark, grouped=grouped))
    if not _any(stray):
        digits = pc.replace_substring_regex(column, rf"[{_OTHER_MARK[mark]}'\pZ]", "")
        return _cast(pc.replace_substring(pc.replace_substring(digits, ",", "."), "\N{MINUS SIGN}", "-"))
    truth = pc.index_in(pc.utf8_lower(column), pa.array(["false", "true"]))
    if truth.null_count == column.null_count:
        return truth
    if all(pc.mean(pc.match_substring_regex(part, _NUMBER_LIKE)).as_py() < 0.5 for part in (column, column.unique())):
        return None
    if re.fullmatch(r"[-+]?\d+([.,'\s]\d+)+", column.filter(stray)[0].as_py()):
        advice = "Correct it, or name the decimal mark with --decimal, which also allows thousands separators."
    else:
        advice = "Correct it, or give it to --missing if it means a missing value."
    raise DataError(
        f"{cells.first(name, stray)}, which is not a plain number with the decimal mark {mark!r}. {advice} "
        f"If the column holds categories, give --text {name} and write C({name})."
    )


def _cast(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers stay whole, so that a level of C(year) is 2020 and not 2020.0."""
    numbers = column.cast(pa.float64())
    with suppress(pa.ArrowInvalid):
        numbers[:100].cast(pa.int64())  # fail early
        return numbers.cast(pa.int64())
    return numbers


def _labels(cells: Cells, name: str, *, keep_all: bool) -> pa.ChunkedArray:
    """A column of ids or categories, in which labels that look the same are the same."""
    column = cells.columns[name]
    if not keep_all and _any(doubtful := pc.is_in(column, pa.array(_MISSING + _SHEET_ERRORS))):
        word = column.filter(doubtful)[0].as_py()
        raise DataError(
            f"{cells.first(name, doubtful)}, which could be a label or a missing value. "
            f"Give --missing {word!r} to leave such rows out, or --missing '' to keep it as a label."
        )
    if not _any(pc.invert(pc.string_is_ascii(column))):
        return column
    return pa.chunked_array([column.to_pandas().str.normalize("NFKC")], pa.string())


def _require_no_totals(frame: pd.DataFrame, ids: Sequence[str], unit: str) -> None:
    """Refuse a row with an id of its own that says it is a total, or that comes last and holds the column sums."""
    for name in ids:
        if not isinstance(frame[name].dtype, pd.CategoricalDtype):
            continue
        column, counts = frame[name], frame[name].value_counts(sort=False)
        lone = counts.index[counts == 1].astype(str)
        lines = frame.index[column.isin(lone[lone.str.contains(_TOTAL)])]
        if lines.empty and counts.get(column.iloc[-1], 1) == 1 and _ends_in_sums(frame.select_dtypes("number")):
            lines = frame.index[-1:]
        if not lines.empty:
            raise DataError(
                f"The values on {unit} {lines[0]} look like totals, not an observation. Remove that {unit}."
            )


def _ends_in_sums(numbers: pd.DataFrame) -> bool:
    last = numbers.iloc[-1].dropna()
    above = numbers[last.index].iloc[:-1]
    with np.errstate(all="ignore"):
        return bool(np.allclose(above.sum(), last, rtol=1e-3) and (last > above.max()).any())
