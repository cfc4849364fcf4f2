"""The result of ``empirical_likelihood``."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..errors import OptionError
from ..figures import as_text, axes
from ..inference.hypothesis import critical_value
from ..matrices import inverse
from ..parameters import Parameters
from ..results.layout import fixed, number
from ..results.summary import Summary, interval_columns, report
from ..wording import listed
from .profile import Point, Profile


@dataclass(frozen=True)
class RatioTest:
    """``statistic`` is -2 log of the ratio. Divided by ``deff``, which is 1 without a design, it is chi-squared."""

    hypothesis: str
    statistic: float
    df: float
    deff: float = 1.0

    @classmethod
    def of(cls, hypothesis: str, statistic: float, count: int, effects: np.ndarray) -> "RatioTest":
        """Satterthwaite's approximation, from a matrix whose eigenvalues weight ``count`` chi-squared variables."""
        total, squares = float(np.trace(effects)), float(np.trace(effects @ effects))
        return cls(hypothesis, max(statistic, 0.0), min(round(total**2 / squares, 6), count), round(squares / total, 9))

    @property
    def pvalue(self) -> float:
        """The upper tail of that chi-squared distribution, on ``df`` degrees of freedom."""
        return float(chdtrc(self.df, self.statistic / self.deff))

    def __repr__(self) -> str:
        divided = "" if self.deff == 1 else f" / design effect {self.deff:.4g}"
        verdict = f"on {self.df:.3g} df, p = {self.pvalue:.4g}"
        return f"Test of {self.hypothesis}: statistic {self.statistic:.4g}{divided} {verdict}"


