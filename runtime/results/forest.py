"""The forest plot."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..figures import as_text, axes
from .plots import axis_title, label_of, use_ratio_axis

MOST_LINES = 200

_INK, _POOLED, _FAINT = "0.15", "C0", "0.55"


@dataclass(frozen=True)
class Forest:
    """Each table has ``estimate``, ``lower`` and ``upper``."""

    studies: pd.DataFrame  # also ``weight``
    below: pd.DataFrame  # the pooled estimate, and any prediction interval
    fitted: pd.DataFrame | None  # for each study
    title: str
    ratios: bool
    alpha: float

    def draw(self, given: Any) -> Any:
        ax, count = axes(given), len(self.studies)
        heights = np.r_[np.arange(count), count + 0.5 + np.arange(len(self.below))]
        if given is None:
            ax.figure.set_size_inches(7.5, 1.2 + 0.25 * (heights[-1] + 1))
        ax.set_ylim(heights[-1] + 0.8, -0.8)
        self._frame(ax, heights)
        self._numbers(ax, heights)
        self._studies(ax)
        for height, (_, row) in enumerate(() if self.fitted is None else self.fitted.iterrows()):
            self._diamond(ax, row, height, alpha=0.35, zorder=1, label=None if height else "fitted mean")
        if self.fitted is not None:
            ax.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0)
        for height, (_, row) in zip(heights[count : count + 1], self.below.iterrows(), strict=False):
            self._diamond(ax, row, height)
            ax.axvline(self._shown(row["estimate"]), color=_POOLED, linewidth=0.8, linestyle=":", zorder=0)
        for height, (_, row) in zip(heights[count + 1 :], self.below[1:].iterrows(), strict=True):
            ax.hlines(height, *self._shown(row[["lower", "upper"]]), color=_POOLED, linewidth=3)
        return ax

    def _shown(self, values: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.exp(values) if self.ratios else values

    @property
    def _range(self) -> tuple[float, float]:
        """Every finite estimate, and every limit but those of a few intervals that would flatten the rest."""
        points = np.r_[0.0, self.studies["estimate"], pd.concat([self.below, self.fitted]).to_numpy().ravel()]
        limits = self.studies[["lower", "upper"]].to_numpy()
        points, limits = points[np.isfinite(points)], limits[np.isfinite(limits)]
        reach = 1.5 * max(np.ptp(points), np.ptp(np.quantile(limits, [0.25, 0.75])) if limits.size else 0.0) or 1.0
        shown = np.r_[points, np.clip(limits, points.min() - reach, points.max() + reach)]
        return shown.min() - 0.05 * (np.ptp(shown) or 1.0), shown.max() + 0.05 * (np.ptp(shown) or 1.0)

    def _frame(self, ax: Any, heights: np.ndarray) -> None:
        ax.set_xlim(*self._shown(np.array(self._range)))
        if self.ratios:
            use_ratio_axis(ax)
        ax.axvline(float(self.ratios), color=_FAINT, linewidth=1, zorder=0)
        ax.set_xlabel(axis_title(self.title, self.alpha))
        ax.set_yticks(heights, [as_text(label_of(label)) for label in (*self.studies.index, *self.below.index)])
        ax.tick_params(axis="y", length=0, pad=6)
        ax.spines[["top", "left", "right"]].set_visible(False)

    def _numbers(self, ax: Any, heights: np.ndarray) -> None:
        """Two columns to the right, with three figures in a typical number."""
        lines = pd.concat([self.studies, self.below], ignore_index=True)
        values = self._shown(lines[["estimate", "lower", "upper"]].to_numpy())
        typical = np.median(np.abs(values[np.isfinite(values) & (values != 0)]))
        form = f".{max(2 - int(np.log10(typical)), 0)}f" if 1e-4 < typical < 1e6 else ".2e"
        cells = [[format(v, form).replace("inf", "∞").replace("-", "\N{MINUS SIGN}") for v in row] for row in values]
        estimates = ["no information" if row[0] == "nan" else "{} [{}, {}]".format(*row) for row in cells]
        weights = ["" if np.isnan(weight) else f"{weight:.1%}" for weight in lines["weight"]]
        style = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points", "va": "center", "size": "small"}
        for column, gap, side in ((["Weight", *weights], 42, "right"), (["Estimate", *estimates], 54, "left")):
            for height, text in zip((-1.0, *heights), column, strict=True):
                weight = "bold" if height < 0 else "normal"
                ax.annotate(text, (1, height), (gap, 0), ha=side, weight=weight, annotation_clip=False, **style)

    def _studies(self, ax: Any) -> None:
        """A square whose area is the weight, on a line that ends in an arrow if it goes on."""
        table, (low, high), heights = self.studies, self._range, np.arange(len(self.studies))
        ends = [self._shown(table[name].clip(low, high)) for name in ("lower", "upper")]
        ax.hlines(heights, *ends, color=_INK, linewidth=1)
        for cut, end, marker in ((table["lower"] < low, low, 4), (table["upper"] > high, high, 5)):
            ax.plot(self._shown(np.full(cut.sum(), end)), heights[cut], " ", marker=marker, color=_INK, clip_on=False)
        finite = np.isfinite(table["estimate"]).to_numpy()
        areas = 8 + 70 * table["weight"][finite] / table["weight"].max()
        ax.scatter(self._shown(table["estimate"][finite]), heights[finite], areas, _INK, marker="s", zorder=3)

    def _diamond(self, ax: Any, row: pd.Series, height: float, **style: Any) -> None:
        corners = self._shown(row[["lower", "estimate", "upper", "estimate"]].to_numpy())
        ax.fill(corners, height + 0.35 * np.array([0, 1, 0, -1]), color=_POOLED, linewidth=0, **style)
