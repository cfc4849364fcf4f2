"""Bias and coverage of meta_normal, for the table in docs/meta-analysis.md: python benchmarks/meta_analysis.py"""

import numpy as np
import pandas as pd

from stratalik.generated import meta_normal

TRUTH = {"Intercept": 1.0, "x": 0.5, "tau2": 1.0}


def measured(studies: int, df: int | None, method: str, replications: int) -> str:
    """Each study's true variance is lognormal about tau2. With df=3 it is estimated from four observations."""
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"study": range(studies), "x": rng.normal(size=studies)})
    design["var"] = np.exp(0.7 * rng.normal(size=studies))
    common = {"methods": method, "replications": replications, "columns": {"df": df or np.inf}, "threads": 1}
    wald = meta_normal.study("y ~ x | study", design, TRUTH, **common).summary().loc[method]
    cells = [f"{100 * row.bias / row.truth:.1f} ({100 * row.bias_se / row.truth:.1f})" for row in wald.itertuples()]
    cells += [f"{100 * coverage:.0f}" for coverage in wald.coverage]
    if method == "auto":
        ratio = meta_normal.study("y ~ x | study", design, TRUTH, pivot="likelihood", parameters="tau2", **common)
        cells.append(f"{100 * ratio.summary().coverage.iloc[0]:.0f}")
    return f"| {studies} | {df or 'known'} | `{method}` | {' | '.join(cells)} |" + " |" * (method != "auto")


if __name__ == "__main__":
    print(measured(500, 3, "auto", 1000), flush=True)
    for method in ("integrated", "profile", "reml"):
        print(measured(500, 3, method, 200), flush=True)
    for studies, df in ((10, 3), (30, None), (10, None), (5, None)):
        print(measured(studies, df, "auto", 1000), flush=True)
