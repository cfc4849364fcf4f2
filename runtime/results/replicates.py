"""New data from a fit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..estimation.statistic import posed
from ..inference.effect_law import EffectLaw, effect_law
from ..remote import pieces_of, refuse
from ..simulation.from_fit import responses
from ..simulation.paths import with_statistic
from ..simulation.study import remaining_bias
from .estimates import Estimates


class Replicates(Estimates):
    def simulate(self, seed: int | None = None) -> pd.Series | pd.DataFrame:
        """New responses for the complete rows, at the estimates and with each effect drawn from its posterior.

        Several effects a stratum, and the effect of a model that declares a lag outside its predictor, stay at their
        estimates, and a stratum that was set aside for lack of one keeps its responses. Under censoring with a
        column of events, or with a ``Statistic``, the result is a table of the two.
        """
        sample, path = self._problem.sample, next(self._responses(seed))
        if path.ndim > 1:
            return with_statistic(posed(self._problem).model, sample, path, sample.frame.index)
        drawn = pd.Series(path, sample.frame.index, name=sample.response)
        if sample.censored is None:
            return drawn
        return sample.censored.as_data(
            drawn, slice(None), (sample.roles.columns or {}).get(sample.censored.model.limits.get("event", ""), 1.0)
        )

    def estimate_bias(self, replications: int = 200, seed: int | None = 0, *, client: Any = None) -> pd.DataFrame:
        """The bias that remains on this design, from refitting responses simulated at the estimates.

        The columns are ``estimate``, ``bias`` with its Monte Carlo error ``bias_se``, the ``coverage`` of 95% Wald
        intervals, and how many refits were ``failures``. With a Dask ``client``, its workers make the refits.
        """
        options = replace(self._options, client=client)
        return remaining_bias(self._estimate, options, self._responses(seed), replications)

    def _responses(self, seed: int | None) -> Iterator[np.ndarray]:
        if pieces_of(self._problem):
            refuse()
        if self._problem.sample.frequencies is not None:
            raise OptionError(
                "Repeats of a row would each need a response of their own, so refit without freq_weights."
            )
        return responses(self._estimate, lambda: self._law, seed)

    @cached_property
    def _law(self) -> EffectLaw:
        return effect_law(self._estimate)
