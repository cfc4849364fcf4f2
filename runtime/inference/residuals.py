"""Residuals of any declared model, from its log-density and its mean."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..data.new_rows import Rows
from ..errors import OptionError
from ..rows import Values, evaluate
from .effects import Effects, finite
from .prediction import mean_at, require_mean

KINDS = ("response", "pearson", "deviance", "score")
_DOUBLINGS, _HALVINGS = 70, 28  # the height at the top of a bracket errs by the square of its width

Density = Callable[..., dict[str, np.ndarray]]


def residuals(effects: Effects, kind: str) -> np.ndarray:
    """One for each row of the sample. Those of a constant stratum are zero, since it is fitted exactly."""
    if effects.model.predictor is None and kind != "response":
        raise OptionError(f"The {effects.model.name} model has no predictor, so it has only response residuals.")
    if parts := effects.model.limits.keys():
        kinds = ["score", *["deviance"] * ("until" not in parts), *["response"] * effects.model.mean_is_recorded]
        if kind not in kinds:
            raise OptionError(f"Censoring or truncation leaves no {kind} residuals here. Use kind={kinds[-1]!r}.")
    (eta, *others), is_finite = finite(effects.fitted)

    def density(predictor: Values, y: Values) -> dict[str, np.ndarray]:
        return evaluate(effects.model, "log_density", effects.sample.columns, [predictor, *others], y)

    with np.errstate(all="ignore"):
        if kind in ("score", "deviance"):
            values = effects.derivatives["d0"] if kind == "score" else _deviance(density, eta, effects.sample.y)
        else:
            require_mean(effects.model, f"{kind} residuals")
            mean = mean_at(effects.model, Rows.of(effects.sample), [eta, *others])
            values = effects.sample.y - mean["value"]
            if kind == "pearson":
                values = np.where(values == 0, 0.0, values / np.sqrt(_variance(effects, partial(density, eta), mean)))
    return np.where(is_finite, values, np.where(np.isinf(effects.fitted[0]), 0.0, np.nan))


def _variance(effects: Effects, density: Density, mean: dict[str, np.ndarray]) -> np.ndarray:
    """Where the score is linear in the response, it is (y - mean) * mean' / variance."""
    support, y = effects.model.response, effects.sample.y
    near = 0.0 if support.integer else mean["value"]
    far = 1.0 if support.integer else support.declared(support.working(near) + (np.std(support.working(y)) or 1.0))
    first, second, own = (density(values)["d0"] for values in (near, far, y))
    slope = (second - first) / (far - near)
    if (np.abs(first + slope * (y - near) - own) > 1e-6 * (np.abs(own) + np.abs(first) + np.abs(second))).any():
        raise OptionError(
            f"The score of the {effects.model.name} model is not linear in the response, so it has no Pearson "
            "residuals. Use kind='deviance'."
        )
    return mean["d0"] / slope


def _deviance(density: Density, eta: Values, y: np.ndarray) -> np.ndarray:
    """Climb from each row's predictor to the one that suits that row best, which may be infinitely far."""
    start = density(eta, y)
    heading, best = np.sign(start["d0"]), start["value"]
    step = np.nan_to_num(np.minimum(np.abs(start["d0"] / start["d0,0"]), np.abs(start["d0,0"]) ** -0.5), nan=1.0)
    near, far, halvings = np.zeros(y.size), np.full(y.size, np.inf), 0
    for _ in range(_DOUBLINGS + _HALVINGS):
        trial = np.where(np.isinf(far), 2 * near + np.minimum(step, 1e100), (near + far) / 2)
        at = density(eta + heading * trial, y)
        rises = (at["d0"] * heading > 0) & (np.isfinite(far) | (at["value"] > best))
        near, far, best = np.where(rises, trial, near), np.where(rises, far, trial), np.fmax(best, at["value"])
        if (halvings := halvings + bool(np.isfinite(far).all())) > _HALVINGS:
            break
    # A larger response may go with a smaller predictor, as it does for a hazard.
    upward = np.nansum(np.sign(density(eta, np.roll(y, 1))["d0"] - start["d0"]) * np.sign(np.roll(y, 1) - y)) >= 0
    return (heading if upward else -heading) * np.sqrt(2.0 * (best - start["value"]))
