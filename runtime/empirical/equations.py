"""What a module generated from declared equations tells the runtime, and how it is bound to data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..data import formula as formulas
from ..data import frames
from ..data.formula import Formula, column_term
from ..data.predictors import total_offset
from ..data.terms import Terms as Design
from ..data.terms import single
from ..errors import DataError, IdentificationError, OptionError
from ..parameters import Parameters
from ..rows import RowTable, Values
from ..support import Support
from ..survey.design import SurveyDesign, require_design
from ..survey.drawn import apply
from ..survey.results import WaldEstimates
from ..survey.roots import solved
from ..wording import counted, listed, quoted
from .channels import as_lines, channels_at, terms_of
from .functions import EstimatingFunction, Terms


@dataclass(frozen=True)
class CompiledEquations:
    name: str
    response: Support | None  # None unless the equations have a predictor, and so take a formula
    columns: Mapping[str, Support]
    parameters: Mapping[str, Support]
    count: int  # of equations, with any residual as one
    evaluate: Callable[[np.ndarray], None]

    def fit(
        self,
        data: Any,
        *,
        columns: Mapping[str, str] | None = None,
        start: Mapping[str, float] | None = None,
        design: SurveyDesign | None = None,
    ) -> WaldEstimates:
        """Solve the equations, with a sandwich covariance over the rows or the variance under a survey ``design``.

        ``columns`` names the data for each declared ``Column`` whose own name differs. ``start`` gives starting values
        for any parameters; the others start at 0, at 1 if positive, or midway between their bounds.
        """
        return self._fit(None, data, None, columns, start, design)

    def fit_formula(
        self,
        formula: str,
        data: Any,
        *,
        instruments: str | None = None,
        columns: Mapping[str, str] | None = None,
        start: Mapping[str, float] | None = None,
        design: SurveyDesign | None = None,
    ) -> WaldEstimates:
        """Solve the equations for a formula such as ``"y ~ x1 + x2"``, with a sandwich or survey covariance.

        ``instruments``, such as ``"z + x2"``, multiply the residual in place of the covariates. ``columns`` names the
        data for each declared ``Column`` whose own name differs, and ``start`` gives any starting values by name.
        """
        return self._fit(formula, data, instruments, columns, start, design)

    def _fit(
        self, formula: str | None, data: Any, instruments: Any, columns: Any, start: Any, design: Any
    ) -> WaldEstimates:
        drawn = None if design is None else apply(require_design(design), data)
        function = self.bind(data, formula, instruments, columns, start, None if drawn is None else drawn.in_domain)
        return solved(f"Root of the {self.name} equations", function, drawn)

    def bind(
        self,
        data: Any,
        formula: str | None,
        instruments: str | None,
        columns: Any,
        start: Any,
        wanted: np.ndarray | None,
    ) -> EstimatingFunction:
        """The equations on the complete rows among those ``wanted``."""
        if (formula is None) != (self.response is None) or (formula is None and instruments is not None):
            needs = (
                "need a formula" if formula is None and self.response else "have no Predictor, so they take no formula"
            )
            raise OptionError(f"The {self.name} equations {needs}.")
        if not (isinstance(columns := columns or {}, Mapping) and columns.keys() <= self.columns.keys()):
            raise OptionError(
                f"columns must map declared names to column names. Those declared are {listed(self.columns) or 'none'}."
            )
        bound = {name: columns.get(name, name) for name in self.columns}
        parsed = [] if formula is None else [_parse(formula)]
        parsed += [] if instruments is None else [_parse(f"`(response)` ~ {instruments}", parsed[0])]
        needed = [*(name for part in parsed for name in part.variables), *bound.values()]
        frame, rows, notes = complete_rows(frames.select(data, needed), wanted)

        given = self._checked(frame, bound, parsed[0] if parsed else None)
        if not parsed:
            parameters = Parameters.of([], self.parameters)

            def plain(psi: np.ndarray, _: np.ndarray) -> Terms:
                lines = self._evaluated(given, list(psi))
                return Terms(lines[:, 0], lambda weights: lines[:, 1:] @ weights)

            return EstimatingFunction(self.name, parameters, rows, plain, _start(parameters, start), notes)
        designs = [Design.of(part.terms, frame, part.intercept) for part in parsed]
        _require_identified(designs[0].columns, designs[-1].columns, self.parameters)
        covariates, multipliers = (as_lines(designs[n].columns.values(), rows.size) for n in (0, -1))
        offset, parameters = total_offset(parsed[0], frame), Parameters.of(list(designs[0].columns), self.parameters)

        def at(psi: np.ndarray, _: np.ndarray) -> Terms:
            return terms_of(self._evaluated(given, channels_at(psi, covariates, offset)), covariates, multipliers)

        return EstimatingFunction(
            self.name, parameters, rows, at, _start(parameters, start), notes, designs[0].by_term()
        )

    def _checked(self, frame: pd.DataFrame, bound: Mapping[str, str], formula: Formula | None) -> list[np.ndarray]:
        """Any response and then the declared columns, each within its support."""
        values = {name: single(column_term(label), frame, "column") for name, label in bound.items()}
        checks = [(bound[name], values[name], support) for name, support in self.columns.items()]
        if formula and self.response:
            checks.insert(0, (str(formula.response), single(formula.response, frame, "response"), self.response))
        for label, column, support in checks:
            if (outside := np.flatnonzero(~support.contains(column, values))).size:
                raise DataError(
                    f"{label!r} must be {support.describe(bound)} for the {self.name} equations, but row "
                    f"{quoted(frame.index[outside[0]])} is {column[outside[0]]:.10g}."
                )
        return [column for _, column, _ in checks]

    def _evaluated(self, given: list[np.ndarray], channels: list[Values]) -> np.ndarray:
        """(equations, 1 + channels, rows): each equation and then its derivatives."""
        first, outputs = len(given) + len(channels), self.count * (1 + len(channels))
        self.evaluate((table := RowTable(given[0].size, [*given, *channels], outputs)).array)
        return np.array([table[first + n] for n in range(outputs)]).reshape(self.count, -1, table.size)


def complete_rows(frame: pd.DataFrame, wanted: np.ndarray | None) -> tuple[pd.DataFrame, np.ndarray, tuple[str, ...]]:
    """Those among the ``wanted``, their positions, and a note of the others."""
    kept = np.ones(len(frame), bool) if wanted is None else wanted
    gaps = {name: mask for name, mask in frames.incomplete(frame, frame.columns).items() if (mask & kept).any()}
    rows = np.flatnonzero(np.logical_and.reduce([kept, *(~mask for mask in gaps.values())]))
    if rows.size < 2:
        raise DataError(f"Fewer than two rows have values for {listed(frame.columns)}.")
    note = f"Left out: {counted(kept.sum() - rows.size, 'row')} with a missing value in {', '.join(map(str, gaps))}."
    return frame if rows.size == len(frame) else frame.iloc[rows], rows, (note,) * bool(gaps)


def _parse(text: str, like: Formula | None = None) -> Formula:
    formula = formulas.parse(text)
    if formula.strata or formula.lags or (like and formula.offsets):
        raise DataError("Declared equations take no '|' or lag() in their formula, and no offset among instruments.")
    return replace(formula, response=like.response) if like else formula


def _require_identified(
    covariates: Mapping[str, Any], instruments: Mapping[str, Any], parameters: Mapping[str, Support]
) -> None:
    if clash := sorted(covariates.keys() & parameters.keys()):
        raise DataError(f"The term {listed(clash)} has the name of a declared parameter. Rename it.")
    if not covariates and not parameters:
        raise DataError("There is nothing to estimate: the formula has no term, and no parameter is declared.")
    if len(instruments) < len(covariates):
        raise IdentificationError(
            f"{listed(covariates)} need {len(covariates)} instruments, and there are only {listed(instruments)}. "
            "List each exogenous covariate among the instruments too."
        )


def _start(parameters: Parameters, given: Any) -> np.ndarray:
    if not isinstance(given, Mapping | pd.Series | None):
        raise OptionError(f"start must map parameters' names to values, not be {given!r}.")
    psi = np.zeros(len(parameters.names))
    for name, value in {} if given is None else given.items():
        psi[parameters.position(name)] = parameters.working_value(parameters.position(name), value)
    return psi
