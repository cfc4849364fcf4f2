"""The result of a composite-likelihood fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arguments import require_choice
from ..data.checks import Omission
from ..errors import OptionError
from ..inference.covariance import Covariance
from ..inference.hypothesis import ParameterTest, critical_value
from ..parameters import Parameters
from ..results.coefficients import Coefficients
from ..results.summary import Summary
from ..wording import listed
from .climb import Summit
from .estimation import names
from .godambe import Godambe
from .likelihood import CompositeLikelihood
from .objective import Objective
from .ratio import Ratios, RatioTest
from .summary import summarise


@dataclass(frozen=True, repr=False, eq=False)
class CompositeFit(Coefficients):
    """Estimates and Godambe inference, under statsmodels' names. Print ``summary()`` for an overview.

    A parameter that is fixed, or whose estimate is on a boundary, has NaN for its standard error, and inference on
    the others takes it as known.
    """

    likelihood: CompositeLikelihood
    _summit: Summit
    _godambe: Godambe

    @property
    def model(self) -> str:
        """The model's name."""
        return self._objective.model.name

    @property
    def method(self) -> str:
        """The likelihood used; never ``"auto"``."""
        return self._objective.scheme.method

    @property
    def cov_type(self) -> str:
        """How J was found, as a value of ``vcov``."""
        return self._godambe.kind

    @property
    def params(self) -> pd.Series:
        """Coefficients under their formula names, then the declared parameters."""
        psi = np.where(self._summit.ends == 0, self._psi, np.copysign(np.inf, self._summit.ends))
        found = pd.Series(self._parameters.declared(psi), self.likelihood.names)
        found.update(pd.Series(self._objective.options.fixed or {}, dtype=float))
        return found

    @property
    def llf(self) -> float:
        """The composite log-likelihood at the estimate, with all constants."""
        return self._summit.at.loglik

    @property
    def nobs(self) -> int:
        """The number of rows that are in some component."""
        return len(self._objective.scheme.used)

    @property
    def boundary(self) -> list[str]:
        """The parameters whose estimates are at an end of their support."""
        return list(names(self._objective, self._summit.ends != 0))

    @property
    def effective_parameters(self) -> float:
        """The trace of H^-1 J, which is the number of parameters if the likelihood is a true one."""
        return float(np.sum(self._godambe.naive * self._godambe.J))

    @property
    def clic(self) -> float:
        """The composite information criterion, -2 llf + 2 tr(H^-1 J). Compare it only on the same components."""
        return 2 * (self.effective_parameters - self.llf)

    @cached_property
    def dropped(self) -> tuple[Omission, ...]:
        """What was left out: each entry has a ``reason``, and the labels of its ``rows``."""
        sites = self._objective.sites
        unused = sites.labels.delete(self._objective.scheme.used)
        return (*sites.missing, *([Omission("in no component", unused)] if len(unused) else []))

    def information(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The sensitivity H and the variability J at the estimate."""
        return self.likelihood._declared(self._godambe, self._psi)

    def efficiency(self) -> pd.Series:
        """For each parameter, the full likelihood's asymptotic variance over this one's, at the estimate."""
        return self.likelihood._efficiency(self._psi, self._godambe.free)

    def loglik(self, params: Any) -> float:
        """The composite log-likelihood at values given by name or in the order of ``params``."""
        return self.likelihood.loglik(params)

    def simulate(self, seed: int | None = None) -> pd.Series:
        """New responses for the complete rows, from a new field drawn at the estimates."""
        return self.likelihood.simulate(self.params, seed)

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Intervals with coverage 1 - alpha, by ``"wald"`` or by inverting the adjusted ``"likelihood"`` ratio.

        A Wald interval for a bounded parameter is made on the log or logit scale, so it stays within the bounds.
        """
        require_choice("method", method, ("wald", "likelihood"))
        z, se, limits = critical_value(alpha, self._godambe.df), np.where(self._at_bound, np.nan, self._working_se), {}
        for name, target in (("lower", z), ("upper", -z)):
            ends = self._psi - target * se
            if method == "likelihood":
                ends[self._godambe.free] = [
                    self._ratios.limit(j, se[j], target) for j in np.flatnonzero(se > 0).tolist()
                ]
            limits[name] = self._parameters.declared(ends)
        return pd.DataFrame(limits, self.likelihood.names)

    def test(self, name: str, value: float = 0.0) -> ParameterTest:
        """Wald and adjusted likelihood-ratio tests that one parameter equals ``value``."""
        j = self._parameters.position(name)
        null = self._null({name: value})[j]
        wald = float((self._psi[j] - null) / self._working_se[j])
        r = self._ratios.root(j, null, self._psi)[0] if abs(wald) > 1e-3 else wald  # else it is mostly rounding
        return ParameterTest(
            name, float(value), float(self.params.iloc[j]), wald, r, self._godambe.df, self._godambe.df
        )

    def ratio_test(self, null: Mapping[str, float] | Sequence[str] | str) -> RatioTest:
        """Test that some parameters have the given values, or that those named are all zero."""
        values = null if isinstance(null, Mapping) else dict.fromkeys([null] if isinstance(null, str) else null, 0.0)
        if not values:
            raise OptionError("The hypothesis names no parameter.")
        return self._ratios.test(dict(values), self._null(values))

    def summary(self, alpha: float = 0.05) -> Summary:
        """A table of the estimates, with what was fitted."""
        return summarise(self, alpha)

    def __repr__(self) -> str:
        estimates = ", ".join(f"{name}={value:.4g}" for name, value in self.params.items())
        return f"<Fit of {self.model} by the {self.method} likelihood: {estimates}>"

    def _null(self, values: Mapping[str, float]) -> np.ndarray:
        null = self.likelihood._values(values, ends=False)
        if (held := ~np.isnan(null) & ~self._godambe.free).any():
            raise OptionError(f"{listed(names(self._objective, held))} is fixed or on a boundary, so it has no test.")
        return null

    @property
    def _objective(self) -> Objective:
        return self.likelihood._objective

    @property
    def _psi(self) -> np.ndarray:
        return self._summit.at.psi

    @property
    def _ratios(self) -> Ratios:
        return Ratios(self._objective, self._summit.at, self._godambe)

    @property
    def _parameters(self) -> Parameters:
        return self._objective.parameters

    @property
    def _boundary(self) -> tuple[str, ...]:
        """Fixed parameters too, since they have no standard error either."""
        return tuple(names(self._objective, ~self._godambe.free))

    @property
    def _terms(self) -> dict[str, list[str]]:
        return self._objective.sites.terms.by_term()

    @cached_property
    def _covariance(self) -> Covariance:  # type: ignore[override]
        matrix, found = np.zeros((self._psi.size,) * 2), self._godambe
        matrix[np.ix_(found.free, found.free)] = found.covariance
        return Covariance(found.kind, matrix, found.description, df=found.df)