@dataclass(frozen=True, repr=False, eq=False)
class EmpiricalLikelihood:
    """Estimates, with tests and intervals from the profile empirical likelihood ratio."""

    _title: str
    _profile: Profile
    _best: Point
    _floor: float  # the statistic under the known constraints alone
    _jacobian: np.ndarray  # of the sum of the equations
    _spread: np.ndarray  # its covariance as the likelihood sees it
    _variance: np.ndarray  # and under the design
    _index: pd.Index
    _notes: tuple[str, ...]

    @property
    def params(self) -> pd.Series:
        """The estimates, on their declared scale."""
        return self._labelled(self._parameters.declared(self._best.psi))

    @property
    def bse(self) -> pd.Series:
        """Large-sample standard errors. The intervals do not use them."""
        return self._labelled(np.sqrt(np.diag(self.cov_params())))

    @property
    def deff(self) -> pd.Series:
        """The design effect that each parameter's statistic is divided by."""
        return self._labelled(np.diag(self._covariance) / np.diag(self._simple))

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._profile.function.rows.size

    @property
    def probabilities(self) -> pd.Series:
        """The probability of each row at the estimate."""
        return pd.Series(self._best.tilt.weights / self._index.size, self._index)

    def cov_params(self) -> pd.DataFrame:
        """The large-sample covariance of ``params``."""
        names, slopes = list(self._parameters.names), self._parameters.slopes(self._best.psi)
        return pd.DataFrame(self._covariance * np.outer(slopes, slopes), names, names)

    def test(self, name: str | float | Mapping[str, float], value: float = 0.0) -> RatioTest:
        """Test ``("x", 1.0)``, several values at once as ``{"x": 1.0, "z": 0.0}``, or a sole parameter as ``1.0``.

        The other parameters are profiled out. Where no probabilities on the rows can satisfy the hypothesis, the
        statistic is infinite and the p-value 0.
        """
        null: dict[str, Any] = (
            dict(name) if isinstance(name, Mapping) else {name: value} if isinstance(name, str) else {}
        )
        null = null or {self._chosen(None): name}
        held = np.array([self._parameters.position(key) for key in null])
        values = np.array([self._parameters.working_value(j, v) for j, v in zip(held, null.values(), strict=True)])
        point, block = self._profile.constrained(self._best, held, values), np.ix_(held, held)
        hypothesis = ", ".join(f"{key} = {given:g}" for key, given in null.items())
        effects = inverse(self._simple[block]) @ self._covariance[block]
        return RatioTest.of(hypothesis, self._rise(point), held.size, effects)

    def test_overidentification(self) -> RatioTest:
        """Test that the equations beyond the number of parameters hold too."""
        if not self._surplus:
            raise OptionError("There are no more equations than parameters, so none is left to test.")
        effects = inverse(self._spread) @ (self._variance - self._jacobian @ self._left_inverse @ self._variance)
        return RatioTest.of("the surplus equations", self._best.tilt.statistic - self._floor, self._surplus, effects)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The values of each parameter that its test accepts at level ``alpha``."""
        limits = np.array([self._limits(j, critical_value(alpha)) for j in range(self._best.psi.size)])
        lower, upper = (self._labelled(self._parameters.declared(end)) for end in limits.T)
        return pd.DataFrame({"lower": lower, "upper": upper})

    def plot(self, name: str | None = None, alpha: float = 0.05, ax: Any = None) -> Any:
        """Draw one parameter's statistic, over any design effect, with its interval. Return the Matplotlib axes."""
        j, z = self._parameters.position(name := self._chosen(name)), critical_value(alpha)
        centre, declared = self._best.psi[j], self._parameters.supports[j].declared
        limits, reach = self._limits(j, z), 10.0 * math.sqrt(self._covariance[j, j])
        curve, deff = {centre: 0.0}, self.deff.iloc[j]
        for end in np.clip(self._limits(j, z + 0.7), centre - reach, centre + reach):
            for value in np.linspace(centre, end, 31)[1:]:
                curve[value] = self._rise(self._profile.constrained(self._best, np.array([j]), value)) / deff
        ax, grid = axes(ax), np.array(sorted(curve))
        (line,) = ax.plot(declared(grid), [curve[value] for value in grid])
        ends, label = declared(np.clip(limits, grid[0], grid[-1])), f"{100 * (1 - alpha):g}% interval"
        ax.axhline(z**2, color="grey", linestyle=":")
        ax.axvspan(*ends, color=line.get_color(), alpha=0.12, linewidth=0, label=label)
        ax.set(xlabel=as_text(name), ylabel="-2 log ratio" + " / design effect" * self._has_design, title=self._title)
        ax.set_ylim(bottom=0)
        ax.legend(loc="upper center")
        return ax

    def summary(self, alpha: float = 0.05) -> Summary:
        """A table of the estimates and their intervals."""
        columns = {"estimate": map(number, self.params), "std err": map(number, self.bse)}
        middle = {"deff": [fixed(deff, 2) for deff in self.deff]} if self._has_design else {}
        notes = [*self._notes, *([f"{self.test_overidentification()}."] if self._surplus else [])]
        ends = interval_columns(self.conf_int(alpha), alpha)
        return report(self._title, self._parameters.names, {**columns, **middle, **ends}, notes)

    def __repr__(self) -> str:
        return f"<{self._title}: {', '.join(f'{name}={value:.4g}' for name, value in self.params.items())}>"

    @property
    def _parameters(self) -> Parameters:
        return self._profile.function.parameters

    @property
    def _has_design(self) -> bool:
        return self._variance is not self._spread

    @property
    def _surplus(self) -> int:
        return len(self._jacobian) - self._best.psi.size

    @cached_property
    def _simple(self) -> np.ndarray:
        return inverse(self._jacobian.T @ inverse(self._spread) @ self._jacobian)

    @cached_property
    def _left_inverse(self) -> np.ndarray:
        return self._simple @ self._jacobian.T @ inverse(self._spread)

    @cached_property
    def _covariance(self) -> np.ndarray:
        return self._left_inverse @ self._variance @ self._left_inverse.T if self._has_design else self._simple

    def _limits(self, j: int, z: float) -> list[float]:
        return [self._profile.limit(self._best, j, z**2 * self.deff.iloc[j], side) for side in (-1.0, 1.0)]

    def _rise(self, point: Point | None) -> float:
        return math.inf if point is None else point.tilt.statistic - self._best.tilt.statistic

    def _chosen(self, name: str | None) -> str:
        if name is None and len(self._parameters.names) > 1:
            raise OptionError(f"Say which parameter is meant: {listed(self._parameters.names)}.")
        return self._parameters.names[0] if name is None else name

    def _labelled(self, values: np.ndarray) -> pd.Series:
        return pd.Series(values, list(self._parameters.names))
