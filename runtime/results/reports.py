"""The summary, the ratios and the plot of coefficients, for a fit or a saved one."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import OptionError
from .coefficients import Coefficients
from .plots import plot_intervals
from .record import Record
from .summary import Summary, summarise


class Reports(Coefficients):
    @property
    @abstractmethod
    def _record(self) -> Record: ...

    @property
    @abstractmethod
    def _ratio(self) -> str | None:
        """What the exponential of a coefficient is, if it means anything."""

    @property
    def formula(self) -> str:
        """The formula as it was given; empty for a fit from arrays."""
        return self._record.formula

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences under the summary: what was done, and what was left out."""
        return self._record.notes

    def summary(self, alpha: float = 0.05) -> Summary:
        """A table of the estimates, with what was fitted and why."""
        return self._summary(alpha)

    def ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """The exponential of each main coefficient, with its ``se``, ``z``, ``pvalue``, ``lower`` and ``upper``.

        The first column is named for what that is in the model: ``odds ratio``, ``rate ratio``, ``hazard ratio``,
        ``mean ratio`` or just ``ratio``. The test is of a ratio of one, and the limits are those of the coefficient.
        """
        if self._ratio is None:
            raise OptionError(
                f"The exponential of a {self._record.model} coefficient is not a ratio of odds, rates, hazards or "
                "means. partial_effects() gives effects on the scale of the response."
            )
        table = self.tidy(alpha).set_index("term").rename_axis(None)[: self._parameters.leading]
        with np.errstate(over="ignore"):
            table = table.assign(**{name: np.exp(table[name]) for name in ("estimate", "lower", "upper")})
        return table.assign(se=table["se"] * table["estimate"]).rename(columns={"estimate": self._ratio})

    def plot_coefficients(
        self, terms: Sequence[str] | None = None, *, ratios: bool = False, alpha: float = 0.05, ax: Any = None
    ) -> Any:
        """Draw coefficients, or their ``ratios``, with Wald intervals, and return the axes.

        ``terms`` names parameters or whole terms. By default it is every coefficient but an intercept.
        """
        return plot_intervals({"": self._chosen(terms, ratios, alpha)}, alpha, ratios, ax)

    def _chosen(self, terms: Sequence[str] | None, ratios: bool, alpha: float) -> pd.DataFrame:
        """Some rows of estimates and their limits, with the first column named for an axis."""
        table = self.ratios(alpha) if ratios else self.tidy(alpha).set_index("term")
        if terms is None:
            names = table.index[: self._parameters.coefficients]
            names = [name for name in names if name.rpartition(":")[2] != "Intercept"]
            return table.loc[names or table.index]
        names = [
            name for term in ([terms] if isinstance(terms, str) else terms) for name in self._terms.get(term, [term])
        ]
        for name in names:
            if self._parameters.position(name) >= len(table):
                raise OptionError(f"{name!r} is not a coefficient of the main formula, so it has no ratio.")
        return table.loc[names]

    def _summary(self, alpha: float, *beside: Any) -> Summary:
        statistic = "z" if self._covariance.df == math.inf else "t"
        return summarise(self._record, self.tidy(alpha), alpha, statistic, *beside)

    def _repr_html_(self) -> str | None:
        return self.summary()._repr_html_()

    def __repr__(self) -> str:
        estimates = ", ".join(f"{name}={value:.4g}" for name, value in self.params.items())
        return f"<{type(self).__name__} of {self._record.model} by {self._record.method}: {estimates}>"
