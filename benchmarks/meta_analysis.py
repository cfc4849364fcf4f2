"""Bias and coverage of meta_normal, for the table in docs/meta-analysis.md: python benchmarks/meta_analysis.py"""

import numpy as np
import pandas as pd

from stratalik.generated import meta_normal


def measured(studies: int, df: int | None, tau2: float, method: str, replications: int) -> str:
    """Each study's true variance is lognormal about 1. With df=3 it is estimated from four observations."""
    rng, truth = np.random.default_rng(0), {"Intercept": 1.0, "x": 0.5, "tau2": tau2}
    design = pd.DataFrame({"study": range(studies), "x": rng.normal(size=studies)})
    design["var"] = np.exp(0.7 * rng.normal(size=studies))
    common = {"methods": method, "replications": replications, "columns": {"df": df or np.inf}, "threads": 1}
    wald = meta_normal.study("y ~ x | study", design, truth, **common).summary().loc[method]
    cells = [f"{100 * row.bias / row.truth:.1f} ({100 * row.bias_se / row.truth:.1f})" for row in wald.itertuples()]
    cells += [f"{100 * coverage:.0f}" for coverage in wald.coverage]
    if method == "auto":
        ratio = meta_normal.study("y ~ x | study", design, truth, pivot="likelihood", parameters="tau2", **common)
        cells.append(f"{100 * ratio.summary().coverage.iloc[0]:.0f}")
    return f"| {studies} | {df or 'known'} | {tau2:g} | `{method}` | {' | '.join(cells)} |" + " |" * (method != "auto")


if __name__ == "__main__":
    for tau2 in (1.0, 0.3):
        for method in ("auto", "integrated", "profile", "reml"):
            print(measured(500, 3, tau2, method, 1000 if method == "auto" else 200), flush=True)
    for studies, df in ((10, 3), (30, None), (10, None), (5, None)):
        print(measured(studies, df, 1.0, "auto", 1000), flush=True)
