"""Plots of estimates with their intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..figures import as_text, axes
from ..wording import counted

_NAMED_STRATA = 40  # beyond this the labels would overlap
_DRAWN_STRATA = 2_000  # and beyond this the points would


def plot_intervals(
    tables: Mapping[str, pd.DataFrame], alpha: float, logarithmic: bool, given: Any, null: bool = True
) -> Any:
    """A line for each row of each table, whose first column is the estimate, beside ``lower`` and ``upper``."""
    names = list(dict.fromkeys(name for table in tables.values() for name in table.index))
    if not names:
        raise OptionError("There is nothing to plot.")
    ax, lines = axes(given), []
    if given is None:
        ax.figure.set_figheight(min(1.3 + len(names) * (0.2 + 0.12 * len(tables)), 20.0))
    if null:
        ax.axvline(float(logarithmic), color="0.6", linewidth=1, zorder=0)
    for number, table in enumerate(tables.values()):
        heights = pd.Index(names).get_indexer(table.index) + 0.6 * ((number + 0.5) / len(tables) - 0.5)
        lines += ax.plot(table.iloc[:, 0], heights, "o", markersize=5)
        ax.hlines(heights, table["lower"], table["upper"], color=lines[-1].get_color())
    ax.set_yticks(range(len(names)), map(as_text, names))
    ax.set_ylim(len(names) - 0.5, -0.5)
    if logarithmic:
        use_ratio_axis(ax)
    kinds = " or ".join(dict.fromkeys(str(table.columns[0]) for table in tables.values()))
    ax.set_xlabel(axis_title(kinds, alpha))
    if len(tables) > 1:
        ax.legend(lines, map(as_text, tables), loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False)
    return ax


def plot_strata(table: pd.DataFrame, alpha: float, given: Any) -> Any:
    """The finite effects in order of size."""
    name, values = table.columns[0], table.iloc[:, 0]
    finite = np.flatnonzero(np.isfinite(values))
    order = finite[np.argsort(values.to_numpy()[finite], kind="stable")]
    if order.size <= _NAMED_STRATA:
        labels = list(map(label_of, values.index[order]))
        ax = plot_intervals({"": table.iloc[order].set_axis(labels)}, alpha, False, given, null=False)
    else:
        ranks = np.unique(np.linspace(0, order.size - 1, _DRAWN_STRATA).round().astype(int))
        ax, shown = axes(given), table.iloc[order[ranks]]
        ax.vlines(ranks + 1, shown["lower"], shown["upper"], color="0.8", linewidth=0.8)
        ax.plot(ranks + 1, shown[name], ".", markersize=3)
        ax.set(xlabel="Strata in order", ylabel=axis_title(name, alpha))
    if hidden := len(values) - order.size:
        ax.set_title(
            f"Not shown: {counted(hidden, 'stratum', 'strata')} with no finite effect", loc="left", size="small"
        )
    return ax


def use_ratio_axis(ax: Any) -> None:
    from matplotlib.ticker import LogLocator, MaxNLocator

    ax.set_xscale("log")
    span = np.ptp(np.log10(ax.get_xlim()))
    ax.xaxis.set_major_locator(MaxNLocator(6) if span < 0.8 else LogLocator(subs=(1, 2, 5) if span < 3 else (1,)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()


def label_of(stratum: Any) -> Any:
    return ", ".join(map(str, stratum)) if isinstance(stratum, tuple) else stratum


def axis_title(name: str, alpha: float) -> str:
    return as_text(f"{name[:1].upper()}{name[1:]}, with {100 * (1 - alpha):g}% interval")
