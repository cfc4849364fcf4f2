"""Find the covariate, if there is one, that is the previous response. It cannot be treated as exogenous."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ..errors import DataError
from ..wording import listed
from . import frames
from .formula import Formula, variables
from .strata import Strata
from .terms import Terms
from .timeline import Timeline

_PROBE_ROWS = 3_000  # enough to recognise a lag, and few enough to try every column as the time
_MOST_TIMES_TRIED = 60


@dataclass(frozen=True)
class LaggedResponse:
    name: str
    position: int  # among the covariates
    previous: np.ndarray  # the row that each row follows on from, or -1 where its lag is a given starting value
    was_declared: bool


@dataclass(frozen=True)
class Evidence:
    """The complete rows, and the user's whole table, in case the order of time is in a column not named."""

    formula: Formula
    terms: Terms
    frame: pd.DataFrame
    strata: Strata
    period: np.ndarray | None
    data: Any
    kept: np.ndarray | None  # the positions of the complete rows in ``data``, if some are not


def find_lag(evidence: Evidence, y: np.ndarray) -> LaggedResponse | None:
    formula, terms = evidence.formula, evidence.terms
    sources = variables(formula.response)
    declared = [name for name, (source, _) in formula.lags.items() if source in sources]
    suspects = [*declared, *_undeclared(evidence, sources)]
    if not suspects:
        return None
    if offsets := [str(term) for term in formula.offsets if set(variables(term)) & set(suspects)]:
        _refuse(offsets, formula)
    names = [name for name, term in terms.origins.items() if set(variables(term)) & set(suspects)]
    previous = _previous(evidence, None)
    linked = previous >= 0
    exact = [name for name in names if np.allclose(terms.columns[name][linked], y[previous[linked]], rtol=1e-9, atol=0)]
    exact = [name for name in exact if all(formula.lags.get(v, (v, 1))[1] == 1 for v in variables(terms.origins[name]))]
    if not exact and not declared:
        _refuse_undeclared(suspects[0], formula, "is nearly always the previous row's response")
    if others := [name for name in names if name not in exact[:1]]:
        _refuse(others, formula)
    return LaggedResponse(exact[0], list(terms.columns).index(exact[0]), previous, bool(declared))


def _previous(evidence: Evidence, rows: np.ndarray | None) -> np.ndarray:
    """The row before each one, by time if there is one and otherwise as listed. ``rows`` selects some strata."""
    strata = evidence.strata
    if evidence.period is not None:
        chosen = slice(None) if rows is None else rows
        return Timeline.of(strata.codes[chosen], evidence.period[chosen]).earlier(1)
    return _before(strata.codes, strata.order) if rows is None else _before(strata.codes[rows], np.arange(rows.size))


def _before(codes: np.ndarray, order: np.ndarray) -> np.ndarray:
    previous = np.full(codes.size, -1)
    same = codes[order[1:]] == codes[order[:-1]]
    previous[order[1:][same]] = order[:-1][same]
    return previous


def _undeclared(evidence: Evidence, sources: list[str]) -> Iterator[str]:
    """The formula's columns that repeat the response's column one row later."""
    frame, strata, formula = evidence.frame, evidence.strata, evidence.formula
    if len(sources) != 1 or frame[sources[0]].dtype.kind not in "biuf":
        return
    rows = strata.order[:_PROBE_ROWS].astype(np.int64)
    y, previous = _values(frame[sources[0]], rows), _previous(evidence, rows)
    for name in dict.fromkeys(name for term in (*formula.terms, *formula.offsets) for name in variables(term)):
        if name in formula.lags or name in sources or frame[name].dtype.kind not in "biuf":
            continue
        if np.isin((x := _values(frame[name], rows))[:100], y).mean() < 0.4:
            continue
        if _follows(x, y, previous, fewest=8):
            yield name
        elif evidence.period is None and (time := _order_that_links(evidence, rows, x, y)):
            _refuse_undeclared(name, formula, f"is the previous response when rows are put in order of {time!r}")


def _values(column: pd.Series, rows: np.ndarray) -> np.ndarray:
    return np.asarray(column.array[rows], np.float64)


def _follows(x: np.ndarray, y: np.ndarray, previous: np.ndarray, fewest: int) -> bool:
    """Whether x matches the previous y far better than the present y does, or than any constant would."""
    linked = previous >= 0
    earlier, x = y[previous[linked]], x[linked]
    commonest = np.unique(earlier, return_counts=True)[1].max(initial=0)
    chances, misses = min((x != y[linked]).sum(), earlier.size - commonest), (x != earlier).sum()
    return bool((misses == 0 and chances >= fewest) or (chances >= 30 and misses <= 0.2 * chances))  # gaps cause misses


def _order_that_links(evidence: Evidence, rows: np.ndarray, x: np.ndarray, y: np.ndarray) -> str | None:
    codes = evidence.strata.codes[rows]
    if (np.abs(np.bincount(codes, x - y)) > np.ptp(np.r_[x, y])).mean() > 0.1:
        return None  # a lag's total differs from the response's by one value
    positions = rows if evidence.kept is None else evidence.kept[rows]
    for name in frames.names(evidence.data)[:_MOST_TIMES_TRIED]:
        column = frames.select(evidence.data, [name])[name]
        if column.dtype.kind in "iufM":
            rank = pd.factorize(column.iloc[positions], sort=True)[0]
            if _follows(x, y, _before(codes, np.lexsort((rank, codes))), fewest=30):
                return str(name)
    return None


def _refuse_undeclared(name: str, formula: Formula, finding: str) -> NoReturn:
    raise DataError(
        f"{name!r} {finding}, so it is a lagged response and cannot be fitted as an exogenous covariate. "
        f"Write lag({variables(formula.response)[0]}) in its place, and name the time column with time=."
    )


def _refuse(names: list[str], formula: Formula) -> NoReturn:
    raise DataError(
        f"Cannot correct the bias with {listed(names)} in the formula. The past of {str(formula.response)!r} may enter "
        "only as its own value one period earlier, in one term with no interaction. method='profile' fits any term, "
        "without a correction."
    )
