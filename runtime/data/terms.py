"""Evaluate a formula's terms on complete rows."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.materializers import PandasMaterializer
from formulaic.parser.types import Factor, Term

from ..errors import DataError, StratalikError
from ..remote import in_a_piece, pooled
from ..wording import quoted
from .formula import display_name, plain_column, variables
from .frames import numbers, require_no_stray_text, standardised
from .limits import FactorCache, require_few_columns
from .shared_coding import agreed

INTERCEPT = Term([Factor("1", eval_method="literal")])

_CONTEXT = {"offset": lambda values: values, "sqrt": np.sqrt, "factor": formulaic.transforms.C}


@dataclass(frozen=True)
class Terms:
    """The design matrix. A plain numeric column is the user's own array, not a copy."""

    columns: dict[str, np.ndarray]
    origins: dict[str, Term]  # the term behind each column
    categorical: dict[str, pd.Series]  # the variables that are coded as levels
    spec: Any  # formulaic's record of how it coded the terms that are not plain columns
    empty: dict[str, Term] = field(default_factory=dict)  # columns left out, for levels that no row combines

    @classmethod
    def of(cls, terms: Sequence[Term], frame: pd.DataFrame, intercept: bool | None = None) -> "Terms":
        """With ``intercept`` None, categories are coded as if beside one, which the stratum effects stand in for."""
        require_few_columns(len(terms), "The formula", "Leave some terms out.")
        interacting = {factor.expr for term in terms if len(term.factors) > 1 for factor in term.factors}
        direct = {
            term: name
            for term in terms
            if (name := plain_column(term)) and name not in interacting and frame[name].dtype.kind in "biuf"
        }
        others = [term for term in terms if term not in direct]
        data = _inputs(others, frame)
        categorical = {
            name: data[name]
            for factor in dict.fromkeys(factor for term in others for factor in term.factors)
            if (name := _variable_with_levels(factor, frame, data))
        }
        matrix, unknown = _expand(_recipe(others, intercept is not False), frame, data) if others else (None, {})
        for code, rows in unknown.items():
            raise DataError(f"The term {code!r} has no level for row {quoted(frame.index[np.argmax(rows)])}.")
        spec, empty = None if matrix is None else matrix.model_spec, {}
        columns, origins = ({"Intercept": np.ones(len(frame))}, {"Intercept": INTERCEPT}) if intercept else ({}, {})
        for term in terms:
            if matrix is None or term in direct:
                sources, levelled = {direct[term]: frame[direct[term]]}, 0
            else:
                sources = {
                    display_name(matrix.columns[j]): matrix.iloc[:, j] for j in matrix.model_spec.term_indices[term]
                }
                levelled = sum(factor.expr in _levels(spec) for factor in term.factors)
            used = (
                pooled(Counter(name for name, values in sources.items() if values.any())) if levelled > 1 else sources
            )
            for name, values in sources.items():
                if name in columns:
                    raise DataError(f"Two terms of the formula are named {name!r}. Rename the column.")
                if name not in used:
                    empty[name] = term
                else:
                    columns[name], origins[name] = numbers(values, frame.index, name, "term"), term
        require_few_columns(len(columns), "The formula")
        return cls(columns, origins, categorical, spec, empty)

    def by_term(self, names: Sequence[str] | None = None) -> dict[str, list[str]]:
        """The coefficients of each term, under their columns' names or the ``names`` given."""
        found: dict[str, list[str]] = {}
        for name, term in zip(names or self.origins, self.origins.values(), strict=False):
            found.setdefault(display_name(str(term)), []).append(name)
        return found

    def coded(self, frame: pd.DataFrame, variable: str | None = None) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """The columns, or those that use a variable, evaluated on another table and coded as they were.

        Also the rows that cannot be coded, for each factor or combination with a level that the fit did not see.
        """
        wanted = {
            name: term
            for name, term in (self.origins | self.empty).items()
            if variable is None or variable in variables(term)
        }
        sources = {"Intercept": np.ones(len(frame))} if INTERCEPT in wanted.values() else {}
        unknown: dict[str, np.ndarray] = {}
        if self.spec is not None and any(term.degree and term in self.spec.terms for term in wanted.values()):
            matrix, unknown = _expand(self.spec, frame, _inputs(self.spec.terms, frame))
            sources |= {display_name(name): values for name, values in matrix.items()}
        columns = {
            name: numbers(sources[name] if name in sources else frame[name], frame.index, name, "term")
            for name in wanted
        }
        unknown |= {name: rows for name in self.empty if name in columns and (rows := columns.pop(name) != 0).any()}
        return columns, unknown

    def depending_on(self, variable: str, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        """The same for a table in which one variable was changed, all of which must be coded."""
        columns, unknown = self.coded(frame, variable)
        for name in unknown:
            raise DataError(f"Changing {variable!r} gives {name!r} a level that is in no row, and has no coefficient.")
        return columns


def single(term: Term, frame: pd.DataFrame, role: str) -> np.ndarray:
    """A term that must be one numeric column."""
    if name := plain_column(term):
        return numbers(frame[name], frame.index, name, role)
    matrix, _ = _expand(_recipe([term], True), frame, _inputs([term], frame))
    if matrix.shape[1] != 2 or matrix.columns[1] != str(term):
        raise DataError(f"The {role} {str(term)!r} must be a single numeric column.")
    return numbers(matrix.iloc[:, 1], frame.index, str(term), role)


def _recipe(terms: Sequence[Term], intercept: bool) -> Any:
    return formulaic.SimpleFormula([*[INTERCEPT] * intercept, *terms], _ordering="none")


def _inputs(terms: Sequence[Term], frame: pd.DataFrame) -> pd.DataFrame:
    used = dict.fromkeys(name for term in terms for name in variables(term))
    columns = {name: standardised(frame[name]).array for name in used}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(frame)), copy=False)


