"""Rows to predict for, coded as the sample was."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor

from ..compiled import CompiledModel
from ..errors import DataError
from ..wording import quoted
from . import frames
from .columns import column_values, labels
from .declared_lag import lag_label, with_declared_lag
from .formula import Formula, column_term, variables
from .predictors import Linear, Predictors, total_offset, total_offsets
from .sample import Sample
from .strata import identify
from .terms import Terms, single
from .timeline import with_lags


@dataclass(frozen=True)
class Rows(Predictors):
    """The complete ones among some rows."""

    index: pd.Index  # of them all
    kept: np.ndarray | None  # the positions of the complete ones, unless all are
    size: int
    covariates: dict[str, np.ndarray]
    offset: np.ndarray | None
    columns: dict[str, np.ndarray]
    slopes: dict[str, np.ndarray]
    strata: np.ndarray  # each row's number in the sample, or -1 if its stratum is not there
    is_coded: np.ndarray | None = None  # false where a level is unseen, if one is
    unseen: pd.Index | None = None  # the labels of strata that are not in the sample, if any
    further: dict[str, Linear] = field(default_factory=dict)

    @classmethod
    def of(cls, sample: Sample) -> "Rows":
        parts = sample.covariates, sample.offset, sample.columns, sample.slopes, sample.strata.codes
        return cls(sample.frame.index, None, sample.y.size, *parts, further=sample.further)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """One value for every row, with NaN where there is none."""
        values = values if self.is_coded is None else np.where(self.is_coded, values, np.nan)
        if self.kept is None:
            return values
        full = np.full(len(self.index), np.nan)
        full[self.kept] = values
        return full


def new_rows(model: CompiledModel, sample: Sample, data: Any, kind: str, strict: bool) -> Rows:
    """What a ``kind`` of prediction needs. If ``strict``, an unseen level raises."""
    formula, sources = sample.formula, sample.roles.columns or {}
    require_rowwise(formula, sample.terms, sample.frame)
    read = model.functions["mean"].inputs if kind == "mean" else ()
    bound = {name: sources[name] for place, name in enumerate(model.columns) if place in read}
    needed = [name for term in formula.every_term for name in variables(term)]
    needed += [*formula.slopes, *formula.strata, *labels(bound, model)] if kind != "index" else []
    takes_lag = "lag" in model.supplied and kind == "mean"
    starts = "first" in model.supplied and lag_label(formula) not in frames.names(data)
    frame = _table(model, sample, data, needed + labels(bound) + [lag_label(formula)] * takes_lag)
    index, kept = frame.index, None
    if gaps := frames.incomplete(frame, needed + [lag_label(formula)] * (takes_lag and not starts)):
        kept = np.flatnonzero(~np.logical_or.reduce(list(gaps.values())))
        frame = frame.iloc[kept]
    if not len(frame):
        return replace(Rows.of(sample), index=index, kept=np.zeros(0, int), size=0)
    covariates, unknown = sample.terms.coded(frame)
    for name, rows in unknown.items():
        if strict or (rows.all() and _differ_in_type(sample, frame, name)):
            raise DataError(f"Row {quoted(frame.index[np.argmax(rows)])} has a level of {name!r} that the fit did not.")
    columns = {name: np.zeros(len(frame)) for name in sample.columns} | column_values(model, bound, frame)
    if takes_lag:
        columns["(lag)"] = frame[lag_label(formula)].to_numpy(np.float64, na_value=np.nan)
    numbers, unseen = (
        (np.zeros(len(frame), int), None) if kind == "index" or sample.is_ordinary else _numbers(sample, frame)
    )
    if takes_lag and starts:  # a row with no lag is a first period only if the fit's series began there
        is_first, time = np.isnan(columns["(lag)"]), sample.roles.time
        began = sample.strata.first(sample.frame[time].to_numpy())[numbers]
        columns["(first)"], unknown["(lag)"] = 1.0 * is_first, is_first & (frame[time].to_numpy() != began)
        columns["(lag)"] = np.where(is_first, sample.y[0], columns["(lag)"])
    return Rows(
        index,
        kept,
        len(frame),
        covariates,
        total_offset(formula, frame),
        columns,
        {name: single(column_term(name), frame, "slope's column") for name in formula.slopes if name in frame},
        numbers,
        ~np.logical_or.reduce(list(unknown.values())) if unknown else None,
        unseen,
        {name: p._replace(offset=total_offset(formula.further[name], frame)) for name, p in sample.further.items()},
    )


def _table(model: CompiledModel, sample: Sample, data: Any, needed: list[str]) -> pd.DataFrame:
    """Lags are made from the new rows' own past, unless they are given as columns named like the terms."""
    formula, time = sample.formula, sample.roles.time
    if not formula.lags or set(formula.lags) <= set(frames.names(data)):
        return frames.select(data, needed)
    written = sample.written or formula
    assert time is not None
    sources = [source for source, _ in written.lags.values()] + variables(written.response) * model.declares_lag
    frame = frames.select(
        data, [*(name for name in needed if name not in formula.lags), *sources, *formula.strata, time]
    )
    frame = with_declared_lag(model, written, frame)[1] if model.declares_lag else frame
    return with_lags(frame, formula.strata, time, formula.lags, sample.calendar)[0]


def _numbers(sample: Sample, frame: pd.DataFrame) -> tuple[np.ndarray, pd.Index | None]:
    codes, labels = identify(frame[list(sample.formula.strata)])
    numbers = sample.strata.labels.get_indexer(labels)
    if (numbers < 0).all():
        for name in sample.formula.strata:
            if _differ_in_type(sample, frame, name):
                raise DataError(f"{name!r} holds text in one table and numbers in the other, so no stratum matches.")
    return numbers[codes], labels[numbers < 0] if (numbers < 0).any() else None


def _differ_in_type(sample: Sample, frame: pd.DataFrame, name: str) -> bool:
    return name in frame and isinstance(frame[name].iloc[0], str) != isinstance(sample.frame[name].iloc[0], str)


def require_rowwise(formula: Formula, terms: Terms, fitted: pd.DataFrame) -> None:
    """Refuse a term such as I(x - x.mean()), which new rows would code in their own way. So do a few of the fit's."""
    factors = [factor for term in formula.every_term for factor in term.factors]
    if all(factor.eval_method == Factor.EvalMethod.LOOKUP for factor in factors):
        return
    offsets = total_offsets(formula, fitted)
    for rows in (slice(0, 3), slice(-3, None)):
        columns, _ = terms.coded(frame := fitted.iloc[rows])
        pairs = {name: (values, terms.columns[name]) for name, values in columns.items()}
        for part, used in zip(formula.parts, () if offsets is None else offsets, strict=False):
            if (again := total_offset(part, frame)) is not None:
                pairs[str(part.offsets[0])] = again, used
        for name, (again, used) in pairs.items():
            if not np.allclose(again, used[rows], rtol=1e-9, atol=1e-9 * np.abs(used[:1000]).max()):
                raise DataError(
                    f"The term {name!r} uses other rows' values, so new rows would not be coded as the fit's were. "
                    "Use center() or scale() on a covariate, or put the term in a column of its own."
                )
