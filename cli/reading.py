"""Read the columns that a fit needs from a data file."""

import codecs
import csv
import io
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..runtime.errors import DataError, OptionError
from ..runtime.wording import counted, listed, suggestion
from .cells import Cells, interpret

_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEADER_WITHIN = 100  # lines

Row = tuple[int, list[str]]  # a line number and the fields


@dataclass(frozen=True)
class ReadOptions:
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_rows: int = 0
    missing: Sequence[str] = ()
    text: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.delimiter is not None and not re.fullmatch(r"[\t !#-~]", self.delimiter):
            raise OptionError(f"--delimiter takes one ASCII character or the word tab, not {self.delimiter!r}.")
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"--decimal takes '.' or ',', not {self.decimal!r}.")


class IfPresent(str):
    """The name of a column that a file need not have."""


def read_table(path: str, needed: Sequence[str], ids: Sequence[str], options: ReadOptions) -> pd.DataFrame:
    """The named columns of a file, or of standard input for ``-``, indexed by line number.

    ``needed`` names the columns whose values the fit uses, and ``ids`` those that group rows. One may be in both.
    """
    try:
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path!r}: {error.strerror}.") from error
    if not content.strip():
        raise DataError("Standard input is empty." if path == "-" else f"The file {path!r} is empty.")
    names = list(dict.fromkeys([*needed, *ids]))
    if content.startswith(b"PAR1"):
        cells = _parquet(content, names)
    elif content.startswith(b"<stata_dta>") or path.lower().endswith(".dta"):
        cells = _stata(content, names)
    elif content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        cells = _workbook(content, names, options)
    else:
        cells = _delimited(_decode(content, options.encoding), names, options)
    needed = [str(name) for name in needed if name in cells.columns]
    return interpret(cells, needed, ids, decimal=options.decimal, missing=options.missing, text=options.text)


def _matches(name: str, header: Sequence[str]) -> list[int]:
    """Where a name stands in a header. Case, spaces and underscores count only if they tell two columns apart."""

    def loose(text: str) -> str:
        return re.sub(r"[\s_\ufeff]", "", unicodedata.normalize("NFC", text)).casefold()

    close = [at for at, field in enumerate(header) if loose(field) == loose(name)]
    return [at for at in close if header[at].strip() == name] or close


def _positions(names: Sequence[str], header: Sequence[str]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for name in names:
        if not (found := _matches(name, header)) and isinstance(name, IfPresent):
            continue
        if not found:
            raise DataError(f"The file has no column {name!r}. {suggestion(name, filter(None, header), 'columns')}")
        if len(found) > 1:
            raise DataError(f"Columns {listed(at + 1 for at in found)} are each named {name!r}. Rename all but one.")
        positions[str(name)] = found[0]
    return positions


def _found(names: Sequence[str], fields: Sequence[str]) -> int:
    return sum(bool(_matches(name, fields)) for name in names)


def _no_header(names: Sequence[str], first: str, advice: str) -> DataError:
    return DataError(
        f"Found no header with the columns {listed(names)} in {_HEADER_WITHIN} lines from {first[:200]!r} on. "
        f"Check the names in the formula, or give {advice}."
    )


def _decode(content: bytes, encoding: str | None) -> str:
    """Taking another Western code page for cp1252 changes how a label is shown, but no number and no grouping."""
    from charset_normalizer import from_bytes

    try:
        candidates = _ENCODINGS if encoding is None else [codecs.lookup(encoding).name]
    except LookupError as error:
        raise OptionError(f"--encoding takes a name such as cp1252 or utf-16, not {encoding!r}.") from error
    readings = from_bytes(content, cp_isolation=candidates, threshold=100.0, preemptive_behaviour=False)
    found = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    # A file that is partly UTF-8 would spell one id in two ways.
    if found is None or (not encoding and found.encoding == "cp1252" and re.search(rb"\xc3[\x80-\xbf]", content)):
        raise DataError(
            f"The file is not wholly text in {encoding or 'UTF-8, UTF-16 or cp1252'}. Give its encoding, as in "
            "--encoding cp1250 for a Central European Windows file or --encoding shift_jis for a Japanese one."
        )
    return io.StringIO(str(found), newline=None).read()


def _delimited(text: str, names: Sequence[str], options: ReadOptions) -> Cells:
    """The header is the first line, and the delimiter the first one, that gives the most of the needed names."""
    skip = options.skip_rows
    top = text.split("\n", skip + _HEADER_WITHIN)[skip : skip + _HEADER_WITHIN]
    csv.field_size_limit(2**31 - 1)
    best, header, line, delimiter = 0, [], 0, ""
    for number, candidate in enumerate(top, skip + 1):
        for mark in options.delimiter or _DELIMITERS:
            fields = next(csv.reader([candidate], delimiter=mark, skipinitialspace=True))
            if (found := _found(names, fields)) > best:
                best, header, line, delimiter = found, fields, number, mark
        if best == len(names):
            break
    if not best:
        raise _no_header(names, next(filter(None, top), ""), "--delimiter, --skip-rows or --encoding")
    positions = _positions(names, header)
    body = "".join(text.split("\n", line)[line:]).rstrip("\n")
    columns, lines = _regular(body, line, header, delimiter, positions) or _gather(
        _records(body, line, delimiter), header, positions
    )
    return Cells(columns, lines, "line", point_may_group=delimiter == ";")


def _regular(
    body: str, above: int, header: Sequence[str], delimiter: str, positions: dict[str, int]
) -> tuple[dict[str, pa.ChunkedArray], pd.Index] | None:
    """The fast reading, for a file in which every line is one whole row."""
    keys = [str(at) for at in range(len(header))]
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode()),
            pyarrow.csv.ReadOptions(column_names=keys),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False, newlines_in_values='"' in body),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                include_columns=[keys[at] for at in {*positions.values()}],
            ),
        )
        if len(table) == body.count("\n") + 1:
            return {name: table[keys[at]] for name, at in positions.items()}, pd.RangeIndex(len(table)) + above + 1
    return None