def _levels(spec: Any) -> dict[str, list[Any]]:
    return {code: state["categories"] for code, (_, state) in spec.encoder_state.items() if "categories" in state}


def _expand(recipe: Any, frame: pd.DataFrame, data: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """The matrix, and for each factor the rows outside its levels, which formulaic would code as the reference."""
    materializer = PandasMaterializer(data, _CONTEXT)
    materializer.factor_cache = factors = FactorCache(list(getattr(recipe, "terms", recipe)))
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            if in_a_piece() and not isinstance(recipe, formulaic.ModelSpec):
                recipe = agreed(recipe, frame, data, _CONTEXT)
            matrix = materializer.get_model_matrix(recipe, na_action="ignore")
    except StratalikError:
        raise
    except (FormulaicError, AttributeError, LookupError, TypeError, ValueError) as error:
        for name in data.select_dtypes("category"):  # the likeliest cause
            require_no_stray_text(frame[name], data[name])
        raise DataError(f"Cannot evaluate the formula: {error}") from error
    known = {
        code: pd.Series(factors[code].values.__wrapped__).isin(levels).to_numpy()
        for code, levels in _levels(matrix.model_spec).items()
    }
    return matrix, {display_name(code): ~rows for code, rows in known.items() if not rows.all()}


def _variable_with_levels(factor: Factor, frame: pd.DataFrame, data: pd.DataFrame) -> str | None:
    if declared := re.fullmatch(r"(?:C|factor)\((?:`([^`]+)`|(\w+))(?:,.*)?\)", factor.expr):
        return name if (name := declared[1] or declared[2]) in data else None
    wrapped = re.fullmatch(r"I\((?:`([^`]+)`|([^\W\d]\w*))\)", factor.expr)
    if name := (wrapped[1] or wrapped[2]) if wrapped else plain_column(Term([factor])):
        if data[name].dtype.kind in "mM":
            raise DataError(f"Column {name!r} holds dates or times. Convert it to a number, or write C({name}).")
        if data[name].dtype == "category":
            require_no_stray_text(frame[name], data[name])
            return name
    return None
