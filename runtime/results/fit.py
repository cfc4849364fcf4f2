"""The result of a fit."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..data.sample import Omission
from ..estimation.methods import Estimate
from ..estimation.options import Options, require_choice
from ..estimation.problem import Problem
from ..inference.covariance import Covariance
from ..inference.effect_law import EffectLaw, effect_law
from ..inference.hypothesis import ParameterTest, critical_value, two_sided
from ..inference.likelihood_ratio import SignedRoot
from ..inference.partial_effects import partial_effects
from ..inference.simulation import estimate_bias, responses
from .summary import Summary, summarise


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """Estimates and inference, under statsmodels' names. Print ``summary()`` for an overview."""

    _estimate: Estimate
    _covariance: Covariance
    _options: Options

    @property
    def model(self) -> str:
        """The model's name."""
        return self._problem.model.name

    @property
    def method(self) -> str:
        """The method used; never ``"auto"``."""
        return self._estimate.method

    @property
    def params(self) -> pd.Series:
        """Coefficients under their formula names, then common parameters on their declared scale."""
        return self._labelled(self._problem.parameters.declared(self._estimate.psi))

    @property
    def bse(self) -> pd.Series:
        """Standard errors of ``params``."""
        return self._labelled(self._working_se * self._problem.parameters.slopes(self._estimate.psi))

    @property
    def tvalues(self) -> pd.Series:
        """Wald statistics for zero; NaN for a bounded parameter, which has no such test."""
        return (self.params / self.bse).mask(self._problem.parameters.bounded)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of ``tvalues``."""
        return self.tvalues.map(two_sided)

    @property
    def llf(self) -> float:
        """The method's log-likelihood at the estimate, with all constants."""
        return self._estimate.peak.loglik

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return int(self._problem.sample.strata.sizes[self._problem.design.numbers].sum())

    @property
    def nstrata(self) -> int:
        """The number of strata used."""
        return self._problem.design.strata

    @property
    def cov_type(self) -> str:
        """``"model"``, ``"sandwich"`` or ``"cluster"``."""
        return self._covariance.kind

    @property
    def plug_in(self) -> pd.Series | None:
        """The plug-in that the log-likelihood is held at, if it depends on one."""
        held = self._estimate.held.plug_in
        return None if held is None else self._labelled(self._problem.parameters.declared(held))

    @cached_property
    def dropped(self) -> tuple[Omission, ...]:
        """What was left out: each entry has a ``reason``, and the labels of its ``rows`` and ``strata``."""
        sample = self._problem.sample
        return (*sample.missing, *(sample.set_aside if self._problem.varying is None else ()))

    def cov_params(self) -> pd.DataFrame:
        """The covariance of ``params``."""
        names, slopes = list(self._problem.parameters.names), self._problem.parameters.slopes(self._estimate.psi)
        return pd.DataFrame(self._covariance.matrix * np.outer(slopes, slopes), names, names)

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Intervals with coverage 1 - alpha, by ``"wald"`` or by inverting the ``"likelihood"`` ratio.

        A Wald interval for a bounded parameter is made on the log or logit scale, so it stays within the bounds.
        """
        require_choice("method", method, ("wald", "likelihood"))
        z, psi, parameters = critical_value(alpha), self._estimate.psi, self._problem.parameters
        limits = {}
        for name, target in (("lower", z), ("upper", -z)):
            if method == "wald":
                limits[name] = parameters.declared(psi - target * self._working_se)
            else:
                limits[name] = parameters.declared(np.array([self._root(j).limit(target) for j in range(psi.size)]))
        return pd.DataFrame(limits, list(parameters.names))

    def test(self, name: str, value: float = 0.0) -> ParameterTest:
        """Wald and likelihood-ratio tests that one parameter equals ``value``."""
        parameters = self._problem.parameters
        j = parameters.position(name)
        null = parameters.working_value(j, value)
        wald = (self._estimate.psi[j] - null) / math.sqrt(self._covariance.matrix[j, j])
        return ParameterTest(name, float(value), float(self.params.iloc[j]), float(wald), float(self._root(j)(null)))

    def loglik(self, params: Any) -> float:
        """The method's log-likelihood, with the plug-in held, at values given by name or in the order of ``params``."""
        psi = self._problem.parameters.working(params, "params")
        return self._estimate.curve.checked(psi, self._estimate.peak).loglik

    def partial_effects(self, alpha: float = 0.05) -> pd.DataFrame:
        """The average over all rows of each variable's effect on the mean response, corrected for bias.

        It is a slope for a numeric variable, and a difference for a binary or categorical one. A variable that is in
        several terms has one effect, through all of them. The columns are ``contrast``, ``effect``, ``se``, ``z``,
        ``pvalue``, ``lower`` and ``upper``.
        """
        return partial_effects(self._estimate, self._covariance, self._law, alpha)

    def simulate(self, seed: int | None = None) -> pd.Series:
        """New responses for the complete rows, at the estimates and with each effect drawn from its posterior."""
        sample = self._problem.sample
        return pd.Series(next(responses(self._estimate, self._law, seed)), sample.frame.index, name=sample.response)

    def estimate_bias(self, replications: int = 200, seed: int | None = 0) -> pd.DataFrame:
        """The bias that remains on this design, from refitting responses simulated at the estimates.

        The columns are ``estimate``, ``bias`` with its Monte Carlo error ``bias_se``, the ``coverage`` of 95% Wald
        intervals, and how many refits were ``failures``.
        """
        return estimate_bias(self._estimate, self._law, self._options, replications, seed)

    def summary(self, alpha: float = 0.05, *, compare: bool = False) -> Summary:
        """A table of the estimates, with what was fitted and why. ``compare`` adds maximum likelihood beside them."""
        return summarise(self, alpha, compare)

    def __repr__(self) -> str:
        estimates = ", ".join(f"{name}={value:.4g}" for name, value in self.params.items())
        return f"<Fit of {self.model} by {self.method}: {estimates}>"

    @property
    def _problem(self) -> Problem:
        return self._estimate.problem

    @cached_property
    def _law(self) -> EffectLaw:
        return effect_law(self._estimate)

    @property
    def _working_se(self) -> np.ndarray:
        return np.sqrt(np.diag(self._covariance.matrix))

    def _root(self, j: int) -> SignedRoot:
        return SignedRoot(self._estimate, self._covariance, j)

    def _labelled(self, values: np.ndarray) -> pd.Series:
        return pd.Series(values, list(self._problem.parameters.names))
