"""Draw docs/bias.png: bias against rows a stratum, for stratalik and its peers, on the same probit panels."""

import subprocess
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from panels import short_panel
from peers import have_r, run_in_r

from stratalik.generated import probit

ROWS = 200_000
PANELS = {
    "Static: coefficient of x": (False, "x1", (2, 3, 4, 6, 8, 12)),
    "Dynamic: coefficient of the lag": (True, "y_lag", (3, 4, 6, 8, 12)),
}
STYLES = {
    "maximum likelihood (fixest)": {"color": "0.45", "marker": "s"},
    "analytical correction (alpaca)": {"color": "#d95f02", "marker": "^"},
    "stratalik, method='integrated'": {"color": "#7570b3", "marker": "v"},
    "stratalik, default": {"color": "#1b9e77", "marker": "o", "linewidth": 2.5},
}


def biases(lagged, term, rows):
    frame, _, truth = short_panel("probit", "skewed", ROWS // rows, rows, lagged)
    frame = frame.assign(y_lag=frame.groupby("id").y.shift()) if lagged else frame
    terms, (fixest, alpaca, integrated, default) = ["y_lag"] * lagged + ["x1"], STYLES
    formula = f"y ~ {' + '.join(terms)} | id"
    found = {
        name: probit.fit(formula, frame, method=m).params[term]
        for name, m in ((integrated, "integrated"), (default, "auto"))
    }
    for name, peer in ((fixest, "fixest"), (alpaca, "alpaca")) if have_r() else ():
        try:
            found[name] = run_in_r(peer, "probit", terms, frame)[1][term]
        except subprocess.CalledProcessError:
            print(f"{peer} failed with {rows} rows a stratum")
    return 100 * (pd.Series(found) / truth.iloc[0] - 1)


if __name__ == "__main__":
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for axis, (title, (lagged, term, sizes)) in zip(axes, PANELS.items(), strict=True):
        table = pd.DataFrame({rows: biases(lagged, term, rows) for rows in sizes})
        print(title, table.round(1), sep="\n")
        axis.axhline(0, color="black", linewidth=0.6)
        for name in (name for name in STYLES if name in table.index):
            axis.plot(table.loc[name], label=name, **STYLES[name])
        axis.set(title=title, xlabel="rows a stratum", ylabel="bias, per cent", xticks=sizes)
        axis.spines[["top", "right"]].set_visible(False)
    axes[1].legend(frameon=False, loc="lower right")
    figure.savefig(Path(__file__).parents[1] / "docs/bias.png", dpi=110)
