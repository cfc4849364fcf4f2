"""Declare a model, generate its fitter, and compare maximum likelihood with the corrected estimate."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from stratalik.derive import generate
from stratalik.generated import logit

HERE = Path(__file__).resolve().parent


def side_by_side(fitter, formula, data, truth=None):
    fits = {"maximum likelihood": fitter.fit(formula, data, method="profile"), "corrected": fitter.fit(formula, data)}
    columns = {} if truth is None else {"truth": [f"{value:.3f}" for value in truth]}
    for title, fit in fits.items():
        columns[title] = [f"{value:.3f} ({se:.3f})" for value, se in zip(fit.params, fit.bse, strict=True)]
    print(pd.DataFrame(columns, fit.params.index).to_string(col_space=20), end="\n\n")
    return fit


print("1. Declare a model. This is all of examples/loglogistic.py:\n")
print("".join(f"    {line}".rstrip() + "\n" for line in (HERE / "loglogistic.py").read_text().splitlines()))

(module,) = generate(HERE / "loglogistic.py", HERE.parent / "fitters")
print(f"2. Generate its kernels: wrote fitters/{module.name}. Each compiles on first use, in a few seconds.\n")
sys.path.insert(0, str(HERE.parent))
loglogistic = importlib.import_module("fitters.loglogistic")

print("3. Fit it to a simulated panel of 2,000 strata of 3 rows. Standard errors are in brackets.\n")
rng = np.random.default_rng(1)
ids = np.repeat(np.arange(2000), 3)
effect = rng.normal(size=2000)[ids]
x = rng.normal(size=ids.size) + 0.5 * effect
panel = pd.DataFrame({"id": ids, "x": x, "y": np.exp(effect + 0.5 * x + rng.logistic(size=ids.size) / 2.0)})
side_by_side(loglogistic, "y ~ x | id", panel, truth=[0.5, 2.0])

print("4. Fit the catalogue's logit to real data: 210 travellers, each choosing one of four modes.\n")
formula = "choice ~ air + train + bus + gc + ttme + hinc_air | individual"
print(side_by_side(logit, formula, pd.read_csv(HERE / "modechoice.csv")).summary())
