"""What ``stratalik fit`` prints."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..runtime.arguments import require_choice
from ..runtime.errors import OptionError
from ..runtime.inference.hypothesis import critical_value
from ..runtime.results.fit import Fit
from ..runtime.results.layout import FORMATS, Table, number
from ..runtime.results.saved import plain
from ..runtime.results.tables import fit_table


@dataclass(frozen=True)
class Wanted:
    style: str | None  # None for JSON
    alpha: float
    compare: bool
    ratios: bool
    partial_effects: bool

    def __post_init__(self) -> None:
        critical_value(self.alpha)
        if self.style is not None:
            require_choice("--format", self.style, tuple(FORMATS))
        elif self.compare:
            raise OptionError("--compare adds a column to the table, so it cannot go with --json.")


def report(fit: Any, wanted: Wanted, hypotheses: Sequence[str], save: Path | None) -> str:
    extras = wanted.compare or wanted.ratios or wanted.partial_effects or hypotheses or save
    if extras and not isinstance(fit, Fit):
        raise OptionError(f"--compare, --ratios, --partial-effects, --test and --save do not apply to {fit.model}.")
    if save:
        fit.save(save)
    frames = {}
    if wanted.ratios:
        frames["ratios"] = fit.ratios(wanted.alpha)
    if wanted.partial_effects:
        frames["partial_effects"] = fit.partial_effects(wanted.alpha)
    if hypotheses:
        tests, names = (
            {text: fit.joint_test(text) for text in hypotheses},
            ["df", "wald", "wald_pvalue", "lr", "lr_pvalue"],
        )
        frames["tests"] = pd.DataFrame(
            [[getattr(test, name) for name in names] for test in tests.values()], list(tests), names
        )
    if wanted.style is None:
        content = {"method": fit.method, "params": fit.params.to_dict(), "bse": fit.bse.to_dict()}
        content |= {name: frame.to_dict("index") for name, frame in frames.items()}
        return json.dumps(plain(content | {"llf": fit.llf, "nobs": fit.nobs}))
    summary = fit.summary(wanted.alpha, compare=True) if wanted.compare else fit.summary(wanted.alpha)
    tables = [
        summary if wanted.style == "text" else summary.table or fit_table([fit]),
        *map(_table, frames, frames.values()),
    ]
    return "\n\n".join(getattr(table, f"as_{wanted.style}")() for table in tables)


def _table(name: str, frame: pd.DataFrame) -> Table:
    def cell(value: Any) -> str:
        return number(value) if isinstance(value, float) else str(value)

    title = {"ratios": "Ratios", "partial_effects": "Average partial effects", "tests": "Tests"}[name]
    return Table([title, *frame.columns], [list(map(cell, row)) for row in frame.itertuples()])
