"""Find the covariate, if there is one, that is the previous response. It cannot be treated as exogenous."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd

from ..errors import DataError
from ..remote import first, pooled
from ..wording import listed
from .formula import Formula, variables
from .hidden_lags import Ordering, hidden_lags
from .terms import Terms


@dataclass(frozen=True)
class LaggedResponse:
    name: str
    position: int | None  # among the covariates; None if the density has it as a column
    previous: np.ndarray  # the row that each row follows on from, or -1 where its lag is a given starting value
    was_declared: bool


def find_lag(
    formula: Formula, terms: Terms, frame: pd.DataFrame, y: np.ndarray, ordering: Ordering
) -> LaggedResponse | None:
    sources = variables(formula.response)
    declared = {name for name, (source, _) in formula.lags.items() if source in sources}
    declared &= set(formula.variables)  # a lag that the model has as a column is no term
    uses = {name: set(variables(term)) for name, term in terms.origins.items()}
    # A variable is examined as it is as well as in its terms, since it may appear only in an interaction.
    candidates = {name: values for name, values in terms.columns.items() if not uses[name] & declared}
    for name in formula.variables:
        if name not in (*candidates, *declared, *sources) and frame[name].dtype.kind in "biuf":
            candidates[name] = frame[name].array
    hidden = pooled(hidden_lags(ordering, y, candidates), first)
    if not (suspects := declared.union(*(uses.get(name, {name}) for name in hidden))):
        return None
    outside = [*formula.offsets, *(term for part in formula.further.values() for term in part.every_term)]
    if others := [str(term) for term in outside if suspects.intersection(variables(term))]:
        _refuse(others, formula)
    names, previous = [name for name in uses if uses[name] & suspects], ordering.previous()
    linked = previous >= 0
    exact = [
        name
        for name in names
        if all(formula.lags[used][1] == 1 for used in uses[name] & formula.lags.keys())
        and pooled(np.allclose(terms.columns[name][linked], y[previous[linked]], rtol=1e-6, atol=1e-7 * y.std()), all)
    ]
    if not exact and not declared:
        name, finding = next(iter(hidden.items()))
        raise DataError(
            f"{name!r} {finding}, so it is a lagged response and cannot be fitted as an exogenous covariate. "
            f"Write lag({sources[0]}) in its place, and name the time column with time=."
        )
    if others := [name for name in names if name not in exact[:1]]:
        _refuse(others, formula)
    return LaggedResponse(exact[0], list(terms.columns).index(exact[0]), previous, bool(declared))


def _refuse(names: list[str], formula: Formula) -> NoReturn:
    raise DataError(
        f"Cannot correct the bias with {listed(names)} in the formula. The past of {str(formula.response)!r} may enter "
        "only as its own value one period earlier, in one term of the main formula with no interaction. "
        "method='profile' fits any term, without a correction."
    )
