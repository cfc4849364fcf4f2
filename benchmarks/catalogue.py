"""Bias and coverage of every stratified catalogue model under default settings, at 500 strata of 4 rows.

    python benchmarks/catalogue.py [--replications N] [CASE ...]
    python benchmarks/catalogue.py --timed [CASE ...]    each default on 1,000,000 rows instead, beside the probit's

The effects are skewed, and the covariate is correlated with them. Responses are drawn by NumPy, not by stratalik.
"""

import argparse
import importlib
import time

import numpy as np
import pandas as pd
from scipy.special import expit

from stratalik.runtime import StratalikError

STRATA, ROWS, SLOPE = 500, 4, 0.5
CUTS = {"cut[2]": 0.8, "cut[3]": 2.0}


def censored(drawn, rng, known=False):
    limit = rng.uniform(0, 5, drawn.size)
    return {"y": np.minimum(drawn, limit)} | ({"limit": limit} if known else {"event": drawn < limit})


def ordered(latent):
    return {"y": np.searchsorted([0.0, *CUTS.values()], latent + 1.0)}


def multinomial(eta, rng, x):
    second = rng.normal(size=STRATA).repeat(ROWS) + 0.5 * (eta - SLOPE * x) - SLOPE * x
    return {"y": np.argmax(np.column_stack([0 * eta, eta, second]) + rng.gumbel(size=(eta.size, 3)), axis=1)}


def autoregression(eta, rng, stationary):
    eta, noise = eta.reshape(STRATA, ROWS), rng.normal(size=(STRATA, ROWS))
    y = eta + noise / np.sqrt(0.75)
    if stationary:
        for t in range(1, ROWS):
            y[:, t] = eta[:, t] + 0.5 * (y[:, t - 1] - eta[:, t]) + noise[:, t]
        return {"y": y.ravel()}
    first = pd.DataFrame({"id": np.arange(STRATA), "t": -1, "x": 0.0, "y": 2 * eta[:, 0] + rng.normal(size=STRATA)})
    for t in range(ROWS):
        y[:, t] = eta[:, t] + 0.5 * (y[:, t - 1] if t else first.y) + noise[:, t]
    return {"y": y.ravel(), "before": first}


def studies(x, rng):
    """One row for each stratum, which sums up its own four."""
    variance = rng.lognormal(-0.5, 0.5, x.size)
    y = np.where(np.arange(x.size) % ROWS, np.nan, rng.normal(SLOPE * x, np.sqrt(1 + variance)))
    return {"y": y, "var": variance * rng.chisquare(ROWS - 1, x.size) / (ROWS - 1), "df": ROWS - 1}


def share(eta, rng):
    return np.clip(rng.beta(10 * expit(eta), 10 * expit(-eta)), 1e-300, 1 - 1e-16)


# For each: the true parameters beside the slope, and how to draw from the predictor e, a generator r and the covariate.
CASES = {
    "logit": ({}, lambda e, r, _: 1 * (e + r.logistic(size=e.size) > 0)),
    "probit": ({}, lambda e, r, _: 1 * (e + r.normal(size=e.size) > 0)),
    "cloglog": ({}, lambda e, r, _: 1 * (e + r.gumbel(size=e.size) > 0)),
    "binomial": ({}, lambda e, r, _: {"y": r.binomial(3, expit(e)), "trials": 3}),
    "ordered_logit": (CUTS, lambda e, r, _: ordered(e + r.logistic(size=e.size))),
    "ordered_probit": (CUTS, lambda e, r, _: ordered(e + r.normal(size=e.size))),
    "multinomial_logit": ({"second": -SLOPE}, multinomial),
    "poisson": ({}, lambda e, r, _: r.poisson(np.exp(e))),
    "negbin": ({"size": 2.0}, lambda e, r, _: r.poisson(np.exp(e + 0.5) * r.gamma(2.0, 0.5, e.size))),
    "zero_inflated_poisson": (
        {"inflation": -1.0},
        lambda e, r, _: r.poisson(np.exp(e + 1)) * (r.random(e.size) > expit(-1)),
    ),
    "normal": ({"sigma": 1.0}, lambda e, r, _: r.normal(e)),
    "heteroscedastic_normal": ({}, lambda e, r, _: r.normal(e, r.lognormal(0, 0.5, STRATA).repeat(ROWS))),
    "student": ({"df": 3.0, "sigma": 1.0}, lambda e, r, _: e + r.standard_t(3, e.size)),
    "cauchy": ({"sigma": 1.0}, lambda e, r, _: e + r.standard_cauchy(e.size)),
    "tobit": ({"sigma": 1.0}, lambda e, r, _: np.maximum(r.normal(e), 0)),
    "gamma": ({"shape": 2.0}, lambda e, r, _: r.gamma(2.0, np.exp(e) / 2)),
    "inverse_gaussian": ({"shape": 3.0}, lambda e, r, _: r.wald(np.exp(e), 3.0)),
    "beta": ({"precision": 10.0}, lambda e, r, x: share(2 * SLOPE * x - e, r)),
    "exponential, random limits": ({}, lambda e, r, _: censored(r.exponential(np.exp(e)), r)),
    "weibull": ({"shape": 1.5}, lambda e, r, _: np.exp(e) * r.weibull(1.5, e.size)),
    "weibull, known limits": ({"shape": 1.5}, lambda e, r, _: censored(np.exp(e) * r.weibull(1.5, e.size), r, True)),
    "weibull, random limits": ({"shape": 1.5}, lambda e, r, _: censored(np.exp(e) * r.weibull(1.5, e.size), r)),
    "meta_normal": ({"tau2": 1.0}, lambda _, r, x: studies(x, r)),
    "ar1": ({"rho": 0.5, "sigma": 1.0}, lambda e, r, _: autoregression(e, r, False)),
    "ar1_stationary": ({"rho": 0.5, "sigma": 1.0}, lambda e, r, _: autoregression(e, r, True)),
}


