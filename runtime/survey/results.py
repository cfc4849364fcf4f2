"""Estimates whose only inference is from their covariance."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..inference.covariance import Covariance
from ..parameters import Parameters
from ..results.coefficients import Coefficients
from ..results.layout import fixed, number
from ..results.summary import Summary, interval_columns, report


@dataclass(frozen=True, repr=False, eq=False)
class WaldEstimates(Coefficients):
    """Estimates under statsmodels' names. Intervals and tests use t distributions on ``df`` degrees of freedom."""

    _title: str
    _scales: Parameters
    _point: np.ndarray  # on the working scale
    _covariance: Covariance
    _formula: dict[str, list[str]]  # the coefficients of each term
    _notes: tuple[str, ...]
    nobs: int | pd.Series

    @property
    def df(self) -> float | pd.Series:
        """The degrees of freedom of tests and intervals."""
        return self._covariance.df

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals, made on the log or logit scale for a bounded parameter."""
        return self.tidy(alpha)[["lower", "upper"]].set_axis(list(self._parameters.names))

    def summary(self, alpha: float = 0.05) -> Summary:
        """A table of the estimates, with how their variance was found."""
        columns = {
            "estimate": map(number, self.params),
            "std err": map(number, self.bse),
            **self._middle_columns(),
            **interval_columns(self.conf_int(alpha), alpha),
        }
        notes = [f"Variance: {self._covariance.description}.", *self._notes]
        return report(self._title, self._parameters.names, columns, notes)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _middle_columns(self) -> dict[str, Iterable[str]]:
        return {"t": (fixed(t, 3) for t in self.tvalues), "P>|t|": (fixed(p, 3) for p in self.pvalues)}

    @property
    def _parameters(self) -> Parameters:
        return self._scales

    @property
    def _psi(self) -> np.ndarray:
        return self._point

    @property
    def _boundary(self) -> tuple[str, ...]:
        return ()

    @property
    def _terms(self) -> dict[str, list[str]]:
        return self._formula
