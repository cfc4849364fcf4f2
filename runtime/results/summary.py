"""The text of ``Fit.summary``, and the parts that other summaries share with it."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from .layout import Table, fixed, number
from .record import Record

_WIDTH = 78


@dataclass(frozen=True)
class Summary:
    """Text that shows itself when printed or left at a prompt, and as a table in a notebook."""

    text: str
    table: Table | None = None

    def as_text(self) -> str:
        """What ``print`` shows."""
        return self.text

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str | None:
        return None if self.table is None else self.table.as_html()


def summarise(
    fit: Record,
    tidy: pd.DataFrame,
    alpha: float,
    statistic: str,
    uncorrected: Sequence[float] | None = None,
    remarks: Sequence[str] = (),
) -> Summary:
    columns = coefficient_columns(tidy, alpha, statistic)
    if uncorrected is not None:
        columns["max. lik."] = [*map(number, uncorrected)]
    (header, *rows), notes, facts = table(list(tidy["term"]), columns), [*remarks, *fit.notes], _facts(fit)
    width = len(header)
    half = (width - 3) // 2
    kind = "Stratified" if fit.strata else "Maximum" if fit.method == "profile" else "Restricted"
    lines = [
        f"{kind} Likelihood Results".center(width).rstrip(),
        "=" * width,
        *(f"{a} {b:>{half - len(a) - 1}}   {c} {d:>{width - half - len(c) - 4}}" for a, b, c, d in facts),
        "=" * width,
        header,
        "-" * width,
        *rows,
        "=" * width,
        *(textwrap.fill(note, width, subsequent_indent="  ") for note in notes),
    ]
    stated = " ".join(f"{line[at]} {line[at + 1]}." for at in (0, 2) for line in facts)
    body = [*zip(tidy["term"], *columns.values(), strict=True)]
    return Summary("\n".join(lines), Table(["", *columns], body, notes=[stated, *notes]))


def _facts(fit: Record) -> list[tuple[str, str, str, str]]:
    first, height = ("Dep. Variable:", fit.response, "No. Observations:", f"{fit.nobs:,}"), f"{fit.llf:.3f}"
    if not fit.strata:
        return [first, ("Model:", fit.model, "Log-Likelihood:", height)]
    rows = f"{fit.shortest:,}" if fit.shortest == fit.longest else f"{fit.shortest:,} to {fit.longest:,}"
    return [
        first,
        ("Model:", fit.model, "No. Strata:", f"{fit.nstrata:,}"),
        ("Method:", fit.method, "Rows a Stratum:", rows),
        ("Strata:", fit.strata, "Log-Likelihood:", height),
    ]


def table(names: list[str], columns: dict[str, list[str]]) -> list[str]:
    """A header and one line for each name, with the cells aligned on the right."""
    widths = [max(10, 2 + max(map(len, [title, *cells]))) for title, cells in columns.items()]
    margin = max(_WIDTH - sum(widths), *map(len, names))
    body = zip(["", *names], *([title, *cells] for title, cells in columns.items()), strict=True)
    return [name.ljust(margin) + "".join(map(str.rjust, cells, widths)) for name, *cells in body]


def coefficient_columns(tidy: pd.DataFrame, alpha: float, statistic: str) -> dict[str, list[str]]:
    return {
        "coef": [*map(number, tidy["estimate"])],
        "std err": [*map(number, tidy["se"])],
        statistic: [fixed(z, 3) for z in tidy["z"]],
        f"P>|{statistic}|": [fixed(p, 3) for p in tidy["pvalue"]],
        **{title: [*cells] for title, cells in interval_columns(tidy, alpha).items()},
    }


def report(title: str, names: Iterable[str], columns: Mapping[str, Iterable[str]], notes: Iterable[str]) -> Summary:
    """A table under a title, with notes below it."""
    names, cells = list(names), {name: list(column) for name, column in columns.items()}
    header, *rows = table(names, cells)
    width, shown = len(header), Table(["", *cells], [*zip(names, *cells.values(), strict=True)], notes=[title, *notes])
    notes = (textwrap.fill(note, width, subsequent_indent="  ") for note in shown.notes[1:])
    return Summary("\n".join([title, "=" * width, header, "-" * width, *rows, "=" * width, *notes]), shown)


def interval_columns(interval: pd.DataFrame, alpha: float) -> dict[str, Iterable[str]]:
    return {f"[{alpha / 2:g}": map(number, interval["lower"]), f"{1 - alpha / 2:g}]": map(number, interval["upper"])}
