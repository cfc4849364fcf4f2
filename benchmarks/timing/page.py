"""Tables, the plot, and their places in the page."""

import re
from pathlib import Path

import pandas as pd

PAGE = Path(__file__).parents[2] / "docs/speed.md"


def table(rows):
    """Markdown, with the case nearest to missing a target first and each miss in bold."""
    rows = sorted(rows, key=lambda row: row.margin)
    figures = dict.fromkeys(name for row in sorted(rows, key=lambda row: -len(row.figures)) for name in row.figures)
    lines = [[*rows[0].case, *figures], ["---"] * len(rows[0].case) + ["---:"] * len(figures)]
    lines += [[*row.case.values(), *(_cell(row, name) for name in figures)] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _cell(row, name):
    if name not in row.figures:
        return ""
    text = f"{row.figures[name]:.3g}"
    return f"**{text}**" if row.margins.get(name, 1.0) < 1.0 else text


def write(section, rows):
    """Replace what stands between a section's two comments."""
    marked = re.compile(rf"(<!-- {section} -->\n).*?(<!-- end -->)", re.DOTALL)
    PAGE.write_text(
        marked.sub(lambda found: f"{found[1]}\n{table(rows)}\n{found[2]}", PAGE.read_text("utf-8")), "utf-8"
    )


def plot(rows):
    import matplotlib.pyplot as plt

    found = pd.DataFrame([row.case | row.figures for row in rows])
    found["data"] = found["data"].str.replace(r"the \w+ data", "real data", regex=True)
    places = {shape: place for place, shape in enumerate(found["data"].unique())}
    titles = {"vs fixest": "fixest, uncorrected", "vs correction": "the faster of alpaca and clogit"}
    figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True, layout="constrained")
    for axis, (column, title) in zip(axes, titles.items(), strict=True):
        for number, (model, part) in enumerate(found.groupby("model", sort=False)):
            heights = part["data"].map(places) + 0.05 * (number - 4)
            axis.scatter(part[column], heights, s=24, color=f"C{number}", marker="os^Dv"[number % 5], label=model)
        axis.axvline(1, color="black", linewidth=0.8)
        axis.set(xscale="log", xlabel=f"times as fast as {title}")
        axis.xaxis.set_major_formatter("{x:g}")
        axis.xaxis.set_major_locator(plt.LogLocator(subs=(1, 2, 5)))
        axis.xaxis.set_minor_locator(plt.NullLocator())
        axis.grid(axis="y", alpha=0.3)
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].set_yticks(list(places.values()), list(places))
    axes[0].invert_yaxis()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(PAGE.with_suffix(".png"), dpi=110)
