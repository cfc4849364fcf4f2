"""The predictor and the mean in given rows, with intervals."""

from typing import Any

import numpy as np

from ..compiled import CompiledModel
from ..data.censoring import limit
from ..data.new_rows import Rows
from ..errors import OptionError
from ..rows import Values, evaluate
from .covariance import Covariance
from .effects import Effects, finite
from .hypothesis import critical_value


def require_mean(model: CompiledModel, wanted: str) -> None:
    if "mean" not in model.functions:
        raise OptionError(
            f"The mean of the {model.name} model is infinite for some parameter values, so {wanted} "
            "need it declared: add mean= to the Model."
        )


def predict(
    effects: Effects, covariance: Covariance, rows: Rows, kind: str, alpha: float | None
) -> dict[str, np.ndarray]:
    """The values under the name of their ``kind``; with an ``alpha``, also se, lower and upper."""
    if effects.model.predictor is None and (kind != "mean" or alpha is not None):
        raise OptionError(f"The {effects.model.name} model has no predictor, so only its mean can be predicted.")
    eta, *others = effects.channels(rows, with_effects=kind != "index")
    found = mean_at(effects.model, rows, [eta, *others]) if kind == "mean" else {"value": eta, "d0": np.ones(1)}
    columns: list[Any] = [found["value"]]
    if alpha is not None:
        with np.errstate(all="ignore"):
            se = np.where(np.isfinite(eta), _predictor_se(effects, covariance, rows, kind, found), np.nan)
        ends = [eta + sign * critical_value(alpha, covariance.df) * se for sign in (-1, 1)]
        ends = [mean_at(effects.model, rows, [end, *others])["value"] for end in ends] if kind == "mean" else ends
        columns += [se * np.abs(found["d0"]), np.minimum(*ends), np.maximum(*ends)]
    return dict(zip((kind, "se", "lower", "upper"), map(rows.spread, columns), strict=False))


def mean_at(model: CompiledModel, rows: Rows, channels: list[Values]) -> dict[str, Any]:
    """The mean and its derivatives. An infinite predictor gives the end of the support that it makes certain."""
    eta, (channels, is_finite) = channels[0], finite(channels)
    found = evaluate(model, "mean", rows.columns, channels)
    found = {name: np.broadcast_to(values, rows.size) for name, values in found.items()}
    if not is_finite.all():
        lower, upper = model.response.ends(rows.columns).values()
        if model.limits and model.mean_is_recorded:
            lower, upper = (
                np.maximum(lower, limit(model, rows.columns, "left")),
                np.minimum(upper, limit(model, rows.columns, "right")),
            )
        end = np.where((eta > 0) == (found["d0"] >= 0), upper, lower)
        found["value"] = np.where(is_finite, found["value"], np.where(np.isinf(eta), end, np.nan))
    return found


def _predictor_se(effects: Effects, covariance: Covariance, rows: Rows, kind: str, found: dict[str, Any]) -> np.ndarray:
    """Whatever else moves the mean counts as the change in the predictor that would move it as far."""

    def slopes(loadings: list[tuple[int, Values]]) -> np.ndarray:
        by_row = [z * (np.nan_to_num(found.get(f"d{a}", 0.0) / found["d0"]) if a else 1.0) for a, z in loadings]
        return np.stack([np.broadcast_to(values, rows.size) for values in by_row], axis=1)

    gradient, variance = slopes(effects.parameter_loadings(rows)), np.zeros(rows.size)
    if kind != "index" and not effects.sample.is_ordinary:
        own, held = slopes(effects.effect_loadings(rows)), effects.covariances(covariance.kind != "model")
        gradient += np.einsum("ie,iej->ij", own, effects.drift[rows.strata])
        variance = np.einsum("ie,ief,if->i", own, held[rows.strata], own)
    return np.sqrt(variance + np.maximum(np.einsum("ij,ij->i", gradient @ covariance.matrix, gradient), 0.0))
