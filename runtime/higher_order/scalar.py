"""Every statistic for one scalar of one fit. Each is computed when it is first asked for."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ..errors import ConvergenceError, OptionError, StratalikWarning
from ..inference.covariance import Covariance, curvature_covariance
from ..inference.hypothesis import ParameterTest, lower_tail, two_sided
from ..inference.likelihood_ratio import SignedRoot
from ..matrices import inverse, is_positive_definite
from .canonical import expected_information
from .full import ON_A_CLUSTER, FullLikelihood
from .interest import Coordinate, Interest
from .profile import Profile
from .rstar import Adjusted, ModifiedRoot


@dataclass(frozen=True)
class Scalar:
    """Values are on the working scale. The first-order statistics are the method's, under the fit's covariance."""

    full: FullLikelihood
    covariance: Covariance
    interest: Interest
    obstacle: str | None  # to higher-order inference
    skovgaard: bool

    @property
    def centre(self) -> float:
        psi = self.full.estimate.psi
        return math.copysign(math.inf, self.interest(psi)) if self._is_on_boundary else self.interest(psi)

    @cached_property
    def se(self) -> float:
        return math.nan if self._is_on_boundary else self._error(self.covariance.matrix)

    @property
    def is_ordinary(self) -> bool:
        return self.full.estimate.problem.sample.is_ordinary

    def wald(self, value: float) -> float:
        return (self.centre - value) / self.se

    def score(self, value: float) -> float:
        """Rao's statistic. A corrected or rescaled likelihood has no expected information, so takes its curvature."""
        if self._is_on_boundary:
            return math.nan
        at, information = self._profile.at(value), self._profile.peak.information
        if self._is_full and self.obstacle in (None, ON_A_CLUSTER):
            information = expected_information(self.full.rows, at.point.psi)
            if not (np.isfinite(information).all() and is_positive_definite(information)):
                return math.nan
        gradient = self.interest.derivatives(at.point.psi)[0]
        return at.slope * math.sqrt(gradient @ inverse(information) @ gradient) * self._rescaling

    def r(self, value: float) -> float:
        return float(self._root(value)) if self._root else self._profile.root(value) * self._rescaling

    def r_limit(self, target: float) -> float:
        return self._root.limit(target) if self._root else self._profile.solve(self.r, target)

    @cached_property
    def modified(self) -> ModifiedRoot:
        if self.obstacle:
            raise OptionError(f"r* {self.obstacle}.")
        profile = self._profile if self._is_full else self.full.profile(self.interest)
        root = ModifiedRoot(profile, self.full.canonical(self.skovgaard))
        if not self.is_ordinary and self.full.estimate.method != "profile" and not self._is_on_boundary:
            with suppress(ConvergenceError):
                if (gap := abs(root(self.centre).rstar)) > 1.0:
                    warnings.warn(
                        f"r* for {self.interest.name!r} is {gap:.1f} standard errors from the corrected estimate. "
                        "The strata are too many and too short for it, so use r or method='likelihood'.",
                        StratalikWarning,
                        stacklevel=2,
                    )
        return root

    def test(self, value: float) -> "Test":
        null, interest = self.interest.working(value), self.interest
        statistics = self.wald(null), self.r(null), self.covariance.df, self.covariance.ratio_df
        return Test(interest.name, float(value), interest.declared(self.centre), *statistics, _scalar=self)

    @property
    def _is_on_boundary(self) -> bool:
        return self.interest.name in self.full.estimate.boundary

    @property
    def _is_full(self) -> bool:
        """Whether the first-order statistics come from the likelihood that r* adjusts."""
        return self.is_ordinary and self.full.estimate.held is self.full.surface and not self.full.estimate.boundary

    @cached_property
    def _root(self) -> SignedRoot | None:
        """An ordinary model may have limits and several modes, which ``Profile`` steers clear of."""
        if self._is_full or not isinstance(self.interest, Coordinate):
            return None
        return SignedRoot(self.full.estimate, self.covariance, self.interest.j)

    @cached_property
    def _profile(self) -> Profile:
        if self._is_full:
            return self.full.profile(self.interest)
        estimate = self.full.estimate
        return Profile(estimate.curve, estimate.peak, self.interest, estimate.problem.sample.y.size)

    @cached_property
    def _rescaling(self) -> float:
        if self._is_full and self.covariance.kind == "model":
            return 1.0
        return self._error(curvature_covariance(self.full.estimate)) / self.se

    def _error(self, covariance: np.ndarray) -> float:
        gradient = self.interest.derivatives(self.full.estimate.psi)[0]
        return math.sqrt(gradient @ covariance @ gradient)


@dataclass(frozen=True, repr=False)
class Test(ParameterTest):
    """``wald`` and ``r``, and on request ``score``, ``Q``, ``rstar`` and ``lugannani_rice``.

    The last three come from the full likelihood, whichever method the fit used.
    """

    __test__ = False  # pytest collects classes by their names
    _scalar: Scalar = field(kw_only=True, compare=False)

    @cached_property
    def score(self) -> float:
        """The slope of the profile log-likelihood at ``value``, standardised by the information."""
        return self._scalar.score(self._scalar.interest.working(self.value))

    @property
    def score_pvalue(self) -> float:
        """The two-sided p-value of ``score``."""
        return two_sided(self.score, self.df)

    @property
    def full_r(self) -> float:
        """The root that r* adjusts. In an ordinary model it is ``r``."""
        return self._adjusted.r

    @property
    def Q(self) -> float:
        """The departure of the estimate from the hypothesis, in the local canonical parameter."""
        return self._adjusted.Q

    @property
    def rstar(self) -> float:
        """The modified root, r + log(Q / r) / r."""
        return self._adjusted.rstar

    @property
    def rstar_pvalue(self) -> float:
        """The two-sided p-value of ``rstar``."""
        return two_sided(self.rstar)

    @property
    def lugannani_rice(self) -> float:
        """The chance of an estimate below the one observed: an alternative to Phi(r*), and as accurate."""
        if math.isnan(tail := self._adjusted.lugannani_rice):
            raise ConvergenceError("The Lugannani-Rice formula is outside 0 to 1 here, as Q is far from r. Use rstar.")
        return tail

    def summary(self) -> pd.DataFrame:
        """Each ``statistic``, the ``lower_tail`` of the estimate that it gives, and its two-sided ``pvalue``."""
        adjusted = self._adjusted
        rows = {name: (getattr(self, name), self.df) for name in ("wald", "score")} | {"r": (self.r, self.r_df)}
        rows["rstar"] = adjusted.rstar, math.inf
        table = {name: (z, lower_tail(z, df), two_sided(z, df)) for name, (z, df) in rows.items()}
        tail = adjusted.lugannani_rice
        table["lugannani_rice"] = math.nan, tail, 2 * min(tail, 1 - tail)
        return pd.DataFrame.from_dict(table, "index", columns=["statistic", "lower_tail", "pvalue"])

    @cached_property
    def _adjusted(self) -> Adjusted:
        return self._scalar.modified(self._scalar.interest.working(self.value))

    def __repr__(self) -> str:
        """With strata r* takes a further fit, so it is left for ``summary``."""
        text = super().__repr__()
        if self._scalar.obstacle or not self._scalar.is_ordinary:
            return text
        try:
            return f"{text}\n  higher order     r* = {self.rstar:8.4f}   p = {self.rstar_pvalue:.4g}"
        except ConvergenceError as error:
            return f"{text}\n  {error}"
