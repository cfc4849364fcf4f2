"""A fit of a categorical response: what it predicts, and what it has effects on, is the chance of each category."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ..arguments import require_choice
from ..data.formula import variables
from ..data.new_rows import Rows, new_rows
from ..data.sample import Sample
from ..estimation.estimate import Estimate
from ..inference.effects import Effects
from ..inference.hypothesis import critical_value
from ..inference.partial_effects import partial_effects
from ..remote import mapped
from ..results.fit import Fit
from ..results.record import Record, record


class CategoricalFit(Fit):
    """A ``Fit`` whose predictions and partial effects are of the chance of each category."""

    @property
    def categories(self) -> pd.Index:
        """Those of the response that occur in the rows used, in order."""
        return self._model.labels.rename(self._problem.sample.response)

    def predict(
        self,
        new: Any = None,
        kind: str = "probability",
        *,
        effects: str = "estimated",
        interval: bool = False,
        alpha: float = 0.05,
        unseen: str = "nan",
    ) -> pd.Series | pd.DataFrame:
        """The ``"probability"`` of each category in a column of its own; or the ``"link"``, or the ``"index"``.

        The arguments are those of ``Fit.predict``. With ``interval``, probabilities come under the headings
        ``probability``, ``se``, ``lower`` and ``upper``, and the interval is made on the logit scale.
        """
        require_choice("kind", kind, ("probability", "link", "index"))
        return self._predict(self._by_category, new, kind, effects, interval, alpha, unseen)

    @mapped()
    def _by_category(
        self, sample: Sample, new: Any, kind: str, effects: str, interval: bool, alpha: float, unseen: str
    ) -> Any:
        reach = critical_value(alpha, self._covariance.df)
        needs = "index" if kind == "index" else "link"
        rows = Rows.of(sample) if new is None else new_rows(self._model, sample, new, needs, unseen == "error")
        if unseen == "error" and effects == "estimated":
            self._require_seen(rows)
        if kind != "probability":
            return self._predictors(new, rows, kind, effects, alpha if interval else None)
        chances, se = (
            pd.DataFrame(np.transpose(list(map(rows.spread, columns))), rows.index, self.categories)
            for columns in self._chances(rows, effects == "posterior", interval)
        )
        if not interval:
            return chances
        with np.errstate(all="ignore"):
            lower, upper = (expit(logit(chances) + side * se / (chances * (1 - chances))) for side in (-reach, reach))
        return pd.concat({"probability": chances, "se": se, "lower": lower, "upper": upper}, axis=1)

    def partial_effects(self, alpha: float = 0.05) -> pd.DataFrame:
        """The average over all rows of each variable's effect on the chance of each category.

        It is a slope for a numeric variable, and a difference for a binary or categorical one. The columns are
        ``contrast``, ``effect``, ``se``, ``z``, ``pvalue``, ``lower`` and ``upper``.
        """
        tables, sample = self._partial_effects(alpha), self._problem.sample
        response = variables(sample.formula.response)[0] if sample.response.startswith("C(") else sample.response
        labelled = [
            table.iloc[[row]].set_axis([f"{table.index[row]} on P({response} = {name})"])
            for row in range(len(tables[0]))
            for name, table in zip(self._model.names, tables, strict=True)
        ]
        return pd.concat(labelled) if labelled else tables[0]

    def residuals(self, kind: str = "response") -> pd.Series | pd.DataFrame:
        """For each complete row, whether it is in each category less the chance of that; or its ``"deviance"``."""
        require_choice("kind", kind, ("response", "deviance"))
        return self._problem.sample.in_order(self._residuals(self._problem.sample, kind))

    @mapped()
    def _residuals(self, sample: Sample, kind: str) -> pd.Series | pd.DataFrame:
        chances, y = self.predict(), sample.y.astype(np.int64)
        if kind == "response":
            return (y[:, None] == np.arange(len(self.categories))) - chances
        with np.errstate(divide="ignore"):
            deviances = -2.0 * np.log(np.minimum(chances.to_numpy()[np.arange(y.size), y], 1.0))
        return pd.Series(np.sqrt(np.abs(deviances)), chances.index, name=kind)

    def simulate(self, seed: int | None = None) -> pd.Series:
        """New categories for the complete rows, at the estimates.

        In a cumulative model each effect is drawn from its posterior. Otherwise the effects stay at their estimates.
        """
        return self._model.decoded(super().simulate(seed))

    @abstractmethod
    def _chances(self, rows: Rows, posterior: bool, with_se: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each category's in each complete row, and their standard errors if those are wanted."""

    @abstractmethod
    def _predictors(self, new: Any, rows: Rows, kind: str, effects: str, alpha: float | None) -> Any: ...

    @abstractmethod
    def _partial_effects(self, alpha: float) -> list[pd.DataFrame]:
        """A table for each category."""

    @property
    @abstractmethod
    def _remarks(self) -> list[str]:
        """What the summary says of the categories."""

    @property
    def _model(self) -> Any:
        return self._problem.model

    @cached_property
    def _record(self) -> Record:
        found = record(self)
        return replace(found, notes=(*self._remarks, *found.notes))

    @cached_property
    def _obstacle(self) -> str | None:
        return "is not derived for a categorical response, so use the likelihood ratio"