def sample(draw, rng):
    ids, effect = np.arange(STRATA).repeat(ROWS), (rng.gamma(2.0, size=STRATA) - 2.0) / np.sqrt(2)
    x = rng.normal(size=ids.size) + 0.5 * effect[ids]
    drawn = draw(effect[ids] + SLOPE * x, rng, x)
    columns = drawn if isinstance(drawn, dict) else {"y": drawn}
    before = columns.pop("before", None)
    return pd.concat([before, pd.DataFrame({"id": ids, "t": np.arange(ids.size) % ROWS, "x": x, **columns})])


def rows_for(case, replications):
    name, _, setting = case.partition(",")
    module, (others, draw), rng = (
        importlib.import_module(f"stratalik.generated.{name}"),
        CASES[case],
        np.random.default_rng(0),
    )
    truth, found, failures = np.array([SLOPE, *others.values()]), {"auto": [], "profile": []}, 0
    for replication in range(replications):
        data = sample(draw, rng)
        for method in ["auto", "profile"][: 1 + (replication < 100)]:  # its bias is plain from fewer
            try:
                fit = module.fit(
                    "y ~ 0 + x | id", data, method=method, threads=1, **{"time": "t"} if "rho" in others else {}
                )
            except StratalikError:
                failures += method == "auto"
                continue
            low, high = fit.conf_int().to_numpy().T
            found[method].append([100 * (fit.params.to_numpy() / truth - 1), 100 * ((low < truth) & (truth < high))])
            if method == "auto":
                described = fit
    (bias, coverage), error = np.mean(found["auto"], axis=0), np.std(found["auto"], axis=0)[0] / np.sqrt(replications)
    uncorrected = np.mean(found["profile"], axis=0)[0] if found["profile"] else np.full(truth.size, np.nan)
    for j, parameter in enumerate(described.params.index):
        misses = abs(bias[j]) > np.fmax(3.0, abs(uncorrected[j]) / 5) or coverage[j] < 92
        first = [f"`{name}`{',' * bool(setting)}{setting}", described.method + f", {failures} failed" * bool(failures)]
        cells = [f"`{parameter}`", f"{bias[j]:+.1f} ({error[j]:.1f})", f"{coverage[j]:.1f}" + " **miss**" * int(misses)]
        cells = [*(["", ""] if j else first), *cells, f"{uncorrected[j]:+.1f}".replace("+nan", "none")]
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def seconds(case):
    """The lesser CPU time of two fits on one thread, with four more covariates."""
    name, rng = case.partition(",")[0], np.random.default_rng(0)
    module, data = importlib.import_module(f"stratalik.generated.{name}"), sample(CASES[case][1], rng)
    data, times = data.assign(**{f"z{j}": rng.normal(size=len(data)) for j in range(4)}), []
    for _ in range(2):
        start = time.process_time()
        module.fit(
            "y ~ 0 + x + z0 + z1 + z2 + z3 | id", data, threads=1, **{"time": "t"} if "rho" in CASES[case][0] else {}
        )
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--timed", action="store_true")
    parser.add_argument("cases", nargs="*", default=list(CASES))
    options = parser.parse_args()
    if options.timed:
        STRATA, ROWS = 125_000, 8
        probit = seconds("probit")
        for case in options.cases:
            print(f"{case}: {(taken := seconds(case)):.2f} s, {taken / probit:.1f} times the probit's", flush=True)
        raise SystemExit
    print(
        "| Model | Default | Parameter | Bias, % | Coverage, % | Bias of maximum likelihood, % |"
        "\n|---|---|---|---:|---:|---:|"
    )
    for case in options.cases:
        print(*rows_for(case, options.replications), sep="\n", flush=True)
