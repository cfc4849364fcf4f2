"""Bias and coverage on an eleven-point scale, and each categorical model's time on 1,000,000 rows."""

import argparse
import time

import numpy as np
import pandas as pd

from stratalik.generated import multinomial_logit, ordered_logit, ordered_probit, probit

SCALE = np.cumsum([0.3, 0.3, 0.4, 0.3, 0.5, 0.4, 0.5, 0.6, 0.5])


def design(model, categories, truth, strata, rows, covariates=1):
    """A table whose first covariate is correlated with skewed effects, and those effects."""
    rng, ids = np.random.default_rng(0), np.arange(strata * rows) // rows
    effects = (rng.gamma(2.0, size=(categories, strata)) - 2.0) / np.sqrt(2.0)
    columns = {
        f"x{j + 1}": 0.8 * rng.normal(size=ids.size) + 0.5 * effects[1, ids] * (j == 0) for j in range(covariates)
    }
    by_category = dict(enumerate(effects[1:], 1))
    shared = effects[1] + truth[-1] / 2
    return pd.DataFrame({"id": ids} | columns), by_category if model is multinomial_logit else shared


def accuracy(replications, processes):
    truth = [1.0, *SCALE]
    table, effects = design(ordered_probit, 11, truth, 500, 4)
    keywords = {"categories": range(11), "replications": replications, "processes": processes}
    found = ordered_probit.study("y ~ x1 | id", table, truth, effects, **keywords).summary()
    bias = 100 * found.bias / found.truth
    lines = {"bias": bias["auto"], "coverage": 100 * found.coverage["auto"], "uncorrected bias": bias["profile"]}
    for title, values in lines.items():
        print(f"{title}: {values.min():.1f} to {values.max():.1f}%")
    print(f"failures: {found.failures.max()}")


def speed():
    formula, slopes, seconds = "y ~ x1 + x2 + x3 + x4 + x5 | id", [1.0, -0.5, 0.3, 0.2, -0.2], {}
    truths = {
        probit: [*slopes, 0.0],
        ordered_probit: [*slopes, 0.8, 1.8],
        ordered_logit: [*slopes, 1.3, 3.0],
        multinomial_logit: np.cos(np.arange(15)),
    }
    for model, truth in truths.items():
        table, effects = design(model, 4, truth, 125_000, 8, 5)
        truth, keywords = (slopes, {}) if model is probit else (truth, {"categories": range(4)})
        table["y"] = model.simulate(formula, table, truth, effects, seed=0, **keywords)
        for _ in range(4):
            start = time.process_time()
            model.fit(formula, table, threads=1)
            seconds[model] = min(seconds.get(model, np.inf), time.process_time() - start)
        print(f"{model.MODEL.name}: {seconds[model]:.2f} s, {seconds[model] / seconds[probit]:.1f} times the probit")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "speed"])
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    accuracy(options.replications, options.processes) if options.part == "accuracy" else speed()
