"""Stratum effects, predictions and residuals."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from ..arguments import require_choice
from ..data.new_rows import Rows, new_rows
from ..data.sample import Sample
from ..errors import DataError, OptionError
from ..inference import prediction, residuals
from ..inference.effects import Effects
from ..inference.hypothesis import critical_value
from ..inference.shrinkage import Shrinkage
from ..remote import combined, mapped, pieces_of, pooled, refuse
from ..support import REAL
from ..wording import listed
from .plots import plot_strata
from .replicates import Replicates


class Predictions(Replicates):
    @property
    def effects(self) -> pd.DataFrame:
        """Each stratum's ``effect`` with its ``se`` and number of ``rows``, under the stratum's label.

        The effect maximises the stratum's likelihood at ``params``, so that of a constant stratum is infinite. The
        standard error includes the error in ``params``. A slope on t adds the columns ``slope[t]`` and ``se[t]``, and
        a declared effect such as sigma adds ``sigma`` and ``se[sigma]``.
        """
        if self._problem.sample.is_ordinary:
            cause = "That method estimates none" if self._problem.sample.strata.name else "The formula has no '|'"
            raise OptionError(f"{cause}, so the fit has no stratum effects.")
        return self._problem.sample.in_order(self._effect_table(self._problem.sample), by_stratum=True)

    @mapped()
    def _effect_table(self, sample: Sample) -> pd.DataFrame:
        found = self._effects
        carried = np.einsum("sej,sej->se", found.drift @ self._covariance.matrix, found.drift)
        se = np.sqrt(np.einsum("see->se", found.covariances(self.cov_type != "model")) + np.maximum(carried, 0.0))
        columns = {}
        for number, (name, label, support) in enumerate(self._effect_columns):
            with np.errstate(all="ignore"):
                columns[name] = support.declared(found.values[:, number])
                columns[label] = se[:, number] * support.slope(columns[name])
        return pd.DataFrame(columns | {"rows": sample.sizes}, sample.strata.labels)

    def plot_effects(self, column: str | None = None, *, alpha: float = 0.05, ax: Any = None) -> Any:
        """Draw a column of ``effects`` in order of size, with intervals, and return the axes. Up to 40 are labelled."""
        table, known = self.effects, {name: (label, support) for name, label, support in self._effect_columns}
        require_choice("column", name := column or next(iter(known)), tuple(known))
        label, support = known[name]
        reach = critical_value(alpha, self._covariance.df) * table[label] / support.slope(table[name])
        lower, upper = (support.declared(support.working(table[name]) + side) for side in (-reach, reach))
        return plot_strata(table[[name]].assign(lower=lower.array, upper=upper.array), alpha, ax)

    def predict(
        self,
        new: Any = None,
        kind: str = "mean",
        *,
        effects: str = "estimated",
        interval: bool = False,
        alpha: float = 0.05,
        unseen: str = "nan",
    ) -> pd.Series | pd.DataFrame:
        """One prediction for each row of a table, or for each complete row of the data, at ``params``.

        Parameters
        ----------
        new
            A table with the covariates, offsets and strata. Lags are made from its own rows, unless it has them as
            columns named like the terms. An incomplete row gives NaN.
        kind
            The response's ``"mean"``, the predictor (``"link"``), or the predictor without the effect (``"index"``),
            which does not need the stratum to be known.
        effects
            ``"estimated"`` takes each stratum's own. ``"posterior"`` averages over it under a law fitted to all the
            strata, which predicts better in short ones, and gives an unseen stratum the average over that law.
        interval
            Give a table with ``se``, ``lower`` and ``upper`` too: a confidence interval with coverage 1 - alpha.
        unseen
            Whether a stratum or a level with no prediction, being new, gives ``"nan"`` or an ``"error"``.
        """
        require_choice("kind", kind, ("mean", "link", "index"))
        return self._predict(self._predictions, new, kind, effects, interval, alpha, unseen)

    def _predict(
        self,
        table_for: Callable[..., Any],
        new: Any,
        kind: str,
        effects: str,
        interval: bool,
        alpha: float,
        unseen: str,
    ) -> Any:
        require_choice("effects", effects, ("estimated", "posterior"))
        require_choice("unseen", unseen, ("nan", "error"))
        if pieces_of(sample := self._problem.sample) and effects == "posterior":
            refuse()
        table = table_for(sample, new, kind, effects, interval, alpha, unseen)
        return sample.in_order(table) if new is None else combined(table, _first_known)

    @mapped()
    def _predictions(
        self, sample: Sample, new: Any, kind: str, effects: str, interval: bool, alpha: float, unseen: str
    ) -> Any:
        model = self._problem.model
        if kind == "mean":
            prediction.require_mean(model, "predictions of it")
        shrinkage = self._shrinkage if effects == "posterior" and kind != "index" else None
        rows = Rows.of(sample) if new is None else new_rows(model, sample, new, kind, unseen == "error")
        if unseen == "error" and not shrinkage:
            self._require_seen(rows)
        if not rows.size:
            columns = {name: np.full(len(rows.index), np.nan) for name in (kind, "se", "lower", "upper")}
        elif shrinkage:
            columns = shrinkage.predict(self._covariance, rows, kind, alpha if interval else None)
        else:
            columns = prediction.predict(self._effects, self._covariance, rows, kind, alpha if interval else None)
        return pd.DataFrame(columns, rows.index) if interval else pd.Series(columns[kind], rows.index, name=kind)

    def _require_seen(self, rows: Rows) -> None:
        if (labels := pooled(rows.unseen, _unseen_by_all)) is not None:
            raise DataError(f"The fit has no effect for {listed(labels, 5)} of {self._problem.sample.strata.name!r}.")

    def residuals(self, kind: str = "response") -> pd.Series:
        """For each complete row: ``"response"``, ``"pearson"``, ``"deviance"``, or its ``"score"`` in the predictor."""
        require_choice("kind", kind, residuals.KINDS)
        return self._problem.sample.in_order(self._residuals(self._problem.sample, kind))

    @mapped()
    def _residuals(self, sample: Sample, kind: str) -> pd.Series:
        return pd.Series(residuals.residuals(self._effects, kind), sample.frame.index, name=kind)

    @property
    def _effect_columns(self) -> list[tuple[str, str, Any]]:
        """For each effect, its column, that of its standard error, and its support."""
        sample = self._problem.sample
        return [
            *[("effect", "se", REAL)] * sample.has_effect,
            *((f"slope[{name}]", f"se[{name}]", REAL) for name in sample.slopes),
            *((name, f"se[{name}]", support) for name, support in self._problem.model.effects.items()),
        ]

    @cached_property
    def _effects(self) -> Effects:
        return Effects(self._estimate)

    @cached_property
    def _shrinkage(self) -> Shrinkage:
        problem = self._problem
        if problem.has_several_effects or "lag" in problem.model.supplied or not problem.kernel("integrated_tied"):
            raise OptionError("effects='posterior' needs a fitted law for one effect a stratum, and this fit has none.")
        if problem.sample.is_fractional:
            raise OptionError(f"effects='posterior' needs the whole law of {problem.sample.response!r}, not its mean.")
        return Shrinkage(self._effects, self._law.unselected("the law of the effects"))


def _first_known(tables: list[Any]) -> Any:
    """Each piece of the data predicts for the strata that it holds."""
    return reduce(lambda found, other: found.where(found.notna().to_numpy(), other.to_numpy()), tables)


def _unseen_by_all(labels: list[Any]) -> pd.Index | None:
    shared = () if any(found is None for found in labels) else reduce(pd.Index.intersection, labels)
    return shared if len(shared) else None
