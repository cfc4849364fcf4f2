"""Further predictors, each with a formula of its own. Their coefficients follow the main predictor's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor, Term

from ..compiled import CompiledModel
from ..errors import DataError, OptionError
from ..rows import Values
from ..wording import listed
from .formula import Formula, parse_further
from .limits import require_few_columns
from .terms import Terms, single


class Linear(NamedTuple):
    """Where one predictor lies among the channels, and among the coefficients."""

    channel: int
    span: slice
    offset: np.ndarray | None
    has_effect: bool = False  # only ever set for a further one
    is_scale: bool = False  # whether it has no intercept, since the main coefficients would absorb one


class Predictors:
    """The predictors of some rows."""

    covariates: dict[str, np.ndarray]  # of them all
    offset: np.ndarray | None  # of the main one
    further: dict[str, Linear]

    @property
    def predictors(self) -> list[Linear]:
        width = next((linear.span.start for linear in self.further.values()), len(self.covariates))
        return [Linear(0, slice(0, width), self.offset), *self.further.values()]

    @property
    def owners(self) -> list[int]:
        """The channel of each coefficient."""
        return [linear.channel for linear in self.predictors for _ in range(linear.span.start, linear.span.stop)]

    def columns_of(self, linear: Linear) -> list[np.ndarray]:
        return list(self.covariates.values())[linear.span]

    def linear_index(self, psi: np.ndarray, linear: Linear, size: int) -> np.ndarray:
        """x'beta + offset in each row."""
        start = np.zeros(size) if linear.offset is None else linear.offset.copy()
        for coefficient, values in zip(psi[linear.span], self.columns_of(linear), strict=True):
            start += coefficient * values
        return start

    def channels(self, psi: np.ndarray, effects: int, size: int) -> list[Values]:
        """Every channel with the stratum effects at zero, where so many ``effects`` are outside the main predictor."""
        found: list[Values] = [0.0] * (1 + effects + sum(not linear.has_effect for linear in self.further.values()))
        for linear in self.predictors:
            found[linear.channel] = self.linear_index(psi, linear, size)
        return [*found, *psi[len(self.covariates) :]]


@dataclass(frozen=True)
class JoinedTerms(Terms):
    """Several design matrices side by side. A further predictor's name goes before its columns and its terms."""

    parts: dict[str, Terms] = field(default_factory=dict)  # the main predictor's is under ""

    @classmethod
    def joining(cls, parts: dict[str, Terms]) -> "JoinedTerms":
        def joined(attribute: str) -> dict[str, Any]:
            return {
                _label(name, label): _term(name, value) if isinstance(value, Term) else value
                for name, terms in parts.items()
                for label, value in getattr(terms, attribute).items()
            }

        labels = pd.Index([_label(name, label) for name, terms in parts.items() for label in terms.columns])
        for label in labels[labels.duplicated()]:
            raise DataError(f"Terms of two formulas are named {label!r}. Rename the column.")
        require_few_columns(len(labels), "The formulas together")
        categorical = {name: column for terms in parts.values() for name, column in terms.categorical.items()}
        return cls(joined("columns"), joined("origins"), categorical, None, joined("empty"), parts)

    def coded(self, frame: pd.DataFrame, variable: str | None = None) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        found = {name: terms.coded(frame, variable) for name, terms in self.parts.items()}
        return (
            {_label(name, label): values for name, (columns, _) in found.items() for label, values in columns.items()},
            {label: rows for _, unknown in found.values() for label, rows in unknown.items()},
        )


def _label(predictor: str, column: str) -> str:
    return f"{predictor}:{column}" if predictor else column


def _term(predictor: str, term: Term) -> Term:
    return Term([Factor(predictor, eval_method="literal"), *term.factors]) if predictor else term


def with_further(model: CompiledModel, formula: Formula, given: Mapping[str, str | Formula] | None) -> Formula:
    """The formula with one for each further predictor. Those not given have an intercept alone."""
    if not isinstance(given := {} if given is None else given, Mapping):
        raise OptionError(f"formulas must map predictors' names to formulas, as in {{'zi': '~ z'}}, not {given!r:.80}.")
    if unknown := [name for name in given if name not in model.further]:
        declared = listed(model.further) or "none"
        raise OptionError(f"The {model.name} model has no further predictor {listed(unknown)}; it has {declared}.")
    further = {name: given.get(name, formula.further.get(name, "~ 1")) for name in model.further}
    parsed = {name: f if isinstance(f, Formula) else parse_further(name, f, formula) for name, f in further.items()}
    lags = {label: lag for part in (formula, *parsed.values()) for label, lag in part.lags.items()}
    return replace(formula, further=parsed, lags=lags)


def joined(model: CompiledModel, formula: Formula, frame: pd.DataFrame, main: Terms) -> tuple[Terms, dict[str, Linear]]:
    """The columns of every predictor, and where each further one has its own."""
    if not model.further:
        return main, {}
    parts, further, start = {"": main}, {}, len(main.columns)
    first = 1 + len(model.effects.keys() - model.further.keys())
    for channel, (name, part) in enumerate(formula.further.items(), first):
        has_effect = model.further[name] == "effect"
        is_scale = model.further[name] == "scale" and not formula.offsets  # an offset gives the scale a unit
        parts[name] = Terms.of(part.terms, frame, None if has_effect or is_scale else part.intercept)
        span = slice(start, start := start + len(parts[name].columns))
        further[name] = Linear(channel, span, total_offset(part, frame), has_effect, is_scale)
    return JoinedTerms.joining(parts), further


def total_offset(formula: Formula, frame: pd.DataFrame) -> np.ndarray | None:
    return np.sum([single(term, frame, "offset") for term in formula.offsets], axis=0) if formula.offsets else None


def total_offsets(formula: Formula, frame: pd.DataFrame) -> np.ndarray | None:
    """A line for each predictor, if any has an offset."""
    if not any(part.offsets for part in formula.parts):
        return None
    offsets = [total_offset(part, frame) for part in formula.parts]
    return np.array([np.zeros(len(frame)) if offset is None else offset for offset in offsets])
