"""Choose the sample once: the complete rows, checked against the model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..categorical.model import CategoricalModel
from ..compiled import CompiledModel
from ..errors import DataError, OptionError
from ..remote import pooled
from ..wording import listed, quoted
from . import frames
from .censoring import EXACT, SIDE, Censored
from .checks import NoRows, Omission, complete_rows, require_within
from .clusters import cluster_columns, ways
from .columns import Bound, bind, column_values, labels
from .declared_lag import lag_columns, lag_label, with_declared_lag
from .dynamics import LaggedResponse, find_lag
from .formula import Formula, column_term
from .hidden_lags import Ordering, OtherColumns, columns_at
from .identification import require_few_levels, require_suited
from .levels import lost_levels, unusable_levels
from .predictors import joined, total_offset, with_further
from .sample import Roles, Sample
from .sides import sides
from .strata import group
from .terms import Terms, single
from .timeline import distinct_times, with_lags
from .weighting import stratum_weights, weight_values


def choose(
    model: CompiledModel,
    formula: Formula,
    data: Any,
    roles: Roles,
    find_lags: bool,
    is_drawn: bool = False,
    other_columns: OtherColumns | None = None,
) -> Sample:
    """With ``find_lags``, a covariate that is the previous response is marked as such or refused.

    With ``is_drawn``, the response only stands in for one that will be simulated.
    """
    require_suited(model, formula)
    _require_names(roles)
    formula = with_further(model, formula, roles.formulas)
    bound = bind(model, roles.columns or {}, frames.names(data) if model.defaults else ())
    formula = formula.with_offset(roles.offset)
    weights = [name for name in (roles.freq_weights, roles.sampling_weights) if name is not None]
    clusters = {} if roles.cluster is None else cluster_columns(roles.cluster, frames.names(data))
    keywords = [*formula.strata, *(name for way in clusters.values() for name in way), *weights]
    keywords, written = keywords if roles.time is None else [*keywords, roles.time], formula
    frame, period = frames.select(data, [*formula.sources, *keywords, *labels(bound)]), None
    if not len(frame):
        raise NoRows("The data have no rows.", frame.columns)
    if model.declares_lag:
        formula, frame = with_declared_lag(model, formula, frame)
        keywords += [] if "first" in model.supplied else [lag_label(formula)]
    if roles.time is not None:
        frame, period = with_lags(frame, formula.strata, roles.time, formula.lags)
    elif formula.lags:
        raise OptionError(
            f"{listed(formula.lags)} needs the column that orders each stratum's rows. Name it with time=."
        )
    whole = frame
    frame, kept, missing = complete_rows(frame, [*formula.variables, *keywords, *labels(bound, model)])
    while True:
        timing = period if period is None or kept is None else period[kept]
        if (unusable := next(_weightless(frame, weights, roles), None)) is None:
            sample = _assemble(model, formula, frame, bound, roles, timing, clusters, is_drawn)
            if (unusable := next(unusable_levels(sample), None)) is None:
                break
        reason, rows = unusable
        missing += (Omission(reason, frame.index[rows]),)
        frame, kept = frame[~rows], np.flatnonzero(~rows) if kept is None else kept[~rows]
        if not len(frame):
            raise NoRows(f"No row is left after leaving out the {missing[-1]}.")
    ordering, lag = Ordering(sample.strata, timing, other_columns or partial(columns_at, data), kept), None
    if find_lags and not sample.is_ordinary:
        lag = find_lag(formula, sample.terms, frame, sample.y, ordering)
    if "lag" in model.supplied and not sample.is_ordinary:
        if lag:
            raise DataError(f"The {model.name} model lags the response itself, so leave {lag.name!r} out.")
        lag = LaggedResponse(lag_label(formula), None, ordering.previous(), True)
    if lag:
        values = sample.columns["(lag)"] if lag.position is None else sample.covariates[lag.name]
        require_within(model.response, values, f"The lag {lag.name!r}", model, frame.index, sample.columns, bound)
        if sample.censored is not None and not sample.censored.is_idle:
            raise OptionError(
                f"No correction allows for both censoring and the lagged response {lag.name!r}. "
                "method='profile' fits them without one."
            )
        if sample.frequencies is not None:
            raise OptionError(f"freq_weights repeats rows, which has no meaning with the lag {lag.name!r}.")
    return replace(
        sample,
        lag=lag,
        missing=missing,
        kept=kept,
        roles=replace(roles, columns=bound),
        notes=(
            *lost_levels(sample, whole),
            *(sample.censored.notes(sample.response, bound) if sample.censored else ()),
        ),
        written=written,
        calendar=distinct_times(whole[roles.time]) if formula.lags else None,
    )


def _require_names(roles: Roles) -> None:
    for keyword in ("offset", "time", "freq_weights", "sampling_weights"):
        if not isinstance(name := getattr(roles, keyword), str | None):
            raise OptionError(f"{keyword} must be the name of a column, not {type(name).__name__}.")


def _weightless(frame: pd.DataFrame, weights: list[str], roles: Roles) -> Iterator[tuple[str, np.ndarray]]:
    for name in weights:
        if pooled((zero := weight_values(frame, name, whole=name == roles.freq_weights) == 0).any(), any):
            yield f"where the weight {name} is 0", zero


def _assemble(
    model: CompiledModel,
    formula: Formula,
    frame: pd.DataFrame,
    bound: Bound,
    roles: Roles,
    period: np.ndarray | None,
    clusters: dict[str, list[str]],
    is_drawn: bool,
) -> Sample:
    categorical, y = model.read(formula, frame) if isinstance(model, CategoricalModel) else (None, None)
    model, y = categorical or model, single(formula.response, frame, "response") if y is None else y
    columns, side = column_values(model, bound, frame), np.full(y.size * bool(model.limits), EXACT)
    if model.limits and not is_drawn:
        y, side = sides(model, y, columns, bound, frame.index, str(formula.response))
    subject, takes_fractions = f"The response {str(formula.response)!r}", model.is_log_linear
    if not takes_fractions:
        require_within(model.response, y, subject, model, frame.index, columns, bound)
    elif y[row := int(np.argmax(y < 0))] < 0:
        raise DataError(
            f"{subject} must be 0 or more for the {model.name} model, but row {quoted(frame.index[row])} is {y[row]:g}."
        )
    strata = group(frames.among(frame, formula.strata), period)
    if "lag" in model.supplied:
        columns |= lag_columns(model, formula, frame, strata)
    if "share" in model.supplied:
        columns["(share)"] = np.zeros(y.size)
    ends = {
        end: (str(bound[str(model.response.upper)]) if np.ndim(value) else f"{value:g}", value)
        for end, value in model.response.ends(columns).items()
        if end in model.certain_ends and formula.strata
    }
    first, second, *_ = (*ways(clusters, frame, strata), None, None)
    sample = Sample(
        formula=formula,
        frame=frame,
        terms=Terms.of((), frame),
        y=y,
        columns=columns,
        offset=total_offset(formula, frame),
        covariates={},
        strata=strata,
        ends=categorical.ends if categorical and formula.strata else ends,
        cluster=None if first is None else first.name,
        clusters=None if first is None else strata.first(first.codes),
        second_way=second,
        categorical=categorical,
        is_fractional=takes_fractions and bool(pooled((y != np.floor(y)).any(), any)),
        has_effect=bool(formula.strata) and model.predictor == "effect",
        slopes={name: single(column_term(name), frame, "slope's column") for name in formula.slopes},
        frequencies=None if roles.freq_weights is None else weight_values(frame, roles.freq_weights, whole=True),
        weights=None if roles.sampling_weights is None else stratum_weights(frame, roles.sampling_weights, strata),
    )
    if model.limits:
        weights = np.ones(y.size) if sample.frequencies is None else sample.frequencies
        weights = weights if sample.weights is None else weights * sample.weights[strata.codes]
        sample = sample.under(Censored(model, y, columns | {SIDE: side}, weights))
    require_few_levels(sample, model.is_bounded)  # before its dummies take any memory
    terms = Terms.of(formula.terms, frame, None if sample.has_effect else formula.intercept and bool(model.predictor))
    if clash := terms.columns.keys() & {*model.parameters, model.lag_parameter}:
        raise DataError(f"The term {listed(sorted(clash))} has the name of a parameter of {model.name}. Rename it.")
    terms, further = joined(model, formula, frame, terms)
    return replace(sample, terms=terms, covariates=terms.columns, further=further)
