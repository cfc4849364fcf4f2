"""What a fit estimated, how, and on which rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..data.checks import Omission
from ..estimation.estimate import Estimate
from ..estimation.options import Options
from ..estimation.problem import Problem
from ..inference.covariance import Covariance
from ..parameters import Parameters
from ..remote import gathered
from .coefficients import Coefficients


@dataclass(frozen=True, repr=False, eq=False)
class Estimates(Coefficients):
    _estimate: Estimate
    _covariance: Covariance
    _options: Options

    def __post_init__(self) -> None:
        if self._options.client is not None:  # the summary is then at hand after the client has closed
            getattr(self, "_record", None)

    @property
    def model(self) -> str:
        """The model's name."""
        return self._problem.model.name

    @property
    def method(self) -> str:
        """The method used; never ``"auto"``."""
        return self._estimate.method

    @property
    def llf(self) -> float:
        """The method's log-likelihood at the estimate, with all constants."""
        return self._estimate.peak.loglik

    @cached_property
    def nobs(self) -> int:
        """The number of rows used."""
        return int(self._problem.sample.sizes[self._problem.design.numbers].sum())

    @property
    def nstrata(self) -> int:
        """The number of strata used."""
        return self._problem.design.strata if self._problem.sample.strata.name else 0

    @property
    def plug_in(self) -> pd.Series | None:
        """The plug-in that the log-likelihood is held at, if it depends on one."""
        held = self._estimate.held.plug_in
        return None if held is None else self._labelled(self._problem.parameters.declared(held))

    @cached_property
    def dropped(self) -> tuple[Omission, ...]:
        """What was left out: each entry has a ``reason``, and the labels of its ``rows`` and ``strata``."""
        return tuple(replace(left, rows=gathered(left.rows), strata=gathered(left.strata)) for left in self._omissions)

    @property
    def _omissions(self) -> tuple[Omission, ...]:
        """On a cluster their labels are still on the workers, and can only be counted."""
        return (*self._problem.sample.missing, *self._problem.set_aside)

    @property
    def _problem(self) -> Problem:
        return self._estimate.problem

    @property
    def _parameters(self) -> Parameters:
        return self._problem.parameters

    @property
    def _psi(self) -> np.ndarray:
        return self._estimate.psi

    @property
    def _boundary(self) -> tuple[str, ...]:
        return self._estimate.boundary

    @property
    def _terms(self) -> dict[str, list[str]]:
        return self._problem.sample.terms.by_term(self._parameters.names)
