"""Measure the bias and coverage of the default estimator by simulation. Each section prints a Markdown table."""

import argparse
import importlib
import warnings

import numpy as np
import pandas as pd
from panels import DESIGNS, HARD_DESIGNS, LINKS, short_panel
from scipy import special

from stratalik.generated import negbin, probit
from stratalik.runtime import ConvergenceError, IdentificationError, InfiniteEstimateError, StratalikWarning

MEANS = {"probit": special.ndtr, "logit": special.expit}


def fit(link, frame, formula, **options):
    fitter = importlib.import_module(f"stratalik.generated.{link}")
    return fitter.fit(formula, frame, time="t" if "lag" in formula else None, **options)


def pooled(measure, precision, most=16):
    """Per cent bias, from as many large samples as bring its standard error under ``precision``."""
    errors = []
    while len(errors) < most:
        error, se = measure(len(errors))
        errors.append(100 * error)
        if (spread := 100 * se / len(errors) ** 0.5).max() < precision:
            break
    return " / ".join(f"{mean:+.1f}" for mean in np.mean(errors, axis=0)) + f" ({spread.max():.1f})"


def coefficient_bias(link, design, rows, precision, lagged=False, select=lambda frame: frame):
    def measure(seed):
        frame, formula, truth = short_panel(link, design, 600_000 // rows, rows, lagged, seed)
        result = fit(link, select(frame), formula)
        return result.params / truth - 1, result.bse / truth

    return pooled(measure, precision)


def static(designs=DESIGNS, sizes=(2, 4, 6, 12)):
    """Per cent bias of x1 / x2, with the largest standard error."""
    return {
        f"{link}, {rows} rows": {d: coefficient_bias(link, d, rows, 1.0 if rows == 2 else 0.35) for d in designs}
        for link in ("probit", "cloglog")
        for rows in sizes
    }


def hard():
    """The same, on designs meant to break the estimator."""
    return static(HARD_DESIGNS, (2, 4))


def dynamic():
    """Per cent bias of the lag / x1 / x2."""
    return {
        f"{link}, {rows} rows": {d: coefficient_bias(link, d, rows, 3.5 / rows, lagged=True) for d in DESIGNS}
        for link in ("probit", "logit")
        for rows in (4, 6)
    }


def selection():
    """Per cent bias in a probit with 4 rows, after constant strata are removed."""
    keeps = {
        "all removed": lambda share, ids: (share > 0) & (share < 1),
        "all but a few": lambda share, ids: ((share > 0) & (share < 1)) | (ids < 20),
        "all-zero removed": lambda share, ids: share > 0,
    }
    return {
        name: {
            design: coefficient_bias(
                "probit",
                design,
                4,
                0.25,
                select=lambda f, keep=keep: f[keep(f.groupby("id").y.transform("mean"), f.id)],
            )
            for design in DESIGNS
        }
        for name, keep in keeps.items()
    }


def replicate(link, design, strata, replications, covers, lagged=False):
    hits, separated, failed = [], 0, 0
    for seed in range(replications):
        frame, formula, truth = short_panel(link, design, strata, 4, lagged, seed)
        try:
            hits.append(covers(fit(link, frame, formula, threads=1), truth))
        except (InfiniteEstimateError, IdentificationError):
            separated += 1
        except ConvergenceError:
            failed += 1
    notes = [
        f"{100 * count / replications:.1f} {word}"
        for word, count in (("separated", separated), ("failed", failed))
        if count
    ]
    return ", ".join([" / ".join(f"{100 * share:.1f}" for share in np.mean(hits, axis=0)), *notes])


def coverage():
    """Per cent coverage of 95% Wald intervals with 4 rows a stratum, and per cent of the samples with no estimate."""
    cells = [(link, strata, False) for link in LINKS for strata in (500, 50)] + [("probit", 500, True)]
    covers = lambda result, truth: abs(result.params - truth) < 1.959964 * result.bse  # noqa: E731
    return {
        f"{link}{' with lag' * lagged}, {strata} strata": {
            d: replicate(link, d, strata, 1000, covers, lagged) for d in DESIGNS
        }
        for link, strata, lagged in cells
    }


def true_effects(link, frame):
    """Averaged over the rows. x2 is a treatment, scaled with the link, and so numeric unless that is the probit."""
    mean, eta = MEANS[link], frame.eta
    slope = ((mean(eta + 1e-4) - mean(eta - 1e-4)) / 2e-4).mean()
    if "x2" not in frame:
        return np.array([slope])
    return np.array([slope, (mean(eta - frame.x2 + 1) - mean(eta - frame.x2)).mean() if link == "probit" else slope])


def partial_effects():
    """With 4 rows a stratum: per cent bias of the average partial effects of x1 / x2, and coverage at 500 strata."""
    table = {}
    for link in MEANS:
        for design in DESIGNS:

            def measure(seed, link=link, design=design):
                frame, formula, _ = short_panel(link, design, 150_000, 4, seed=seed)
                found, truth = fit(link, frame, formula).partial_effects(), true_effects(link, frame)
                return found.effect / truth - 1, found.se / truth

            def covers(result, _, truth=true_effects(link, short_panel(link, design, 1_000_000, 4, seed=10**6)[0])):  # noqa: B008
                found = result.partial_effects()
                return (found.lower < truth) & (truth < found.upper)

            table.setdefault(f"{link}, bias", {})[design] = pooled(measure, 0.4)
            table.setdefault(f"{link}, coverage", {})[design] = replicate(link, design, 500, 600, covers)
    return table


def dispersion():
    """Per cent bias of x1 / size in a negative binomial with size 2 and skewed effects."""

    def measure(rows, method, seed):
        rng, ids = np.random.default_rng(seed), np.arange(600_000) // rows
        effect = (rng.exponential(size=ids[-1] + 1) - 0.5)[ids]
        x = 0.5 * rng.standard_normal(ids.size) + 0.2 * effect
        result = negbin.fit_arrays(rng.poisson(np.exp(effect + x) * rng.gamma(2.0, 0.5, x.size)), x, ids, method=method)
        return result.params / [1, 2] - 1, result.bse / [1, 2]

    return {
        method: {
            f"{rows} rows": pooled(lambda seed, r=rows, m=method: measure(r, m, seed), 0.3, 4) for rows in (2, 4, 8)
        }
        for method in ("auto", "profile")
    }


def two_way():
    """Per cent bias and coverage for a probit with a second factor, fitted as dummies so that nothing is refused."""
    shapes = {
        "50 x 50": (50, 50, 50, 200),
        "200 x 20": (200, 20, 20, 200),
        "20 x 50": (20, 50, 50, 200),
        **{f"2,000 workers x 4, {firms} firms": (2000, 4, firms, 40) for firms in (20, 50, 100, 200)},
    }
    table = {}
    for name, (strata, rows, levels, replications) in shapes.items():
        found = {"auto": [], "profile": []}
        for seed in range(replications):
            rng, ids = np.random.default_rng(seed), np.arange(strata * rows) // rows
            level = np.arange(ids.size) % rows if rows == levels else rng.integers(levels, size=ids.size)
            effects = 0.6 * rng.standard_normal(strata)[ids] + 0.3 * rng.standard_normal(levels)[level]
            x = 0.7 * rng.standard_normal(ids.size) + 0.4 * effects
            frame = pd.DataFrame(
                {"y": effects + x + rng.standard_normal(x.size) > 0, "x": x, "id": ids, "level": level}
            )
            try:
                fits = {method: probit.fit("y ~ x + C(level) | id", frame, method=method) for method in found}
            except (ConvergenceError, IdentificationError):
                continue
            for method, result in fits.items():
                found[method].append((result.params["x"] - 1, abs(result.params["x"] - 1) < 1.96 * result.bse["x"]))
        table[name] = {"rows a level": strata * rows // levels, "as a second factor": "fitted"}
        try:
            probit.fit("y ~ x | id + level", frame, method="profile")
        except IdentificationError:
            table[name]["as a second factor"] = "refused"
        for method, values in found.items():
            error, covered = 100 * np.array(values).T
            table[name][method] = f"{error.mean():+.1f} ({error.std() / error.size**0.5:.1f}), {covered.mean():.0f}"
    return table


SECTIONS = {f.__name__: f for f in (static, hard, dynamic, selection, coverage, partial_effects, dispersion, two_way)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=SECTIONS, help=f"any of {', '.join(SECTIONS)}")
    warnings.simplefilter("ignore", StratalikWarning)
    for section in map(SECTIONS.__getitem__, parser.parse_args().sections):
        rows = section()
        header = ["", *next(iter(rows.values()))]
        lines = [header, ["---"] * len(header), *([name, *map(str, cells.values())] for name, cells in rows.items())]
        print(section.__doc__, "", *("| " + " | ".join(line) + " |" for line in lines), "", sep="\n", flush=True)
