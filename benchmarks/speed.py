"""Time stratalik beside its peers, from data frame to standard errors, on one thread.

Answers that should agree are checked before any time is reported.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS"), "1")

import argparse
import importlib
import runpy
import time
import warnings
from pathlib import Path

import pandas as pd
from panels import dynamic_panel, regression_panel
from peers import have_r, run_in_r

FAMILIES = ("logit", "probit", "poisson", "negbin", "gamma", "dynamic")
CORRECTING = {"logit": ("clogit", "alpaca"), "probit": ("alpaca",), "dynamic": ("alpaca",)}
YARDSTICK = Path(__file__).resolve().parents[2] / "shared/peers/hand_tuned_logit.py"


def timed(call, repeats):
    """The least time of a few runs, after one that compiles, and the result."""
    result, best = call(), float("inf")
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        best = min(best, time.perf_counter() - started)
    return best, result


def require_agreement(ours, theirs, peer):
    if abs(ours - theirs) > 1e-3:  # the peers stop sooner, by their default tolerances
        raise SystemExit(f"x1 is {ours:.6f} here and {theirs:.6f} in {peer}, so the times would not be comparable.")


def pyfixest_estimate(family, formula, frame):
    import pyfixest

    with warnings.catch_warnings(action="ignore"):
        fit = (
            pyfixest.fepois(formula, frame, "iid")
            if family == "poisson"
            else pyfixest.feglm(formula, frame, family, "iid")
        )
    return fit.coef()["x1"]


def time_family(family, options):
    shape, repeats = (options.strata, options.rows, options.covariates), options.repeats
    is_dynamic, model = family == "dynamic", "probit" if family == "dynamic" else family
    frame = dynamic_panel(*shape) if is_dynamic else regression_panel(family, *shape)
    fitter, terms = importlib.import_module(f"stratalik.generated.{model}"), list(frame.filter(regex=r"^x"))
    formula = f"y ~ {'lag(y) + ' * is_dynamic}{' + '.join(terms)} | id"
    keywords, times, x1 = {"time": "t"} if is_dynamic else {}, {}, {}
    runs = {method: (method, 1) for method in ("auto", "integrated", "profile")}
    for label, (method, threads) in (
        runs | {f"{m}, {options.threads} threads": (m, options.threads) for m in runs}
    ).items():
        fit = lambda m=method, n=threads: fitter.fit(formula, frame, method=m, threads=n, **keywords).params["x1"]  # noqa: E731
        times[label], x1[label] = timed(fit, repeats)
    if not is_dynamic:
        arrays = frame.y.to_numpy(), frame[terms].to_numpy().copy("C"), frame.id.to_numpy()
        times["auto, from arrays"], _ = timed(lambda: fitter.fit_arrays(*arrays, threads=1), repeats)
    if options.no_peers:
        return times

    for peer in ("fixest", *CORRECTING.get(family, ())) if have_r() else ():
        times[peer], theirs = run_in_r(
            peer, model, ["y_lag"] * is_dynamic + terms, frame, min(repeats, 2) + (len(frame) < 1e5) * 10
        )
        if peer != "alpaca":  # whose correction is another one
            require_agreement(x1["profile" if peer == "fixest" else "auto"], theirs["x1"], peer)
    if family in ("logit", "probit", "poisson") and importlib.util.find_spec("pyfixest"):
        times["pyfixest"], theirs = timed(lambda: pyfixest_estimate(family, formula, frame), 1)
        require_agreement(x1["profile"], theirs, "pyfixest")
    if family == "logit" and options.yardstick.exists():
        by_hand = runpy.run_path(str(options.yardstick))["fit"]
        times["hand-tuned kernel"], theirs = timed(lambda: by_hand(frame)[0], repeats)
        require_agreement(x1["integrated"], theirs, "the hand-tuned kernel")
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES, help="'dynamic' is a probit with a lagged response")
    for name, default in {"strata": 125_000, "rows": 8, "covariates": 5, "repeats": 5, "threads": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--yardstick", type=Path, default=YARDSTICK, help="a file whose fit(frame) is a ZSE logit")
    options = parser.parse_args()
    times = pd.DataFrame({family: time_family(family, options) for family in options.families})
    print(f"Seconds for {options.strata:,} strata of {options.rows} rows, with {options.covariates} covariates")
    print(times.to_string(float_format="{:.3g}".format, na_rep=""))


if __name__ == "__main__":
    main()
