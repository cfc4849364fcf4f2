"""The changes to the data that partial effects compare: one variable at a time, through every term that uses it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data.formula import plain_column, variables
from ..data.frames import standardised
from ..data.predictors import total_offsets
from ..data.sample import Sample
from ..data.shards import Shift
from ..data.shared_coding import pooled_levels
from ..errors import DataError
from ..remote import ends, first, in_a_piece, mapped, pooled

SLOPE_STEP = 1e-3  # of the predictor's scale: the central difference then errs by about 1e-7


class Change(NamedTuple):
    offsets: np.ndarray | None  # a line for each predictor, or for the main one alone
    covariates: list[np.ndarray]


@dataclass(frozen=True)
class Counterfactual:
    """Two changes to the predictors. The gap between the two means, over ``step``, is the partial effect."""

    name: str
    contrast: str
    positions: list[int]  # of the coefficients that their covariates take
    sides: tuple[Change, Change] | None  # None for the slope in a plain column, which is its coefficient times a unit's
    step: float = 1.0
    follows_lag: bool = True

    def shifts(self, sample: Sample) -> list[list[Shift]]:
        """For each side, one for each predictor."""
        assert self.sides is not None
        owners = [sample.owners[j] for j in self.positions]
        return [
            [
                Shift(
                    offsets[a] if offsets is not None and a < len(offsets) else None,
                    [column for column, owner in zip(covariates, owners, strict=True) if owner == a],
                )
                for a in range(len(sample.predictors))
            ]
            for offsets, covariates in self.sides
        ]


@mapped()
def unit_slope(sample: Sample, scale: float) -> Counterfactual:
    up, down = (Change(np.broadcast_to(sign * SLOPE_STEP * scale / 2, (1, sample.y.size)), []) for sign in (1, -1))
    return Counterfactual("", "slope", [], (up, down), SLOPE_STEP * scale)


def counterfactuals(sample: Sample, beta: np.ndarray, scale: float) -> Iterator[Counterfactual]:
    formula, terms = sample.formula, sample.terms
    used = dict.fromkeys(name for part in formula.parts for term in part.terms for name in variables(term))
    for name in (name for name in used if name not in formula.crossed):
        users = [term for term in formula.every_term if name in variables(term)]
        positions = [j for j, term in enumerate(terms.origins.values()) if name in variables(term)]
        follows_lag = sample.lag is None or sample.lag.position not in positions
        is_plain = len(users) == 1 and plain_column(users[0]) and users[0] in formula.terms
        levels, is_binary = _levels(sample, name, bool(is_plain))
        if levels:
            base = _set_to(sample, name, lowest := levels[0])
            for level in levels[1:]:
                shifts = _set_to(sample, name, level), base
                yield Counterfactual(f"{name}[{level}]", f"{level} - {lowest}", positions, shifts, 1.0, follows_lag)
        elif is_binary:
            shifts = _set_to(sample, name, 1), _set_to(sample, name, 0)
            yield Counterfactual(name, "1 - 0", positions, shifts, 1.0, follows_lag)
        elif is_plain and follows_lag:
            yield Counterfactual(name, "slope", positions, None)
        else:
            yield _slope(sample, name, positions, beta, scale)


def _column(sample: Sample, name: str) -> pd.Series:
    coded = sample.terms.categorical.get(name)
    return standardised(sample.frame[name]) if coded is None else coded.set_axis(sample.frame.index)


@mapped(first)
def _levels(sample: Sample, name: str, is_plain: bool) -> tuple[list[Any], bool]:
    """A variable's levels, if it is coded by them, and whether it is a number that is always 0 or 1."""
    column = _column(sample, name)
    if name in sample.terms.categorical or column.dtype.kind not in "if":
        return list(pooled_levels(pd.Index(column.unique()), sample.frame[name])), False
    if not (is_plain or in_a_piece()) and column.nunique() > 1:  # a cluster has checked every term already
        _require_rowwise(sample, name)
    return [], _is_binary(column.to_numpy())


def _is_binary(values: np.ndarray) -> bool:
    return bool(pooled(((values == 0) | (values == 1)).all(), all))


