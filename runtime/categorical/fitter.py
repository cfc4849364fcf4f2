"""The entry points of a categorical model's module."""

from dataclasses import dataclass
from functools import wraps
from typing import Any

import pandas as pd

from ..data import frames
from ..data.formula import parse
from ..errors import OptionError
from ..fitter import Fitter
from ..results.fit import Fit
from ..simulation.from_values import Truth
from ..simulation.study import Study
from .model import CategoricalModel
from .odds import Odds
from .odds_results import OddsFit, OddsTruth
from .results import CumulativeFit


@dataclass(frozen=True)
class CategoricalFitter(Fitter):
    model: CategoricalModel

    @wraps(Fitter.fit)
    def fit(self, *arguments: Any, **keywords: Any) -> Fit:
        return self._own(super().fit(*arguments, **keywords))

    @wraps(Fitter.fit_arrays)
    def fit_arrays(self, *arguments: Any, **keywords: Any) -> Fit:
        return self._own(super().fit_arrays(*arguments, **keywords))

    def plot_profile(
        self, formula: str, data: Any, name: str, methods: Any = None, *others: Any, **keywords: Any
    ) -> Any:
        """As ``Fit.plot_profile``, with no fit. By default the profile likelihood is drawn beside a corrected one."""
        usual = "profile", "conditional" if self.model.exact_likelihood else "integrated"
        return super().plot_profile(formula, data, name, usual if methods is None else methods, *others, **keywords)

    def simulate(self, formula: str, data: Any, *arguments: Any, categories: Any = None, **keywords: Any) -> pd.Series:
        """A category for each row of ``data``, drawn at ``params`` and ``effects`` as for any other model.

        ``categories`` lists them in order. By default they are those of the response in ``data``.
        """
        sized, data = self._sized(formula, data, categories)
        return sized.model.decoded(Fitter.simulate(sized, formula, data, *arguments, **keywords))

    def study(self, formula: str, data: Any, *arguments: Any, categories: Any = None, **keywords: Any) -> Study:
        """Draw samples as ``simulate`` does, fit each by several methods, and measure their bias and coverage."""
        sized, data = self._sized(formula, data, categories)
        return Fitter.study(sized, formula, data, *arguments, **keywords)

    @property
    def _truth(self) -> type[Truth]:
        return OddsTruth if isinstance(self.model, Odds) else Truth

    def _own(self, fit: Fit) -> Fit:
        return (OddsFit if isinstance(self.model, Odds) else CumulativeFit)(
            fit._estimate, fit._covariance, fit._options
        )

    def _sized(self, formula: str, data: Any, categories: Any) -> tuple["CategoricalFitter", pd.DataFrame]:
        """The fitter that draws the codes of some categories, and the data without the response."""
        name = str((parsed := parse(formula)).response)
        if name in (source for source, _ in parsed.lags.values()):
            raise OptionError(f"The {self.model.name} model cannot be drawn with a lag of its response.")
        if categories is None and name in frames.names(data):
            column = frames.select(data, [name])[name].dropna()
        elif (
            pd.api.types.is_list_like(categories) and (levels := pd.Index(categories)).is_unique and not levels.hasnans
        ):
            is_sorted = levels.dtype.kind in "biuf" and levels.is_monotonic_increasing
            column = pd.Series(levels if is_sorted else pd.Categorical(levels, levels, ordered=True), name=name)
        else:
            raise OptionError(f"To draw {name!r}, list its distinct values in order, as in categories=[1, 2, 3].")
        others = frames.select(data, [other for other in frames.names(data) if other != name])
        return CategoricalFitter(self.model.sized(self.model.categories_in(column)[1])), others
