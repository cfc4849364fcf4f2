"""Simulated panels with known coefficients."""

import numpy as np
import pandas as pd

# For each binary link: the scale of its noise relative to the probit's, and the noise.
LINKS = {"probit": (1.0, "normal"), "logit": (1.7, "logistic"), "cloglog": (1.3, "gumbel")}
DESIGNS = ("normal", "wide", "skewed", "bimodal", "switchers", "stayers")
HARD_DESIGNS = ("rare", "equal", "lognormal", "outliers", "trend", "unbalanced")


def regression_panel(family, strata, rows, covariates, seed=1):
    """Columns id, y and x1 to xp. x1 is correlated with the effect, and its coefficient is 1.

    ``rows`` is one number, or one for each stratum.
    """
    rng = np.random.default_rng(seed)
    ids = np.arange(strata).repeat(rows)
    effect = 0.7 * rng.standard_normal(strata)[ids]
    columns = {f"x{j + 1}": 0.7 * rng.standard_normal(ids.size) for j in range(covariates)}
    columns["x1"] += 0.4 * effect
    slopes = [1.0] + [0.6 * (-1) ** j / covariates**0.5 for j in range(1, covariates)]
    eta = effect + sum(slope * x for slope, x in zip(slopes, columns.values(), strict=True))
    if family in LINKS:
        y = (eta + getattr(rng, LINKS[family][1])(size=ids.size) > 0).astype(int)
    elif family == "normal":
        y = eta + rng.standard_normal(ids.size)
    elif family == "inverse_gaussian":
        y = rng.wald(np.exp(eta / 2), 4.0)
    else:
        mean = np.exp(eta) * (1.0 if family == "poisson" else rng.gamma(2.0, 0.5, ids.size))
        y = mean if family == "gamma" else rng.poisson(mean)
    return pd.DataFrame({"id": ids, "y": y, **columns})


def dynamic_panel(strata, rows, covariates, seed=1):
    """A probit panel like that one, with columns t and y_lag too. The lag's coefficient is 0.5."""
    frame, rng = regression_panel("probit", strata, rows + 1, covariates, seed), np.random.default_rng(seed + 1)
    frame["t"] = frame.index % (rows + 1)
    effect = frame.groupby("id").x1.transform("mean") + 0.5 * rng.standard_normal(strata)[frame.id]
    latent = (effect - 0.25 + frame.x1 + rng.standard_normal(len(frame))).to_numpy().reshape(strata, -1)
    y = np.zeros(latent.shape, int)
    for t in range(rows + 1):
        y[:, t] = latent[:, t] + 0.5 * y[:, t - 1] > 0
    frame["y"] = y.ravel()
    return frame.assign(y_lag=frame.groupby("id").y.shift())


def short_panel(link, design, strata, rows, lagged=False, seed=0):
    """A binary panel, its formula, and its true coefficients. The column eta holds each row's true predictor."""
    rng, (scale, noise) = np.random.default_rng(seed), LINKS[link]
    effect, x = _design(design, strata, rows, rng)
    effect, x, draw = scale * effect, {name: scale * values for name, values in x.items()}, getattr(rng, noise)
    rho = 0.5 * scale * lagged
    y, eta = np.empty((strata, rows + 1), int), np.zeros((strata, rows + 1))
    y[:, 0] = 1.4 * effect + 0.3 * scale + draw(size=strata) > 0
    for t in range(1, rows + 1):
        eta[:, t] = effect + sum(values[:, t - 1] for values in x.values()) + rho * y[:, t - 1]
        y[:, t] = eta[:, t] + draw(size=strata) > 0
    ids, time = np.divmod(np.arange(y.size), rows + 1)
    padded = {name: np.pad(values, ((0, 0), (1, 0))).ravel() for name, values in x.items()}
    frame = pd.DataFrame({"id": ids, "t": time, "y": y.ravel(), "eta": eta.ravel(), **padded})
    if design == "unbalanced":
        frame = frame[time <= rng.integers(1, 2 * rows, strata).clip(max=rows)[ids]]
    truth = ({"lag(y)": rho} if lagged else {}) | dict.fromkeys(x, 1.0)
    return frame if lagged else frame[frame.t > 0], f"y ~ {' + '.join(truth)} | id", pd.Series(truth)


def _design(design, strata, rows, rng):
    """Effects and covariates on the probit's scale."""
    z, x = rng.standard_normal(strata), 0.7 * rng.standard_normal((strata, rows))
    if design in ("switchers", "stayers"):  # a treatment starts in 30% of strata; the named group's effects are alike
        treated = rng.random(strata) < 0.3
        x2 = 1.0 * (treated[:, None] & (np.arange(rows) >= rng.integers(1, rows, (strata, 1))))
        level = np.where(treated == (design == "switchers"), 0.5 * z, 2.0 * z - 1.5)
        return level - (x + x2).mean(axis=1), {"x1": x, "x2": x2}
    effect = {
        "wide": 2.0 * z - 1.0,
        "skewed": rng.exponential(size=strata) - 2.0,
        "bimodal": 0.2 * z + rng.choice([-1.3, 1.3], strata),
        "rare": 0.5 * z - 1.8,
        "equal": 0.0 * z,
    }.get(design, 0.8 * z)
    x = {
        "lognormal": 0.4 * np.exp(x / 0.7) - 0.66,
        "outliers": x * np.where(rng.random(x.shape) < 0.01, 100.0, 1.0),
        "trend": 0.3 * x + np.linspace(-1.0, 1.0, rows),
    }.get(design, x)
    return effect, {"x1": x + 0.4 * effect[:, None]}
