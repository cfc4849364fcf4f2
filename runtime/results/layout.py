"""Tables of text cells, as plain text, Markdown, LaTeX and HTML. Whatever a cell holds stays text in each."""

import html
import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd

from ..errors import OptionError
from ..wording import listed

FORMATS = {"text": ".txt", "markdown": ".md", "latex": ".tex", "html": ".html"}

_LATEX = {mark: rf"\{mark}" for mark in "&%$#_{}"} | {mark: f"{{{mark}}}" for mark in "[]`"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "*": "{*}"}  # after \\, both [ and * would be read as syntax
_NUMBER = re.compile(r"(\(?)(-?[\d,.]+(?:e[-+]\d+)?|-?inf)(\)?)(\**)")


def number(value: float, digits: int = 4) -> str:
    """So many decimals, or so many significant digits where those would hide the value."""
    is_plain = value == 0 or not (abs(value) < 10.0 ** (1 - max(digits, 4)) or math.inf > abs(value) >= 1e5)
    return fixed(value, digits) if is_plain else f"{value:.{max(digits - 1, 0)}e}"


def fixed(value: float, decimals: int) -> str:
    return "" if math.isnan(value) else f"{value:.{decimals}f}"


def _one_line(cell: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", cell)


def _marks(cell: str) -> int:
    return len(cell) - len(cell.rstrip("*)"))


def _markdown(cell: str) -> str:
    return re.sub(r"([\\`*\[\]|<>&$~@^]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", cell)


def _latex(cell: str) -> str:
    return "".join(_LATEX.get(character, character) for character in cell)


def _latex_value(cell: str) -> str:
    if not (parts := _NUMBER.fullmatch(cell)):
        return _latex(cell)
    value = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", parts[2].replace(",", "{,}")).replace("inf", r"\infty")
    return f"${parts[1]}{value}{parts[3]}" + (f"^{{{parts[4]}}}$" if parts[4] else "$")


@dataclass(frozen=True)
class Table:
    """A table that shows itself at a prompt or in a notebook. The first cell of each row is its label."""

    header: Sequence[str]
    body: Sequence[Sequence[str]]
    footer: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()

    def as_text(self) -> str:
        """Aligned columns between rules, and the notes."""
        room = max((_marks(cell) for row in self.body for cell in row[1:]), default=0)  # so that the digits line up
        top, rule, *rows = self._tabulated("simple", str, lambda cell: cell + " " * (room - _marks(cell))).splitlines()
        rule, split = "-" * len(rule), len(self.body)
        lines = [top, rule, *rows[:split], *[rule] * bool(self.footer), *rows[split:]]
        notes = [textwrap.fill(_one_line(note), max(len(rule), 78), subsequent_indent="  ") for note in self.notes]
        return "\n".join(line.rstrip() for line in ["=" * len(rule), *lines, "=" * len(rule), *notes])

    def as_markdown(self) -> str:
        """A pipe table, and the notes."""
        notes = [_markdown(_one_line(note)) for note in self.notes]
        return "\n\n".join([self._tabulated("pipe", _markdown, _markdown), *notes])

    def as_latex(self) -> str:
        """A ``tabular`` for the booktabs package, and the notes after it."""
        start, _, top, _, *rows, _, end = self._tabulated("latex_raw", _latex, _latex_value).splitlines()
        body, footer = rows[: len(self.body)], rows[len(self.body) :]
        lines = [start, r"\toprule", top, r"\midrule", *body, *[r"\midrule"] * bool(footer), *footer, r"\bottomrule"]
        notes = [rf"\par{{\footnotesize {_latex(_one_line(' '.join(self.notes)))}\par}}"] if self.notes else []
        return "\n".join([*lines, end, *notes])

    def as_html(self) -> str:
        """An HTML table, and the notes."""
        # The classes keep MathJax from reading a label with two dollar signs as mathematics.
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>\n" for note in self.notes)
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{self._tabulated("html", str, str)}\n{notes}</div>'

    def as_frame(self) -> pd.DataFrame:
        """The cells, as text."""
        rows = [*self.body, *self.footer]
        return pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], list(self.header[1:]))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the table in the format that the suffix names: .txt, .md, .tex or .html."""
        suffixes = {suffix: name for name, suffix in FORMATS.items()}
        if (suffix := Path(path).suffix.lower()) not in suffixes:
            raise OptionError(f"A table is saved as one of {listed(suffixes)}, not {str(path)!r}.")
        write_text(path, getattr(self, f"as_{suffixes[suffix]}")() + "\n")

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()

    def _tabulated(self, style: str, label: Callable[[str], str], value: Callable[[str], str]) -> str:
        from tabulate import tabulate

        header = [label(_one_line(cell)) for cell in self.header]
        rows = [
            [label(_one_line(first)), *(value(_one_line(cell)) for cell in cells)]
            for first, *cells in (*self.body, *self.footer)
        ]
        sides = ["left", *["right"] * (len(header) - 1)]
        return str(tabulate(rows, header, style, colalign=sides, disable_numparse=True, preserve_whitespace=True))


def write_text(path: str | PathLike[str], text: str) -> None:
    try:
        Path(path).write_text(text, "utf-8")
    except OSError as error:
        raise OptionError(f"Cannot write {str(path)!r}: {error.strerror}.") from error
