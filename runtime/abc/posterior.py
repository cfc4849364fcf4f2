"""Weighted draws from an approximate posterior."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..figures import as_text, axes
from ..inference.hypothesis import critical_value
from ..results.layout import number
from ..results.summary import Summary, interval_columns, report
from ..support import Support
from ..wording import counted, suggestion
from .engine import Draws
from .priors import Prior


def effective_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


@dataclass(frozen=True, repr=False, eq=False)
class Posterior:
    """The posterior given that the summaries fall within ``tolerance`` of the observed ones."""

    method: str
    _prior: Prior
    _draws: Draws
    weights: np.ndarray  # of the draws; they sum to one
    history: pd.DataFrame  # for each generation: simulations, accepted, effective_size and tolerance
    is_adjusted: bool = False

    @property
    def draws(self) -> pd.DataFrame:
        """A row for each accepted draw. They count in proportion to ``weights``."""
        return pd.DataFrame(self._draws.values, columns=self._prior.names)

    @property
    def tolerance(self) -> np.ndarray:
        """The half-axes of the ellipsoid that was accepted, in the units of each summary."""
        return self.history["tolerance"].iloc[-1]

    @property
    def simulations(self) -> int:
        """How many were run. ``history`` has a row for each generation."""
        return int(self.history["simulations"].sum())

    @property
    def acceptance_rate(self) -> float:
        """The share of the last generation's simulations that were accepted."""
        return float((self.history["accepted"] / self.history["simulations"]).iloc[-1])

    @property
    def effective_size(self) -> float:
        """How many equally weighted draws these are worth."""
        return effective_size(self.weights)

    def mean(self) -> pd.Series:
        """Each parameter's posterior mean."""
        return pd.Series(self.weights @ self._draws.values, self._prior.names)

    def std(self) -> pd.Series:
        """Each parameter's posterior standard deviation."""
        correction = 1.0 - 1.0 / self.effective_size
        return np.sqrt(((self.draws - self.mean()) ** 2).T @ self.weights / (correction or math.nan))

    def quantile(self, level: float) -> pd.Series:
        """Each parameter's posterior quantile, at a level from 0 to 1."""
        if not (isinstance(level, int | float) and 0 <= level <= 1):
            raise OptionError(f"The level of a quantile must be from 0 to 1, not {level!r}.")
        values = np.quantile(self._draws.values, level, axis=0, weights=self.weights, method="inverted_cdf")
        return pd.Series(values, self._prior.names)

    def interval(self, alpha: float = 0.05) -> pd.DataFrame:
        """Credible intervals with alpha / 2 in each tail."""
        critical_value(alpha)
        return pd.DataFrame({"lower": self.quantile(alpha / 2), "upper": self.quantile(1 - alpha / 2)})

    def adjusted(self) -> "Posterior":
        """Move each draw to where a local linear regression puts it at the observed summaries.

        Draws are weighted by Epanechnikov's kernel. A bounded parameter is regressed on the log or logit scale, so it
        stays within its prior's support.
        """
        self._prior.require_continuous("A regression adjustment")
        values, gaps = self._draws
        if self.is_adjusted or not gaps.any():
            return self
        weights = self.weights * (1.0 + 1e-9 - self._draws.distances(self.tolerance) ** 2)
        if effective_size(weights) < (least := 5 * (gaps.shape[1] + 1)):
            raise OptionError(
                f"A regression on {counted(gaps.shape[1], 'summary', 'summaries')} needs draws worth {least:,}, and "
                f"these are worth {effective_size(weights):,.0f}. Keep more draws, or use fewer summaries."
            )
        scaled = gaps[:, gaps.any(axis=0)] / np.abs(gaps).max(axis=0)[gaps.any(axis=0)]
        roots, moved = np.sqrt(weights), np.empty_like(values)
        centred = (scaled - np.average(scaled, 0, weights)) * roots[:, None]
        for j, (lower, upper) in enumerate(self._prior.ends):
            sign = -1.0 if lower == -math.inf and upper < math.inf else 1.0
            support = Support(*sorted((sign * lower, sign * upper)))
            inner = np.nextafter([support.lower, support.upper], [support.upper, support.lower])
            working = support.working(np.clip(sign * values[:, j], *inner))
            moved[:, j] = sign * support.declared(working - scaled @ np.linalg.lstsq(centred, roots * working)[0])
        return replace(self, _draws=Draws(moved, gaps), weights=weights / weights.sum(), is_adjusted=True)

    def plot(self, name: str | None = None, alpha: float = 0.05, ax: Any = None) -> Any:
        """Draw a parameter's histogram, with its prior and its credible interval, and return the Matplotlib axes.

        Without a name, every parameter gets a panel of a new figure.
        """
        names = self._prior.names
        if name is None and len(names) > 1:
            if ax is not None:
                raise OptionError("One set of axes holds one parameter, so name it.")
            from matplotlib import pyplot

            columns = min(len(names), 3)
            rows = -(-len(names) // columns)
            figure = pyplot.figure(figsize=(3.6 * columns, 3.0 * rows), layout="constrained")
            panels = [self.plot(each, alpha, figure.add_subplot(rows, columns, j)) for j, each in enumerate(names, 1)]
            for panel in panels[1:]:
                panel.get_legend().remove()
            return panels
        if (name := name or names[0]) not in names:
            raise OptionError(f"The posterior has no parameter {name!r}. {suggestion(name, names, 'parameters')}")
        ax, law = axes(ax), self._prior.distributions[name]
        low, high = self.quantile(0.001)[name], self.quantile(0.999)[name]
        if name in self._prior.discrete:
            grid = np.arange(low, high + 1)
            edges, heights = np.arange(low - 0.5, high + 1), law.pmf(grid)
        else:
            edges = np.histogram_bin_edges([low, high], int(np.clip(2 * self.effective_size ** (1 / 3), 5, 60)))
            heights = law.pdf(grid := np.linspace(edges[0], edges[-1], 201)[1:-1])
        ax.hist(self.draws[name], edges, weights=self.weights, density=True, alpha=0.6, label="posterior")
        ax.plot(grid, heights, color="grey", linestyle="--", label="prior")
        ends, label = self.interval(alpha).loc[name], f"{100 * (1 - alpha):g}% interval"
        ax.plot(ends, [0, 0], color="black", linewidth=4, solid_capstyle="butt", clip_on=False, label=label)
        ax.set(xlabel=as_text(name), ylabel="density")
        ax.legend(fontsize="small")
        return ax

    def summary(self, alpha: float = 0.05) -> Summary:
        """A table of the means, standard deviations, medians and credible intervals."""
        columns = {"mean": self.mean(), "std dev": self.std(), "median": self.quantile(0.5)}
        cells = {title: map(number, values) for title, values in columns.items()}
        count, shown = len(self.weights), ", ".join(f"{value:.3g}" for value in self.tolerance[:8])
        worth = f", worth {self.effective_size:,.0f} of equal weight," if self.effective_size < count - 0.5 else ""
        notes = [
            f"{counted(count, 'draw')}{worth} from {counted(self.simulations, 'simulation')}.",
            f"Tolerance: {shown}{', ...' * (self.tolerance.size > 8)}.",
        ]
        title = f"Approximate posterior by {self.method}" + ", with regression adjustment" * self.is_adjusted
        return report(title, self._prior.names, cells | interval_columns(self.interval(alpha), alpha), notes)

    def __repr__(self) -> str:
        return self.summary().as_text()
