"""Responses on a user's design, at parameters and effects that they choose."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..compiled import CompiledModel
from ..data import frames
from ..data.choosing import choose
from ..data.formula import Formula, plain_column
from ..data.sample import Roles, Sample
from ..errors import DataError, OptionError
from ..estimation.effects import row_channels
from ..estimation.problem import parameters_of
from ..support import REAL, Support
from ..wording import listed, quoted
from .paths import draw_paths, with_statistic


@dataclass(frozen=True)
class Truth:
    model: CompiledModel
    sample: Sample
    given: pd.Series  # the response in every row of the data, or a value that stands in for it
    psi: np.ndarray
    effects: list[tuple[str, Support, Any]]  # each one's values by stratum, or its distribution

    @classmethod
    def of(cls, model: CompiledModel, formula: Formula, data: Any, roles: Roles, params: Any, effects: Any) -> "Truth":
        if (name := plain_column(formula.response)) is None:
            raise DataError(f"To simulate, the response must be a plain column, not {str(formula.response)!r}.")
        if roles.freq_weights is not None:
            raise OptionError("Repeats of a row would each need a response of their own, so leave freq_weights out.")
        table = frames.select(data, frames.names(data))
        is_dynamic = formula.lags or model.declares_lag
        neutral = 0.0 if model.response.integer else model.response.declared(0.0)
        given = (
            table[name].fillna(neutral) if name in table and is_dynamic else pd.Series(neutral, table.index, name=name)
        )
        sample = choose(
            model, formula, table.assign(**{name: given}), _without_events(model, roles), find_lags=True, is_drawn=True
        )
        if sample.lag and roles.time is not None:
            _require_complete_series(table, formula, roles.time, name)
        supports = dict.fromkeys(["effect"] * sample.has_effect + list(sample.slopes), REAL) | dict(model.effects)
        by_name = effects if isinstance(effects, Mapping) and effects.keys() <= supports.keys() else {"effect": effects}
        if effects is None:
            by_name = {}
        if (
            statistic := model.statistic
        ) and statistic.known:  # the column holds the true values, unless they are given
            if statistic.is_exact(sample.columns) and statistic.effect in by_name:
                raise OptionError(
                    f"With no {statistic.size!r}, {statistic.effect!r} is known. Leave it out of effects."
                )
            by_name = {statistic.effect: sample.means(sample.columns[statistic.column]), **by_name}
        if by_name.keys() != supports.keys():
            wanted = f"a dict with the keys {listed(supports)}" if supports.keys() != {"effect"} else "given"
            raise OptionError(f"effects must be {wanted if supports else 'left out, since there are no strata'}.")
        laws = [(key, support, by_stratum(key, by_name[key], sample)) for key, support in supports.items()]
        return cls(model, sample, given, parameters_of(model, sample).working(params, "params"), laws)

    def draw(self, rng: np.random.Generator, paths: int = 1) -> np.ndarray:
        """One row of responses for each path. Effects that have a distribution are drawn anew for each."""
        channels = row_channels(self.sample, self.psi, self.draw_effects(rng, paths), len(self.model.effects))
        return draw_paths(self.model, self.sample, self.psi, channels, rng, paths)

    def draw_effects(self, rng: np.random.Generator, paths: int) -> list[np.ndarray]:
        shape, effects = (paths, len(self.sample.strata.labels)), []
        for name, support, law in self.effects:
            values = law.rvs(size=shape, random_state=rng) if hasattr(law, "rvs") else np.broadcast_to(law, shape)
            if not support.contains(values, {}).all():
                raise OptionError(f"Each value of {name!r} in effects must be {support.describe()}.")
            effects.append(support.working(values))
        return effects

    def in_data(self, y: np.ndarray) -> pd.Series | pd.DataFrame:
        """Drawn responses in every row of the data. A row that is conditioned on keeps its own, and others are NaN."""
        kept, values = self.sample.kept, np.full(len(self.given), np.nan)
        if y.ndim > 1:
            places = pd.RangeIndex(values.size)
            table = with_statistic(self.model, self.sample, y, places if kept is None else places[kept])
            return table.reindex(places).set_axis(self.given.index)
        if self.sample.lag:
            values[:] = self.given
        values[rows := slice(None) if kept is None else kept] = y
        series = pd.Series(values, self.given.index, name=self.given.name)
        return series if self.sample.censored is None else self.sample.censored.as_data(series, rows)


def _without_events(model: CompiledModel, roles: Roles) -> Roles:
    """Events and intervals are part of the response, so they are not read."""
    drawn = {name: 1.0 for part, name in model.limits.items() if part in ("event", "until")}
    if isinstance(roles.columns, Mapping) and (given := drawn.keys() & roles.columns.keys()):
        raise OptionError(
            f"{listed(given)} is part of what is drawn. To simulate censoring, give each row's limit in columns."
        )
    return replace(roles, columns={**drawn, **(roles.columns or {})}) if drawn else roles


def _require_complete_series(table: pd.DataFrame, formula: Formula, time: str, response: str) -> None:
    """A response that cannot be drawn would leave the next one without its lag."""
    order = table[time].rank(method="dense")
    is_later = (order > order.groupby([table[name] for name in formula.strata]).transform("min")).to_numpy()
    for name, lacking in frames.incomplete(table, [name for name in formula.sources if name != response]).items():
        if (lacking & is_later).any():
            row = quoted(table.index[np.argmax(lacking & is_later)])
            raise DataError(f"{name!r} is missing in row {row}, so the series cannot be drawn through it.")


def by_stratum(name: str, given: Any, sample: Sample) -> Any:
    labels = sample.strata.labels
    try:
        if hasattr(given, "rvs"):
            given.rvs(size=1, random_state=0)  # this fails if it lacks its parameters
            return given
        values = pd.Series(given).loc[labels] if isinstance(given, Mapping | pd.Series) else given
        return np.broadcast_to(np.asarray(values, float), len(labels))
    except (KeyError, TypeError, ValueError) as error:
        raise OptionError(
            f"{name!r} in effects must be a number, a SciPy distribution with its parameters, or a value for each "
            f"of the {len(labels):,} strata of {sample.strata.name!r}, by label or in order of appearance."
        ) from error
