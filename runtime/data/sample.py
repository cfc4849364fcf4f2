"""Choose the sample once: complete rows, checked against the model, and the strata that carry information."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..categorical.model import CategoricalModel
from ..compiled import CompiledModel
from ..errors import DataError, OptionError
from ..remote import add, gathered, lazily, mapped, pooled
from ..wording import listed, quoted
from . import frames
from .censoring import EXACT, SIDE, Censored, sides
from .checks import NoRows, Omission, complete_rows, require_within
from .clusters import Way, cluster_columns, ways
from .columns import Bound, bind, column_values, labels
from .declared_lag import lag_columns, lag_label, with_declared_lag
from .dynamics import LaggedResponse, find_lag
from .formula import Formula, column_term
from .hidden_lags import Ordering, OtherColumns, columns_at
from .identification import require_few_levels, require_suited
from .levels import lost_levels, unusable_levels
from .predictors import Linear, Predictors, joined, total_offset, with_further
from .strata import Strata, group
from .terms import Terms, single
from .timeline import distinct_times, with_lags
from .weighting import stratum_weights, weight_values

_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio: its multiples fall evenly, and miss any cycle in the data


@dataclass(frozen=True)
class Roles:
    """The columns that keywords of ``fit`` name."""

    offset: str | None = None
    cluster: str | Sequence[str] | None = None
    time: str | None = None
    columns: Bound | None = None
    freq_weights: str | None = None
    sampling_weights: str | None = None
    formulas: Mapping[str, str | Formula] | None = None


@dataclass(frozen=True)
class Sample(Predictors):
    """Every complete row, in the order given."""

    formula: Formula
    frame: pd.DataFrame
    terms: Terms
    y: np.ndarray
    columns: dict[str, np.ndarray]  # the model's declared columns, then those that it is supplied with
    offset: np.ndarray | None
    covariates: dict[str, np.ndarray]
    strata: Strata
    ends: dict[str, tuple[str, float | np.ndarray]]  # each certain end of the support: its label and its value
    cluster: str | None
    clusters: np.ndarray | None  # a code for each stratum
    lag: LaggedResponse | None = None
    missing: tuple[Omission, ...] = ()  # the rows of the data that are not here
    kept: np.ndarray | None = None  # the positions in the data of those that are, unless all are
    has_effect: bool = True  # whether the predictor holds a stratum effect, so that covariates may be centred
    slopes: dict[str, np.ndarray] = field(default_factory=dict)
    frequencies: np.ndarray | None = None  # how many times each row counts
    weights: np.ndarray | None = None  # each stratum's sampling weight
    unfit: np.ndarray | None = None  # with several effects, the strata that cannot determine them
    roles: Roles = Roles()  # with a column for every one that the model declares
    second_way: Way | None = None  # of clustering
    is_fractional: bool = False  # whether a count has other values too, so that the model holds only for its mean
    notes: tuple[str, ...] = ()  # on levels that have no coefficient, and on censoring
    written: Formula | None = None  # the formula before any declared lag was added
    calendar: pd.Series | None = None  # the distinct times, where lags depend on them
    further: dict[str, Linear] = field(default_factory=dict)  # predictors
    censored: Censored | None = None  # if the model has censoring or truncation
    categorical: CategoricalModel | None = None  # the model for the response's categories, which ``y`` codes

    @property
    def is_ordinary(self) -> bool:
        return not self.formula.strata

    @property
    def anchor(self) -> np.ndarray:
        return self.y

    @cached_property
    @mapped()
    def sizes(self) -> np.ndarray:
        """Each stratum's number of rows, with their repeats."""
        return self.strata.sizes if self.frequencies is None else self.totals(np.ones(self.y.size)).astype(np.int64)

    @mapped()
    def totals(self, values: np.ndarray) -> np.ndarray:
        """Each stratum's sum of a value over its rows, with their repeats."""
        return self.strata.totals(values if self.frequencies is None else values * self.frequencies)

    def means(self, values: np.ndarray) -> np.ndarray:
        return self.totals(values) / self.sizes

    def centred(self, values: np.ndarray) -> np.ndarray:
        values = values - self.strata.first(values)[self.strata.codes]  # so that a constant centres exactly
        return values - self.means(values)[self.strata.codes]

    def packed(self, linear: Linear) -> tuple[np.ndarray | None, list[np.ndarray]]:
        """A predictor's offset and covariates, less what a further one's own effect absorbs."""
        if not linear.has_effect:
            return linear.offset, self.columns_of(linear)
        offset = None if linear.offset is None else self.centred(linear.offset)
        return offset, list(map(self.centred, self.columns_of(linear)))

    @cached_property
    def further_products(self) -> dict[str, np.ndarray]:
        """For each further predictor, the mean cross-product of those covariates over the informative rows."""
        return {name: np.divide(*self._cross_product(linear)) for name, linear in self.further.items()}

    @mapped(add)
    def _cross_product(self, linear: Linear) -> tuple[np.ndarray, int]:
        rows, columns = self.is_informative[self.strata.codes], self.packed(linear)[1]
        lines = np.array([column[rows] for column in columns]).reshape(len(columns), rows.sum())
        with np.errstate(over="ignore", invalid="ignore"):
            return lines @ lines.T, rows.sum()

    @property
    def response(self) -> str:
        return str(self.formula.response)

    @cached_property
    @mapped()
    def constant(self) -> dict[str, np.ndarray]:
        """For each certain end, which strata lie wholly at it."""
        found: dict[str, np.ndarray] = {}
        for end, (_, value) in self.ends.items():
            found[end] = ~np.logical_or.reduce([self.strata.any(self.y != value), *found.values()])
        return found

    @cached_property
    @mapped()
    def is_informative(self) -> np.ndarray:
        unfit = np.zeros(len(self.strata.labels), bool) if self.unfit is None else self.unfit
        return ~np.logical_or.reduce([unfit, *self.constant.values()])

    @cached_property
    def repeated(self) -> int:
        """How many informative strata have more than one row."""
        return 0 if self.is_ordinary else int((self.is_informative & (self.sizes > int(self.has_effect))).sum())

    @mapped()
    def thinned(self, flags: np.ndarray, stride: int) -> np.ndarray:
        """The numbers of about one flagged stratum in ``stride``.

        Each is chosen by the place of its first row in the data, so that any piece of the data chooses alike.
        """
        numbers = np.flatnonzero(flags)
        if stride == 1:
            return numbers
        rows = numbers if self.is_ordinary else self.strata.order[self.strata.starts[numbers]]
        places = (rows if self.kept is None else self.kept[rows]).astype(np.uint64)
        return numbers[places * np.uint64(_GOLDEN) < 2**64 // stride]

    def in_order(self, table: Any, by_stratum: bool = False) -> Any:
        """A series or a frame with a line for each row or stratum, brought here if it is on a cluster."""
        return gathered(table, lambda: lazily(_first_places, self) if by_stratum else self.kept)

    @property
    def set_aside(self) -> tuple[Omission, ...]:
        reasons = {f"in which {self.response} is always {self.ends[end][0]}": f for end, f in self.constant.items()}
        if self.unfit is not None:
            reasons["whose rows do not determine their own effects"] = self.unfit
        return tuple(
            Omission(reason, self.frame.index[flags[self.strata.codes]], self.strata.labels[flags])
            for reason, flags in reasons.items()
            if flags.any()
        )

    def with_response(self, y: np.ndarray) -> "Sample":
        """The same design with other responses, and with their lags."""
        covariates, columns = dict(self.covariates), dict(self.columns)
        if lag := self.lag:
            table, name = (columns, "(lag)") if lag.position is None else (covariates, lag.name)
            table[name] = np.where(lag.previous < 0, table[name], y[lag.previous])
        sample = replace(self, y=y, covariates=covariates, columns=columns, unfit=None, is_fractional=False)
        return sample if self.censored is None else sample.under(self.censored.with_response(y))

    def under(self, censored: Censored) -> "Sample":
        ends = {} if self.is_ordinary else censored.ends
        return replace(self, columns=self.columns | {SIDE: censored.side}, ends={**ends}, censored=censored)

    def in_full_view(self, complete: CompiledModel) -> "Sample":
        """For the model without censoring, where nothing is censored."""
        columns = {k: v for k, v in self.columns.items() if k in complete.columns or k.strip("()") in complete.supplied}
        ends = {
            end: (f"{complete.response.lower:g}", complete.response.lower)
            for end in complete.certain_ends
            if self.formula.strata
        }
        return replace(self, columns=columns, ends={**ends}, censored=None)


def _first_places(sample: Sample) -> np.ndarray:
    assert sample.kept is not None
    return sample.kept[np.unique(sample.strata.codes, return_index=True)[1]]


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
