"""The marginal posterior of one parameter, from a fit's likelihood and a prior on the common parameters.

The effects are already integrated out. The other common parameters are removed by Laplace's approximation (Tierney and
Kadane, 1986). The likelihood is rescaled to the covariance in use, as a likelihood-ratio test is.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import ConvergenceError, OptionError
from ..estimation.methods import Estimate
from ..estimation.passes import Evaluation, Objective
from ..figures import as_text, axes
from ..parameters import Parameters
from .covariance import Covariance
from .hypothesis import critical_value
from .likelihood_ratio import SignedRoot, trace

_KNOTS, _POINTS = 33, 4001
_FALL = 14.0  # in the log-posterior, at the ends of the grid
_LEAST_FALL = 6.0  # where the likelihood ends or turns before that


@dataclass(frozen=True, repr=False)
class Posterior:
    """The posterior of one parameter. ``density`` is on a fine grid of its declared scale."""

    density: pd.Series
    _cumulative: np.ndarray

    def cdf(self, value: Any) -> Any:
        """The probability that the parameter is at most ``value``."""
        return np.interp(value, self.density.index, self._cumulative)

    def quantile(self, probability: Any) -> Any:
        """The inverse of ``cdf``."""
        return np.interp(probability, self._cumulative, self.density.index)

    def interval(self, alpha: float = 0.05) -> tuple[float, float]:
        """The credible interval with probability alpha / 2 on each side."""
        critical_value(alpha)
        return float(self.quantile(alpha / 2)), float(self.quantile(1 - alpha / 2))

    @property
    def mean(self) -> float:
        """The posterior mean."""
        return float(np.trapezoid(self.density.index, self._cumulative))

    @property
    def sd(self) -> float:
        """The posterior standard deviation."""
        return math.sqrt(np.trapezoid((self.density.index - self.mean) ** 2, self._cumulative))

    def plot(self, alpha: float = 0.05, ax: Any = None) -> Any:
        """Draw the density, with the credible interval shaded, and return the Matplotlib axes."""
        ax, shown = axes(ax), self.density.loc[slice(*self.interval(1e-4))]
        inside = shown.loc[slice(*self.interval(alpha))]
        (line,) = ax.plot(shown.index, shown)
        ax.fill_between(inside.index, inside, color=line.get_color(), alpha=0.2, linewidth=0)
        ax.set(xlabel=as_text(shown.index.name), ylabel="posterior density", ylim=(0, None))
        return ax

    def __repr__(self) -> str:
        lower, upper = self.interval()
        return (
            f"Posterior of {self.density.index.name}: mean {self.mean:.4g}, sd {self.sd:.4g}, "
            f"95% credible interval {lower:.4g} to {upper:.4g}"
        )


def _log_prior(parameters: Parameters, j: int, law: Any, working: np.ndarray) -> np.ndarray:
    """On the working scale, where it is flat if there is no law."""
    if law is None:
        return np.zeros(working.shape)
    support = parameters.supports[j]
    values = support.declared(working)
    try:
        with np.errstate(divide="ignore"):
            return np.broadcast_to(getattr(law, "logpdf", law)(values), values.shape) + np.log(support.slope(values))
    except (TypeError, ValueError) as error:
        raise OptionError(
            f"The prior of {parameters.names[j]!r} must be a continuous SciPy distribution with its parameters, or a "
            f"function from an array of values to their log-densities: {error}"
        ) from error


@dataclass(frozen=True)
class _WithPriors(Objective):
    """The likelihood times the priors of the other parameters, raised to one over the likelihood's own power."""

    curve: Any = None
    laws: Mapping[int, tuple[Any, float]] = field(default_factory=dict)  # each with a step for its derivatives
    power: float = 1.0

    def __call__(self, psi: np.ndarray, near: Evaluation | None = None, draft: bool = False) -> Evaluation:
        at = self.curve(psi, near, draft)
        loglik, score, information = at.loglik, at.score.copy(), at.information.copy()
        for j, (law, step) in self.laws.items():
            logs = _log_prior(self.problem.parameters, j, law, psi[j] + step * np.array([-1, 0, 1])) / self.power
            if not np.isfinite(logs).all():
                return replace(at, is_valid=False)
            loglik, score[j] = loglik + logs[1], score[j] + (logs[2] - logs[0]) / (2 * step)
            information[j, j] -= (logs[2] - 2 * logs[1] + logs[0]) / step**2
        return replace(at, loglik=loglik, score=score, information=information)


