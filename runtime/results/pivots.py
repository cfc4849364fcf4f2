"""Tests and intervals for one scalar, to first order and beyond."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arguments import require_choice
from ..errors import OptionError
from ..higher_order.densities import Densities
from ..higher_order.exact import ExactDistribution
from ..higher_order.full import FullLikelihood, obstacle
from ..higher_order.interest import Coordinate, Interest, Target, interest_in
from ..higher_order.plots import plot_significance
from ..higher_order.scalar import Scalar, Test
from ..inference.hypothesis import critical_value
from ..wording import listed
from .estimates import Estimates

Targets = Target | Sequence[Target] | Mapping[str, Target] | None

_VERSIONS = ("rstar", "skovgaard")


class Pivots(Estimates):
    def conf_int(self, alpha: float = 0.05, method: str = "wald", of: Targets = None) -> pd.DataFrame:
        """1 - alpha intervals by ``"wald"``, ``"likelihood"``, ``"rstar"``, ``"skovgaard"`` or ``"exact"``.

        They are for every parameter, or ``of`` one that ``test`` takes, or a list or dict of those.
        A Wald interval for a bounded parameter is made on the log or logit scale, so it stays within the bounds.
        """
        require_choice("method", method, ("wald", "likelihood", *_VERSIONS, "exact"))
        df = self._covariance.ratio_df if method == "likelihood" else self._covariance.df
        z = critical_value(alpha, math.inf if method in _VERSIONS else df)
        at_end = self._limits_at_end(alpha) if method == "wald" else {}

        def limits(scalar: Scalar) -> Sequence[float]:
            if method == "exact":
                return self._exact(scalar.interest).conf_int(alpha)
            if method == "wald" and isinstance(scalar.interest, Coordinate) and scalar.interest.j in at_end:
                return at_end[scalar.interest.j]
            if method == "wald":
                found = [scalar.centre - z * scalar.se, scalar.centre + z * scalar.se]
            else:
                found = list(map(scalar.r_limit if method == "likelihood" else scalar.modified.limit, (z, -z)))
            return list(map(scalar.interest.declared, found))

        labels, scalars = self._scalars(of, method)
        return pd.DataFrame(list(map(limits, scalars)), labels, ["lower", "upper"])

    def test(self, name: Target, value: float = 0.0, method: str = "rstar") -> Test:
        """Test that a parameter, an expression such as ``"x1 / x2"``, or a function of ``params`` equals ``value``.

        The result has ``wald`` and ``r``. It computes ``score``, ``Q``, ``rstar`` and ``lugannani_rice`` on request,
        in the tangent exponential model or with ``method="skovgaard"`` by that approximation.
        """
        require_choice("method", method, _VERSIONS)
        return self._scalar(name, method).test(value)

    def median_unbiased(self, of: Targets = None, method: str = "rstar") -> pd.Series:
        """The values at which r* is zero, which are as likely to be above the truth as below it."""
        require_choice("method", method, _VERSIONS)
        labels, scalars = self._scalars(of, method)
        return pd.Series([scalar.interest.declared(scalar.modified.limit(0.0)) for scalar in scalars], labels)

    def significance(self, name: Target, values: Any = None, method: str = "rstar") -> pd.DataFrame:
        """At each value, the chance of an estimate below the one observed, by each statistic of ``test``.

        By default the values span the 99% interval from r*.
        """
        require_choice("method", method, _VERSIONS)
        scalar = self._scalar(name, method)
        if values is None:
            ends = [scalar.modified.limit(z) for z in (critical_value(0.01), -critical_value(0.01))]
            low, high = np.nan_to_num(ends, neginf=scalar.centre - 4 * scalar.se, posinf=scalar.centre + 4 * scalar.se)
            values = list(map(scalar.interest.declared, np.linspace(low, high, 61)))
        values = np.ravel(values).tolist()
        tails = [scalar.test(value).summary()["lower_tail"] for value in values]
        return pd.DataFrame(tails, pd.Index(values, name=scalar.interest.name))

    def plot_significance(
        self, name: Target, values: Any = None, *, alpha: float = 0.05, method: str = "rstar", ax: Any = None
    ) -> Any:
        """Draw ``significance``, with rules where the curves give 1 - alpha intervals. Returns the Matplotlib axes."""
        critical_value(alpha)
        return plot_significance(self.significance(name, values, method), alpha, ax)

    def exact_distribution(self, name: str) -> ExactDistribution:
        """In a location or location-scale model, the exact distribution for one parameter given the residuals."""
        return self._exact(self._scalar(name, "rstar").interest)

    def directions(self) -> pd.DataFrame:
        """V: how fast each response moves with each parameter, at the maximum-likelihood estimate."""
        full, parameters, sample = self._independent("V"), self._parameters, self._problem.sample
        if "sample_slope" not in self._problem.model.functions:
            raise OptionError(f"The {self.model} response is a count outside an exponential family, so it has no V.")
        rows, factors = full.rows, [*sample.covariates.values(), *[np.ones(sample.y.size)] * len(parameters.names)]
        speeds = full.canonical(False).directions[rows.common.channels]
        table = speeds.T * np.transpose(factors[: len(speeds)])[rows.positions] / parameters.slopes(full.peak.psi)
        order = np.argsort(np.arange(sample.y.size)[rows.positions])
        return pd.DataFrame(table, sample.frame.index[rows.positions], list(parameters.names)).iloc[order]

    def pstar(self, estimates: Any, params: Any = None) -> np.ndarray:
        """The normalised p* density of the estimate given the ancillary, if the truth is ``params``.

        ``estimates`` has a row for each point, and a column for each parameter. The truth is the fit's by default.
        """
        parameters, densities = self._parameters, self._densities("p*", params)
        points = np.array([parameters.working(point, "estimates") for point in self._points(estimates, "estimates")])
        return densities.pstar(points) / np.prod([parameters.slopes(point) for point in points], axis=1)

    def tangent_density(self, s: Any, params: Any = None) -> np.ndarray:
        """The density of the tangent exponential model where the data are y + V s, if the truth is ``params``."""
        densities = self._densities("The tangent exponential model", params)
        slopes = self._parameters.slopes(densities.peak.psi)
        return densities.tangent(self._points(s, "s") / slopes) / slopes.prod()

    @cached_property
    def _full(self) -> FullLikelihood:
        return FullLikelihood(self._estimate)

    @cached_property
    def _obstacle(self) -> str | None:
        """The sandwich that is chosen by default is none, since the user did not ask for it."""
        by_default = self._options.vcov == "auto" and self._covariance.kind == "sandwich"
        return obstacle(self._problem, self._covariance.kind != "model" and not by_default)

    def _independent(self, subject: str) -> FullLikelihood:
        if self._obstacle:
            raise OptionError(f"{subject} {self._obstacle}.")
        return self._full

    def _exact(self, interest: Interest) -> ExactDistribution:
        if not isinstance(interest, Coordinate):
            raise OptionError("The exact conditional distribution is for a parameter, not a function of them. Use r*.")
        return ExactDistribution(self._independent("The exact conditional distribution"), interest)

    def _scalar(self, target: Target, method: str) -> Scalar:
        interest = interest_in(target, self._parameters, self._estimate.psi, self._covariance.matrix)
        return Scalar(self._full, self._covariance, interest, self._obstacle, method == "skovgaard")

    def _scalars(self, of: Targets, method: str) -> tuple[list[str], list[Scalar]]:
        """Their labels too."""
        if isinstance(of, Mapping):
            return list(of), [self._scalar(target, method) for target in of.values()]
        of = self._parameters.names if of is None else of
        targets: list[Any] = list(of) if np.iterable(of) and not isinstance(of, str) else [of]
        scalars = [self._scalar(target, method) for target in targets]
        return [scalar.interest.name for scalar in scalars], scalars

    def _densities(self, subject: str, params: Any) -> Densities:
        truth = self._estimate.psi if params is None else self._parameters.working(params, "params")
        return Densities(self._independent(subject), truth)

    def _points(self, given: Any, argument: str) -> np.ndarray:
        names = list(self._parameters.names)
        try:
            if isinstance(given, Mapping | pd.DataFrame | pd.Series) and set(given.keys()) == set(names):
                given = np.stack(np.broadcast_arrays(*(given[name] for name in names)), axis=-1)
            points = np.asarray(given, float)
        except (TypeError, ValueError):
            points = np.zeros(0)
        if not (points.size and np.isfinite(points).all() and (len(names) == 1 or points.shape[-1:] == (len(names),))):
            raise OptionError(f"{argument} needs a finite number for each of {listed(names)} at each point.")
        return points.reshape(-1, len(names))
