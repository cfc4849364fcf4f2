"""The rows of a fit, and which of their strata carry information."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..categorical.model import CategoricalModel
from ..compiled import CompiledModel
from ..remote import add, gathered, lazily, mapped
from .censoring import SIDE, Censored
from .checks import Omission
from .clusters import Way
from .columns import Bound
from .dynamics import LaggedResponse
from .formula import Formula
from .predictors import Linear, Predictors
from .strata import Strata
from .terms import Terms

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
