"""The changes to the data that partial effects compare: one variable at a time, through every term that uses it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..data.formula import plain_column, variables
from ..data.frames import standardised
from ..data.sample import Sample, total_offset
from ..data.shards import Shift

_SLOPE_STEP = 1e-3  # of the predictor's scale: the central difference then errs by about 1e-7


@dataclass(frozen=True)
class Counterfactual:
    """Two shifts of the predictor. The change in the mean between them, over ``step``, is the partial effect."""

    name: str
    contrast: str
    positions: list[int]  # of the coefficients that the shifts' covariates take
    shifts: tuple[Shift, Shift] | None  # None for the slope in a plain column, which is its coefficient times a unit's
    step: float = 1.0
    follows_lag: bool = True


def unit_slope(rows: int, scale: float) -> Counterfactual:
    half = np.broadcast_to(_SLOPE_STEP * scale / 2, rows)
    return Counterfactual("", "slope", [], (Shift(half, []), Shift(np.broadcast_to(-half[0], rows), [])), 2 * half[0])


def counterfactuals(sample: Sample, beta: np.ndarray, scale: float) -> Iterator[Counterfactual]:
    formula, terms = sample.formula, sample.terms
    used = dict.fromkeys(name for term in formula.terms for name in variables(term))
    for name in (name for name in used if name not in formula.crossed):
        column = standardised(sample.frame[name])
        users = [term for term in (*formula.terms, *formula.offsets) if name in variables(term)]
        positions = [j for j, term in enumerate(terms.origins.values()) if term in users]
        follows_lag = sample.lag is None or sample.lag.position not in positions
        if name in terms.categorical or column.dtype.kind not in "if":
            first, *others = column.cat.categories if column.dtype == "category" else np.unique(column)
            base = _shift(sample, name, _filled(column, first))
            for level in others:
                shifts = _shift(sample, name, _filled(column, level)), base
                yield Counterfactual(f"{name}[{level}]", f"{level} - {first}", positions, shifts, 1.0, follows_lag)
        elif ((values := column.to_numpy()) * (values - 1) == 0).all():
            shifts = _shift(sample, name, _filled(column, 1)), _shift(sample, name, _filled(column, 0))
            yield Counterfactual(name, "1 - 0", positions, shifts, 1.0, follows_lag)
        elif len(users) == 1 and plain_column(users[0]) and follows_lag:
            yield Counterfactual(name, "slope", positions, None)
        else:
            yield _slope(sample, name, column.astype(np.float64), positions, beta, scale)


def _filled(column: pd.Series, value: object) -> pd.Series:
    return pd.Series(value, column.index, column.dtype)


def _shift(sample: Sample, name: str, values: pd.Series) -> Shift:
    """How the covariates and the offset change when a variable is given other values."""
    frame = sample.frame.copy(deep=False)
    frame[name] = values
    changed, offset = sample.terms.depending_on(name, frame), total_offset(sample.formula, frame)
    covariates = [column - sample.covariates[label] for label, column in changed.items()]
    return Shift(None if offset is None else offset - sample.offset, covariates)


def _slope(
    sample: Sample, name: str, x: pd.Series, positions: list[int], beta: np.ndarray, scale: float
) -> Counterfactual:
    # A step in proportion to each value stays inside the domain of a log or a root.
    h = 1e-5 * np.where(x != 0, np.minimum(x.abs(), x.std()), x.std())
    low = np.where((x == 0) & (x.min() == 0), 0.0, h)
    up, down = _shift(sample, name, x + h), _shift(sample, name, x - low)
    slopes = [(a - b) / (h + low) for a, b in zip(up.covariates, down.covariates, strict=True)]
    offset = np.zeros(len(x)) if up.offset is None else (up.offset - down.offset) / (h + low)
    steepest = np.abs(offset + beta[positions] @ np.array(slopes)).max()
    half = _SLOPE_STEP * scale / 2 / (steepest or 1.0)
    forward, backward = (Shift(sign * half * offset, [sign * half * slope for slope in slopes]) for sign in (1, -1))
    return Counterfactual(name, "slope", positions, (forward, backward), 2 * half)