def _records(body: str, above: int, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for fields in reader:
            yield line, fields
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"The row on line {line} has an unmatched quotation mark ({error}).") from error


def _gather(
    rows: Iterable[Row], header: Sequence[str], positions: dict[str, int]
) -> tuple[dict[str, pa.ChunkedArray], pd.Index]:
    """Columns from rows. A trailing delimiter must be on every row, since on one it may mean that fields shifted."""
    least = max(at for at, field in enumerate(header, 1) if field.strip())
    columns: dict[str, list[str]] = {name: [] for name in positions}
    lines, widths = [], []

    def ragged(line: int, width: int, others: str) -> DataError:
        return DataError(
            f"The row on line {line} has {counted(width, 'field')}, but {others}. "
            "Complete or remove it, and put any value that contains the delimiter in double quotes."
        )

    for line, fields in rows:
        if not "".join(fields).strip():
            continue
        if len(fields) < least or "".join(fields[len(header) :]).strip():
            raise ragged(line, len(fields), f"the header has {least}")
        lines.append(line)
        widths.append(len(fields))
        for name, at in positions.items():
            columns[name].append(fields[at])
    for usual, _ in Counter(widths).most_common(1):
        for line, width in zip(lines, widths, strict=True):
            if width != usual:
                raise ragged(line, width, f"most rows have {usual}")
    return {name: pa.chunked_array([cells], pa.string()) for name, cells in columns.items()}, pd.Index(lines)


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except Exception as error:  # these libraries raise many types for a damaged file
        raise DataError(f"Cannot read the file as {kind}: {error}") from error


def _workbook(content: bytes, names: Sequence[str], options: ReadOptions) -> Cells:
    from python_calamine import CalamineWorkbook

    def text(value: Any) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", options.decimal or ".")
        return str(value)

    def rows(sheet: str) -> Iterator[Row]:
        for number, values in islice(enumerate(grids[sheet], 1), options.skip_rows, None):
            yield number, list(map(text, values))

    with _reading("an Excel workbook"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if options.sheet not in (None, *book.sheet_names):
            advice = suggestion(str(options.sheet), book.sheet_names, "sheets")
            raise DataError(f"--sheet {options.sheet!r} is not in the workbook. {advice}")
        sheets = [options.sheet] if options.sheet else book.sheet_names
        grids = {
            sheet: book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
            for sheet in sheets
        }
    tops = [(_found(names, row[1]), sheet, row) for sheet in sheets for row in islice(rows(sheet), _HEADER_WITHIN)]
    best, sheet, (line, header) = max(tops, key=lambda top: top[0], default=(0, "", (0, [])))
    if not best:
        raise _no_header(names, " ".join(header), "--sheet or --skip-rows")
    positions = _positions(names, header)
    if len(rivals := dict.fromkeys(rival for found, rival, _ in tops if found == best)) > 1:
        raise DataError(f"The sheets {listed(rivals)} each have the columns of the fit. Choose one with --sheet.")
    return Cells(*_gather(islice(rows(sheet), line - options.skip_rows, None), header, positions), "row")


def _parquet(content: bytes, names: Sequence[str]) -> Cells:
    from pyarrow import parquet

    with _reading("Parquet"):
        file = parquet.ParquetFile(pa.BufferReader(content))
        header = file.schema_arrow.names
        return _typed(file.read([header[at] for at in {*_positions(names, header).values()}]), names)


def _stata(content: bytes, names: Sequence[str]) -> Cells:
    with _reading("Stata data"):
        frame = pd.read_stata(io.BytesIO(content), convert_categoricals=False)
        return _typed(pa.Table.from_pandas(frame, preserve_index=False), names)


def _typed(table: pa.Table, names: Sequence[str]) -> Cells:
    columns = {name: table.column(at) for name, at in _positions(names, table.column_names).items()}
    for name, column in columns.items():
        if pa.types.is_nested(column.type):
            raise DataError(f"Column {name!r} holds {column.type}, not one value in each row.")
        if pa.types.is_floating(column.type):
            columns[name] = pc.if_else(pc.is_nan(column), None, column)
        elif column.type in (pa.null(), pa.large_string(), pa.string_view()):
            columns[name] = column.cast(pa.string())
    return Cells(columns, pd.RangeIndex(1, len(table) + 1), "row")