class CumulativeFit(CategoricalFit):
    def _chances(self, rows: Rows, posterior: bool, with_se: bool) -> tuple[np.ndarray, np.ndarray]:
        found, last = np.full((2, len(self.categories), rows.size), np.nan), len(self.categories) - 1
        if posterior and rows.size:
            shrinkage, alpha = self._shrinkage, 0.05 if with_se else None
            for c in range(last + 1):
                own = replace(shrinkage, effects=Effects(self._about(c)))
                vars(own)["_posteriors"] = shrinkage._posteriors
                columns = own.predict(self._covariance, replace(rows, kept=None, is_coded=None), "mean", alpha)
                found[0, c], found[1, c] = columns["mean"], columns.get("se", np.nan)
        elif rows.size:
            (eta, *common), slopes = self._effects.channels(rows), [f"d{a}" for a in range(self._psi.size + 1)]
            for c in range(last + 1):
                at = self._model.derivatives([np.where(np.isinf(eta), np.nan, eta), *common], c, slopes * with_se)
                chance = np.exp(at["value"])
                found[0, c] = np.where(np.isinf(eta), c == np.where(eta > 0, last, 0), chance)
                found[1, c] = chance * self._standard_errors(rows, at) if with_se else np.nan
        return found[0], found[1]

    def _standard_errors(self, rows: Rows, slopes: dict[str, np.ndarray]) -> np.ndarray:
        """Of a function with these derivatives in the channels."""
        effects, own = self._effects, 0.0
        gradient = np.stack([x * slopes[f"d{a}"] for a, x in effects.parameter_loadings(rows)], axis=1)
        if not effects.sample.is_ordinary:
            gradient += slopes["d0"][:, None] * effects.drift[rows.strata, 0]
            own = slopes["d0"] ** 2 * effects.covariances(False)[rows.strata, 0, 0]
        return np.sqrt(own + np.maximum(np.einsum("ij,ij->i", gradient @ self._covariance.matrix, gradient), 0.0))

    def _predictors(self, new: Any, rows: Rows, kind: str, effects: str, alpha: float | None) -> Any:
        return Fit.predict(self, new, kind, effects=effects, interval=alpha is not None, alpha=alpha or 0.05)

    def _partial_effects(self, alpha: float) -> list[pd.DataFrame]:
        estimates = map(self._about, range(len(self.categories)))
        return [partial_effects(estimate, self._covariance, lambda: self._law, alpha) for estimate in estimates]

    def _about(self, category: int) -> Estimate:
        """The estimate, of a model whose mean is the chance of that category."""
        problem = replace(self._problem, model=self._model.sized(self._model.labels, category))
        return replace(self._estimate, held=replace(self._estimate.held, problem=problem))

    @property
    def _remarks(self) -> list[str]:
        names, level = self._model.names, "intercept" if self._problem.sample.is_ordinary else "stratum effect"
        first = f"{self._model.cutpoints}[{names[0]}|{names[1]}]"
        return [f"Categories: {' < '.join(names)}. The {level} absorbs {first}, which is held at 0."]