def posterior(found: Estimate, covariance: Covariance, name: str, prior: Any) -> Posterior:
    from scipy.interpolate import make_interp_spline

    parameters = found.problem.parameters
    j, by_name = parameters.position(name), prior if isinstance(prior, Mapping) else {name: prior}
    laws, errors = {parameters.position(key): law for key, law in by_name.items()}, np.sqrt(np.diag(covariance.matrix))
    if found.boundary:
        raise OptionError(f"{found.boundary[0]!r} is on a boundary, where this approximation does not hold.")
    root, own, others = SignedRoot(found, covariance, j), laws.pop(j, None), np.arange(errors.size) != j
    steps = {i: (law, 1e-3 * errors[i]) for i, law in laws.items()}
    curve = _WithPriors(root.curve.problem, root.curve.name, curve=root.curve, laws=steps, power=root.ratio)
    ends = found.psi[j] + errors[j] * np.array([-6.0, 6.0])
    for _ in range(30):  # move the ends until the posterior just fills the grid
        knots = np.linspace(ends[0], ends[1], _KNOTS)
        heights = np.array([_marginal(at, others, root.ratio) for at in trace(curve, found.psi, j, knots)])
        if root.may_turn:  # keep the hill that the estimate is on
            falls = np.diff(heights) * (knots[1:] + knots[:-1] - 2 * found.psi[j]) < 0
            is_far = np.abs(knots[1:] - found.psi[j]) > errors[j] + knots[1] - knots[0]
            for turn in np.flatnonzero(~falls & is_far):
                heights[np.s_[turn + 1 :] if knots[turn] > found.psi[j] else np.s_[: turn + 1]] = np.nan
        if (known := np.isfinite(heights)).sum() < 8:
            raise ConvergenceError(
                f"The posterior cannot be traced in {name!r}. The other parameters' priors must be smooth and positive "
                "round their estimates."
            )
        grid = np.linspace(knots[known][0], knots[known][-1], _POINTS)
        logs = make_interp_spline(knots[known], heights[known], k=5)(grid) + _log_prior(parameters, j, own, grid)
        kept = np.flatnonzero(logs >= logs.max() - _FALL)  # all of them, if the prior is zero throughout
        is_open = np.array([kept[0] == 0, kept[-1] == _POINTS - 1])
        if (is_open & ~known[[0, -1]] & (logs[[0, -1]] > logs.max() - _LEAST_FALL)).any():
            break
        is_open &= known[[0, -1]]
        if not is_open.any() and kept[-1] - kept[0] > _POINTS / 4:
            return _normalised(parameters, j, grid, logs)
        width = grid[-1] - grid[0] if is_open.any() else grid[kept[-1]] - grid[kept[0]] + 20 * (grid[1] - grid[0])
        ends = grid[kept[[0, -1]]] + np.where(is_open, 1.0, 0.1) * width * np.array([-1.0, 1.0])
    raise ConvergenceError(
        f"The posterior of {name!r} does not fall away on both sides, so it may have no integral. Give that parameter "
        "a prior with bounds, or with lighter tails."
    )


def _marginal(at: Evaluation | None, others: np.ndarray, power: float) -> float:
    return (
        math.nan if at is None else power * at.loglik - np.linalg.slogdet(at.information[np.ix_(others, others)])[1] / 2
    )


def _normalised(parameters: Parameters, j: int, grid: np.ndarray, logs: np.ndarray) -> Posterior:
    support, heights = parameters.supports[j], np.exp(logs - logs.max())
    areas, values = np.r_[0.0, np.cumsum(heights[1:] + heights[:-1])] * (grid[1] - grid[0]) / 2, support.declared(grid)
    density = pd.Series(heights / areas[-1] / support.slope(values), pd.Index(values, name=parameters.names[j]))
    return Posterior(density, areas / areas[-1])
