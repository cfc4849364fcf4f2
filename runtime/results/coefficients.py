"""What follows from the estimates and their covariance alone, so that a saved fit has it too."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from ..inference import joint, restrictions
from ..inference.covariance import Covariance
from ..inference.hypothesis import critical_value, two_sided
from ..inference.wald import wald_columns
from ..parameters import Parameters


class Coefficients(ABC):
    _covariance: Covariance

    @property
    @abstractmethod
    def _parameters(self) -> Parameters: ...

    @property
    @abstractmethod
    def _psi(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def _boundary(self) -> tuple[str, ...]:
        """The parameters that are at an end of their range."""

    @property
    @abstractmethod
    def _terms(self) -> dict[str, list[str]]:
        """The coefficients of each term of the formula."""

    @property
    def params(self) -> pd.Series:
        """Coefficients under their formula names, then common parameters on their declared scale."""
        ends = np.copysign(np.inf, self._psi)
        return self._labelled(self._parameters.declared(np.where(self._at_bound, ends, self._psi)))

    @property
    def bse(self) -> pd.Series:
        """Standard errors of ``params``; NaN for one that is at an end of its range."""
        return self._labelled(self._working_se * self._slopes)

    @property
    def tvalues(self) -> pd.Series:
        """Wald statistics for zero; NaN for a bounded parameter, which has no such test."""
        return (self.params / self.bse).mask(self._parameters.bounded)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of ``tvalues``."""
        return self.tvalues.map(lambda z: two_sided(z, self._covariance.df))

    @property
    def cov_type(self) -> str:
        """``"model"``, ``"sandwich"``, ``"cluster"`` or ``"design"``."""
        return self._covariance.kind

    def cov_params(self) -> pd.DataFrame:
        """The covariance of ``params``."""
        names = list(self._parameters.names)
        return pd.DataFrame(self._covariance.matrix * np.outer(self._slopes, self._slopes), names, names)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each parameter: ``term``, ``estimate``, ``se``, ``z``, ``pvalue``, ``lower`` and ``upper``."""
        reach = critical_value(alpha, self._covariance.df) * self._working_se
        lower, upper = (
            np.where(self._at_bound, np.nan, self._parameters.declared(self._psi + side)) for side in (-reach, reach)
        )
        for j, limits in self._limits_at_end(alpha).items():
            lower[j], upper[j] = limits
        columns = {"estimate": self.params, "se": self.bse, "z": self.tvalues, "pvalue": self.pvalues}
        return pd.DataFrame(columns | {"lower": lower, "upper": upper}).reset_index(names="term")

    def combine(self, *expressions: Any, alpha: float = 0.05) -> pd.DataFrame:
        """Estimates of functions of the parameters, with standard errors by the delta method.

        Each is text such as ``"x1 + 2 * x2"`` or ``"exp(x1) / x2"``, which is run as code, or a function of ``params``.
        """
        quantities = restrictions.expressions(expressions, self._parameters)
        values, jacobian = quantities.linearised(self._psi, self._working_se)
        se = np.sqrt(np.maximum(np.einsum("ij,ij->i", jacobian @ self._covariance.matrix, jacobian), 0.0))
        columns = {"estimate": values} | wald_columns(values, se, alpha, self._covariance.df)
        return pd.DataFrame(columns, list(quantities.labels))

    def wald_test(self, *hypotheses: Any) -> joint.JointTest:
        """The Wald test that all of some hypotheses hold.

        Each is the name of a parameter or of a term, whose coefficients are then zero; equations such as
        ``"x1 = x2, x3 / x4 = 2"``, which are run as code; a dict of values; or a function of ``params`` that is zero.
        """
        null = restrictions.hypotheses(hypotheses, self._parameters, self._terms)
        return joint.wald_test(self._psi, self._covariance, null)

    def _limits_at_end(self, alpha: float) -> dict[int, tuple[float, float]]:
        """By position, what stands in for the Wald interval of a parameter at an end of its range, if anything does."""
        return {}

    @property
    def _at_bound(self) -> np.ndarray:
        return np.array([name in self._boundary for name in self._parameters.names], bool)

    @property
    def _slopes(self) -> np.ndarray:
        return np.where(self._at_bound, np.nan, self._parameters.slopes(self._psi))

    @property
    def _working_se(self) -> np.ndarray:
        return np.sqrt(np.diag(self._covariance.matrix))

    def _labelled(self, values: np.ndarray) -> pd.Series:
        return pd.Series(values, list(self._parameters.names))
