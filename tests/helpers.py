"""Simulated panels, and each model's law written with SciPy, so that they owe nothing to the declarations."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
DECLARED = sorted(path.stem for path in ROOT.glob("models/[a-z]*.py"))
TRIALS = 4


class Lindley:
    """A Poisson count whose mean is exponential with probability rate / (rate + 1), and otherwise gamma(2)."""

    def __init__(self, eta):
        self.p = special.expit(-eta)

    def logpmf(self, y):
        parts = [stats.nbinom.logpmf(y, k, self.p) + np.log(w) for k, w in ((1, self.p), (2, 1 - self.p))]
        return np.logaddexp(*parts)

    def rvs(self, random_state):
        return random_state.negative_binomial(1 + (random_state.random(self.p.shape) > self.p), self.p)


LAWS = {
    "logit": lambda eta: stats.bernoulli(special.expit(eta)),
    "probit": lambda eta: stats.bernoulli(special.ndtr(eta)),
    "cloglog": lambda eta: stats.bernoulli(-np.expm1(-np.exp(eta))),
    "binomial": lambda eta: stats.binom(TRIALS, special.expit(eta)),
    "poisson": lambda eta: stats.poisson(np.exp(eta)),
    "negbin": lambda eta, size=2.0: stats.nbinom(size, size / (size + np.exp(eta))),
    "gamma": lambda eta, shape=2.0: stats.gamma(shape, scale=np.exp(eta) / shape),
    "normal": lambda eta, sigma=2.0: stats.norm(eta, sigma),
    "loglogistic": lambda eta, shape=2.0: stats.fisk(shape, scale=np.exp(eta)),
    "weibull_hazard": lambda eta, shape=2.0: stats.weibull_min(shape, scale=np.exp(-eta / shape)),
    "lindley_count": Lindley,
    "beta": lambda eta, precision=9.0: stats.beta(special.expit(eta) * precision, special.expit(-eta) * precision),
    "inverse_gaussian": lambda eta, shape=9.0: stats.invgauss(np.exp(eta) / shape, scale=shape),
}
CATALOGUE = ["binomial", "cloglog", "gamma", "logit", "negbin", "normal", "poisson", "probit"]  # the most used


def log_density(name, y, eta, *common):
    law = LAWS[name](eta, *common)
    return law.logpmf(y) if hasattr(law, "logpmf") else law.logpdf(y)


def panel(name, strata=60, rows=5, seed=0, beta=(0.7, -0.4), spread=0.7):
    """Columns id, y, x1, x2 and trials. ``rows`` is a size, or a range to draw sizes from."""
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(strata), rng.choice(rows, strata) if isinstance(rows, range) else rows)
    effect = rng.normal(0.0, spread, strata)[ids]
    x1, x2 = 0.7 * rng.normal(size=ids.size) + 0.4 * effect, rng.integers(0, 2, ids.size)
    y = LAWS[name](effect + beta[0] * x1 + beta[1] * x2).rvs(random_state=rng)
    return pd.DataFrame({"id": ids, "y": y, "x1": x1, "x2": x2, "trials": TRIALS})


def gradient(function, point, step=1e-4):
    shifts = step * np.eye(len(point))
    return np.array([function(point + shift) - function(point - shift) for shift in shifts]) / (2 * step)


def hessian(function, point, step=2e-3):
    return gradient(lambda at: gradient(function, at, step), point, step)