def _require_rowwise(sample: Sample, name: str) -> None:
    """Refuse a term such as I(x - x.mean()), whose mean would move with x. On half the rows it gives other values."""
    half = sample.frame[name].to_numpy() <= np.median(sample.frame[name])
    half = half if not half.all() else sample.frame[name].to_numpy() < sample.frame[name].max()
    for label, values in sample.terms.depending_on(name, sample.frame[half]).items():
        column = sample.covariates[label]
        if not np.allclose(values, column[half], rtol=1e-9, atol=1e-9 * column.std()):
            raise DataError(
                f"The term {label!r} uses other rows' values of {name!r}, so cannot be moved one row at a time. "
                "For partial effects use center() or scale(), or put the term in a column of its own."
            )


@mapped()
def _set_to(sample: Sample, name: str, value: Any) -> Change:
    column = _column(sample, name)
    if column.dtype == "category" and value not in column.cat.categories:  # it is in other pieces of the data
        column = column.cat.add_categories([value])
    return _shift(
        sample, name, pd.Series(pd.array([value], column.dtype).repeat(len(column)), column.index, copy=False)
    )


def _shift(sample: Sample, name: str, values: pd.Series) -> Change:
    """How the covariates and the offsets change when a variable is given other values."""
    frame = sample.frame.copy(deep=False)
    frame[name] = values
    changed, offsets = sample.terms.depending_on(name, frame), total_offsets(sample.formula, frame)
    covariates = [column - sample.covariates[label] for label, column in changed.items()]
    return Change(None if offsets is None else offsets - total_offsets(sample.formula, sample.frame), covariates)


@mapped()
def _slope(sample: Sample, name: str, positions: list[int], beta: np.ndarray, scale: float) -> Counterfactual:
    x = _column(sample, name).astype(np.float64)
    rows, total = pooled((len(x), x.sum()))
    spread = np.sqrt(pooled(((x - total / rows) ** 2).sum()) / (rows - 1))
    lowest, highest = pooled((x.min(), x.max()), ends)
    # A step in proportion to each value stays inside the domain of a log or a root, and a spline's ends are not passed.
    size = 1e-5 * np.where(x != 0, np.minimum(x.abs(), spread), spread)
    above, below = np.minimum(x + size, highest), np.maximum(x - size, lowest)
    up, down, h = _shift(sample, name, above), _shift(sample, name, below), (above - below).to_numpy()
    labels = [list(sample.covariates)[j] for j in positions]
    for label, rise, fall in zip(labels, up.covariates, down.covariates, strict=True):
        column, change = sample.covariates[label], np.abs(rise - fall)
        is_smooth = change < 1e-2 * np.maximum(np.abs(column), column.std())
        moves, jumps = pooled((np.count_nonzero(change), np.count_nonzero(~is_smooth & (change != 0))))
        if moves and not jumps:
            continue
        if len(labels) == 1 and variables(sample.terms.origins[label]) == [name] and _is_binary(column):
            return Counterfactual(label, "1 - 0", positions, (Change(None, [1.0 - column]), Change(None, [-column])))
        raise DataError(
            f"{name!r} has no slope, because the term {label!r} changes with it in jumps. For partial effects, put "
            "that term in a column of its own."
        )
    slopes = [(a - b) / h for a, b in zip(up.covariates, down.covariates, strict=True)]
    offset = np.zeros((len(sample.predictors), len(x))) if up.offsets is None else (up.offsets - down.offsets) / h
    speeds = offset.copy()
    for j, slope in zip(positions, slopes, strict=True):
        speeds[sample.owners[j]] += beta[j] * slope
    steepest = pooled(max(np.abs(speeds[0]).max(), scale * np.abs(speeds[1:]).max(initial=0.0)), max)
    half = SLOPE_STEP * scale / 2 / (steepest or 1.0)
    forward, backward = (Change(sign * half * offset, [sign * half * slope for slope in slopes]) for sign in (1, -1))
    return Counterfactual(name, "slope", positions, (forward, backward), 2 * half)
