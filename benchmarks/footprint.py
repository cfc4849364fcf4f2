"""What is paid once, each measured in a new process: generation, compilation, a warm start and memory.

It needs the ``resource`` module, so runs on Linux and macOS.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from panels import regression_panel

FAMILIES = ("logit", "probit", "poisson", "negbin", "gamma")
FORMULA = "y ~ x1 + x2 + x3 + x4 + x5 | id"

# The small fit loads the kernels first, so that they count with the imports.
MEMORY = """
import importlib, resource, sys
import numpy as np, pandas as pd
fitter, formula, method = importlib.import_module("stratalik.generated." + sys.argv[1]), sys.argv[2], sys.argv[3]
fitter.fit(formula, pd.read_csv("small.csv"), method=method)
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
before = peak()
frame = pd.DataFrame({name: np.load(name + ".npy") for name in ("id", "y", "x1", "x2", "x3", "x4", "x5")}, copy=False)
fitter.fit(formula, frame, method=method, threads=1)
print((peak() - before) / frame.memory_usage(index=False).sum())
"""


def run(folder, *arguments):
    """The seconds that a new Python process takes, and what it prints."""
    started, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - started, done.stdout


def measure(family, folder):
    regression_panel(family, 500, 8, 5).to_csv(folder / "small.csv", index=False)
    large = regression_panel(family, 125_000, 8, 5)
    large.to_csv(folder / "large.csv", index=False, float_format="%.8g")
    for name, column in large.items():
        np.save(folder / name, column.to_numpy())
    command = ("-m", "stratalik.cli")
    figures = {"generate, s": run(folder, *command, "generate", family)[0]}
    for label, data in (
        ("first fit, s", "small.csv"),
        ("warm start, s", "small.csv"),
        ("1,000,000-row CSV, s", "large.csv"),
    ):
        figures[label] = run(folder, *command, "fit", family, data, FORMULA, "--threads", "1")[0]
    for method in ("auto", "integrated", "profile"):
        run(folder, *command, "fit", family, "large.csv", FORMULA, "--method", method)  # compiling takes memory too
        figures[f"peak memory / data, {method}"] = float(run(folder, "-c", MEMORY, family, FORMULA, method)[1])
    return figures


if __name__ == "__main__":
    results = {}
    for family in sys.argv[1:] or FAMILIES:
        with tempfile.TemporaryDirectory() as scratch:
            results[family] = measure(family, Path(scratch))
    print(pd.DataFrame(results).to_string(float_format="{:.2f}".format))
