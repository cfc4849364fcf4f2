"""Evaluate a formula's terms on complete rows."""

import math
import re
import warnings
from collections.abc import Sequence

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from ..errors import DataError
from .formula import plain_column, variables
from .frames import numbers, require_no_stray_text, standardised

MOST_COVARIATES = 500

_CONTEXT = {"offset": lambda values: values, "sqrt": np.sqrt, "factor": formulaic.transforms.C}


def single(term: Term, frame: pd.DataFrame, role: str) -> np.ndarray:
    """A term that must be one numeric column."""
    if name := plain_column(term):
        return numbers(frame[name], frame.index, name, role)
    matrix = _expand([term], frame)
    if matrix.shape[1] != 1 or matrix.columns[0] != str(term):
        raise DataError(f"The {role} {str(term)!r} must be a single numeric column.")
    return numbers(matrix.iloc[:, 0], frame.index, str(term), role)


def covariates(terms: Sequence[Term], frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """The columns of the design matrix, by name. Plain numeric ones are the user's own arrays, not copies."""
    interacting = {factor.expr for term in terms if len(term.factors) > 1 for factor in term.factors}
    direct = {
        term: name
        for term in terms
        if (name := plain_column(term)) and name not in interacting and frame[name].dtype.kind in "biuf"
    }
    others = [term for term in terms if term not in direct]
    _require_few_columns(terms, frame)
    matrix = _expand(others, frame) if others else None
    columns = {}
    for term in terms:
        source = frame if matrix is None or term in direct else matrix
        for name in [direct[term]] if term in direct else _columns_of(term, source):
            columns[name] = numbers(source[name], frame.index, name, "term")
    _refuse_beyond_limit(len(columns), "The formula")
    return columns


def _columns_of(term: Term, matrix: pd.DataFrame) -> list[str]:
    spec = matrix.model_spec
    return [spec.column_names[index] for index in spec.term_indices[term]]


def _expand(terms: Sequence[Term], frame: pd.DataFrame) -> pd.DataFrame:
    """The model matrix of some terms, coded as if beside an intercept."""
    declared = {name for term in terms for factor in term.factors for name in _declared_categorical(factor)}
    used = dict.fromkeys(name for term in terms for name in variables(term))
    for name in (name for term in terms for factor in term.factors if (name := plain_column(Term([factor])))):
        if name not in declared:
            require_no_stray_text(frame[name])
        if frame[name].dtype.kind in "mM":
            raise DataError(f"Column {name!r} holds dates or times. Convert it to a number, or write C({name}).")
    data = pd.DataFrame({name: standardised(frame[name]) for name in used}, index=frame.index, copy=False)
    formula = formulaic.SimpleFormula([Term([Factor("1", eval_method="literal")]), *terms], _ordering="none")
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            matrix = formula.get_model_matrix(data.reset_index(drop=True), context=_CONTEXT, na_action="ignore")
    except (FormulaicError, TypeError, ValueError) as error:
        raise DataError(f"Cannot evaluate the formula: {error}") from error
    del matrix["Intercept"]
    return matrix


def _declared_categorical(factor: Factor) -> list[str]:
    return variables(Term([factor])) if re.match(r"(C|factor)\(", factor.expr) else []


def _require_few_columns(terms: Sequence[Term], frame: pd.DataFrame) -> None:
    """Refuse a term with too many levels before its columns are built."""
    for term in terms:
        levels = []
        for factor in term.factors:
            name = plain_column(Term([factor]))
            if name and frame[name].dtype.kind == "O":
                require_no_stray_text(frame[name])
                levels.append(standardised(frame[name]).nunique() if standardised(frame[name]).dtype.kind == "O" else 1)
            elif match := re.fullmatch(r"(?:C|factor)\(`?([^,()`]+)`?(?:,.*)?\)", factor.expr):
                levels.append(frame[match[1]].nunique() if match[1] in frame else 1)
        _refuse_beyond_limit(math.prod(levels) - 1, f"The term {str(term)!r}")


def _refuse_beyond_limit(columns: int, subject: str) -> None:
    if columns > MOST_COVARIATES:
        raise DataError(
            f"{subject} expands to {columns:,} columns, and the limit is {MOST_COVARIATES}. "
            "A column that identifies strata belongs after '|'."
        )
