"""Threads, growth, memory, and the costs of a new process. Memory is read from Linux's /proc."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from .measuring import Row, least, require_agreement
from .workloads import DYNAMIC, balanced, of

_SMALL_FIT = """
import sys, pandas
from stratalik.generated import {model}
print({model}.fit(sys.argv[1], pandas.read_csv("small.csv")).params.to_json(double_precision=15))
"""


def threads(wanted, _):
    for family in ("logit", "probit", "poisson", "negbin", "gamma", DYNAMIC):
        if wanted(family):
            work, row = balanced(family, 1_000_000), Row({"model": family})
            for label, method in (("default", "auto"), ("profile", "profile")):
                require_agreement(work.fit(2, method=method), work.fit(method=method).params, "one thread", 0.0)
                one, two = (least(partial(work.fit, count, method=method), time.perf_counter) for count in (1, 2))
                row.figures[f"{label}, two threads, s"] = two
                row.at_least(f"{label}, gain", one / two, 1.7)
            yield row


def growth(wanted, _):
    for family in ("logit", "probit", "poisson"):
        if wanted(family):
            balanced(family, 100_000).fit()  # compiling takes memory too
            (before, low, least_data), (after, high, data) = (_footprint(family, size) for size in (10**6, 10**7))
            row = Row({"model": family}, {"10,000,000 rows, s": after})
            row.at_most("growth in time", after / before, 11)
            row.at_most("growth in memory", high / low, 11)
            row.at_most("memory / data, 1,000,000", low / least_data, 3)
            row.at_most("memory / data, 10,000,000", high / data, 3)
            yield row


def _footprint(family, size):
    with tempfile.TemporaryDirectory() as folder:
        for name, column in balanced(family, size).frame.items():
            np.save(Path(folder, name), column.to_numpy())
        return json.loads(python(Path(__file__).parents[1], "-m", __name__, family, folder)[1])


def _report_footprint(family, folder):
    """Print the seconds, the peak bytes above the imports and kernels, and the bytes of the data among those."""

    def resident(kind):
        return 1024 * int(re.search(rf"{kind}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    balanced(family, 4_000).fit()
    before = resident("VmRSS")
    frame = pd.DataFrame({path.stem: np.load(path) for path in sorted(Path(folder).iterdir())}, copy=False)
    (work := of(family, frame)).fit()
    peak = resident("VmHWM") - before
    print(json.dumps([least(work.fit), peak, int(frame.memory_usage(index=False).sum())]))


def starts(wanted, _):
    for family in ("logit", "probit", "poisson", "negbin"):
        if not wanted(family):
            continue
        work, row = balanced(family, 4_000), Row({"model": family})
        with tempfile.TemporaryDirectory() as folder:
            work.frame.to_csv(Path(folder, "small.csv"), index=False)
            run = partial(python, folder, NUMBA_CACHE_DIR=str(Path(folder, "cache")))
            script = "-c", _SMALL_FIT.format(model=family), work.formula
            command = "-m", "stratalik.cli", "fit", family, "small.csv", work.formula, "--json"
            first, printed = run(*script)
            require_agreement(work.fit(), json.loads(printed), "a new process", 1e-6)
            require_agreement(work.fit(), json.loads(run(*command)[1])["params"], "the command line", 1e-6)
            row.at_most("first fit, s", first, 10)
            row.at_most("warm script, s", min(run(*script)[0] for _ in range(2)), 1.5)
            row.at_most("warm command, s", min(run(*command)[0] for _ in range(2)), 1.5)
        yield row


def python(folder, *arguments, **environment):
    """The seconds that a new Python process takes, and what it prints."""
    started, command = time.perf_counter(), [sys.executable, *arguments]
    environment = os.environ | environment | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - started, done.stdout


if __name__ == "__main__":
    _report_footprint(*sys.argv[1:])
