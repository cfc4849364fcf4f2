"""Responses from a declared model, with other parameters for each data set."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..compiled import CompiledModel
from ..data import frames
from ..data.choosing import choose
from ..data.declared_lag import lag_label
from ..data.dynamics import LaggedResponse, find_lag
from ..data.formula import Formula, variables
from ..data.hidden_lags import Ordering, columns_at
from ..data.sample import Roles, Sample
from ..data.strata import group
from ..data.timeline import with_lags
from ..empirical.channels import as_lines
from ..errors import OptionError
from ..estimation.problem import parameters_of
from ..inference.sampling import Law
from ..parameters import Parameters
from ..simulation.paths import generations, lagged_rows
from ..support import REAL
from ..wording import listed
from .priors import draw, is_distribution


@dataclass(frozen=True)
class Responses:
    model: CompiledModel
    sample: Sample
    effects: dict[str, tuple[Any, list[str]]]  # a distribution, or a function that gives one and its arguments' names

    @classmethod
    def of(cls, model: CompiledModel, formula: Formula, data: Any, roles: Roles, effects: Any) -> "Responses":
        if any(steps > 1 and source in variables(formula.response) for source, steps in formula.lags.values()):
            raise OptionError("from_model follows one lag of the response. For more, write an abc.Simulator.")
        sample = choose(model, formula, data, roles, find_lags="lag" not in model.supplied)
        if sample.is_ordinary and roles.time is not None:
            sample = replace(sample, lag=_lag_of_one_series(model, sample, data, roles.time))
        names = [*["effect"] * sample.has_effect, *sample.slopes, *model.effects]
        given = dict(effects) if isinstance(effects, Mapping) else {} if effects is None else {"effect": effects}
        if given.keys() != {*names}:
            wanted = "given" if names == ["effect"] else f"a dict with the keys {listed(names)}"
            raise OptionError(
                f"effects= gives the law of the stratum effects, so it must be {wanted if names else 'left out'}."
            )
        laws = {}
        for name in names:
            if not (is_distribution(law := given[name]) or (callable(law) and not hasattr(law, "support"))):
                raise OptionError(f"{name!r} in effects must be a SciPy distribution, or a function that gives one.")
            laws[name] = law, [] if is_distribution(law) else list(inspect.signature(law).parameters)
        return cls(model, sample, laws)

    @cached_property
    def parameters(self) -> Parameters:
        """The model's, then those of the effects' distributions."""
        own = parameters_of(self.model, self.sample)
        further = dict.fromkeys(name for _, names in self.effects.values() for name in names if name not in own.names)
        return replace(own, names=(*own.names, *further), supports=(*own.supports, *[REAL] * len(further)))

    @cached_property
    def _covariates(self) -> np.ndarray:
        lines, lag = as_lines(self.sample.covariates.values(), self.sample.y.size), self.sample.lag
        if lag and lag.position is not None:
            lines[lag.position] = 0.0  # each data set has its own
        return lines

    def __call__(self, rng: np.random.Generator, /, **values: np.ndarray) -> np.ndarray:
        sample, count, lag = self.sample, len(next(iter(values.values()))), self.sample.lag
        beta = as_lines((values[name] for name in self.parameters.names[: len(self._covariates)]), count)
        eta, others = beta.T @ self._covariates + (0.0 if sample.offset is None else sample.offset), []
        for name, (law, arguments) in self.effects.items():
            law = law if is_distribution(law) else law(**{key: values[key][:, None] for key in arguments})
            drawn = draw(law, (count, len(sample.strata.labels)), rng)[:, sample.strata.codes]
            if name not in self.model.effects:
                eta += drawn * sample.slopes.get(name, 1.0)
            elif not (support := self.model.effects[name]).contains(drawn, {}).all():
                raise OptionError(f"Each value of {name!r} in effects must be {support.describe()}.")
            else:
                others.append(support.working(drawn))
        y = np.empty(eta.shape)
        with np.errstate(all="ignore"):
            common = (support.working(values[name])[:, None] for name, support in self.model.parameters.items())
            channels = [eta, *others, *(np.broadcast_to(line, eta.shape) for line in common)]
            for rows in generations(sample) if lag else [slice(None)]:
                columns, moved, lags = lagged_rows(sample, np.zeros(len(beta)), channels, y, rows)
                if lag and lag.position is not None:
                    moved[0] = moved[0] + (beta[lag.position, :, None] * lags).ravel()
                law = Law(self.model, columns, moved)
                # The prior may reach values where the density does not exist. Such data sets are rejected.
                y[:, rows] = np.where(np.isnan(law.log_density(0.0)), np.nan, law.sample(rng)).reshape(count, -1)
        return y if sample.censored is None else sample.censored.recorded(y)


def _lag_of_one_series(model: CompiledModel, sample: Sample, data: Any, time: str) -> LaggedResponse | None:
    """A fit with no strata can condition on a lagged response, but a simulation must follow it."""
    period = with_lags(frames.select(data, [time]), (), time, {})[1]
    period = period if sample.kept is None else period[sample.kept]
    series = group(pd.DataFrame({time: np.zeros(period.size, int)}), period)
    ordering = Ordering(series, period, partial(columns_at, data), sample.kept)
    if "lag" in model.supplied:
        return LaggedResponse(lag_label(sample.formula), None, ordering.previous(), True)
    return find_lag(sample.formula, sample.terms, sample.frame, sample.y, ordering)
