"""The result of a fit."""

import pickle
import sys
from dataclasses import fields, replace
from functools import cached_property
from os import PathLike
from typing import Any

import pandas as pd

from ..errors import ConvergenceError, GenerationError
from ..estimation.boundary import within_range
from ..estimation.estimate import Estimate, maximum_likelihood
from ..estimation.restricted import Gaussian, gaussian
from ..inference.partial_effects import partial_effects
from ..inference.ratios import ratio_name
from . import saved
from .curves import Curves
from .hypotheses import Hypotheses
from .layout import write_text
from .meta import Meta
from .pivots import Pivots
from .plots import plot_intervals
from .record import Record, record
from .summary import Summary


class Fit(Pivots, Curves, Hypotheses, Meta):
    """Estimates and inference, under statsmodels' names. Print ``summary()`` for an overview."""

    def partial_effects(self, alpha: float = 0.05) -> pd.DataFrame:
        """The average over all rows of each variable's effect on the mean response, corrected for bias.

        It is a slope for a numeric variable, and a difference for a binary or categorical one. A variable that is in
        several terms has one effect, through all of them. The columns are ``contrast``, ``effect``, ``se``, ``z``,
        ``pvalue``, ``lower`` and ``upper``.
        """
        return partial_effects(self._estimate, self._covariance, lambda: self._law, alpha)

    def plot_partial_effects(self, *, alpha: float = 0.05, ax: Any = None) -> Any:
        """Draw ``partial_effects`` with their intervals, and return the axes."""
        table = self.partial_effects(alpha).drop(columns="contrast")
        return plot_intervals({"": table.rename(columns={"effect": "average partial effect"})}, alpha, False, ax)

    def summary(self, alpha: float = 0.05, *, compare: bool = False) -> Summary:
        """A table of the estimates, with what was fitted and why. ``compare`` adds maximum likelihood beside them."""
        if not compare:
            return self._summary(alpha)
        try:
            return self._summary(alpha, replace(self, _estimate=self._uncorrected).params)
        except ConvergenceError as error:
            return self._summary(alpha, None, [f"Maximum likelihood cannot be shown. {error}"])

    def save(self, path: str | PathLike[str], *, effects: bool = True) -> None:
        """Write the estimates, their covariance, what was left out and the stratum ``effects`` as JSON.

        ``load_fit`` reads the file without running any code. To keep the data and predict later, use ``pickle``.
        """
        table = self.effects if effects and not self._problem.sample.is_ordinary else None
        write_text(path, saved.to_json(self, self.dropped, table))

    @property
    def _uncorrected(self) -> Estimate:
        problem = self._problem
        if isinstance(self._estimate.held, Gaussian):  # which may be on the boundary where this fit is not
            return within_range(lambda held, _: gaussian(held, "profile"), replace(problem, pinned={}), self._options)
        return maximum_likelihood(problem)

    @cached_property
    def _record(self) -> Record:
        found = record(self)
        return replace(found, notes=(*found.notes, *self._on_the_studies()))

    @cached_property
    def _ratio(self) -> str | None:
        common = self._psi[self._parameters.coefficients :]
        return ratio_name(self._problem.model, list(self._problem.sample.columns), list(common))

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached. The options go through cloudpickle, since a weight function may be a lambda."""
        import cloudpickle

        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"_options": cloudpickle.dumps(self._options), "density": self._density}

    def __setstate__(self, state: dict[str, Any]) -> None:
        density = state.pop("density")
        vars(self).update(state, _options=pickle.loads(state["_options"]))
        if density and self._density not in (None, density):
            raise GenerationError(f"The {self.model} model has changed since this fit was pickled. Fit it again.")

    @property
    def _density(self) -> str | None:
        """A model is pickled as the name of its module, whose docstring states the density."""
        return sys.modules[self._problem.model.home[0].__module__].__doc__
