"""Whether a model's default fit recovers the parameters of a panel drawn from it."""

from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from ..runtime.compiled import CompiledModel
from ..runtime.errors import StratalikError
from .symbolic.density import Density

_STRATA, _ROWS = 1000, 4
_QUANTILES = {"above": 0.1, "left": 0.3, "right": 0.8, "below": 0.95}  # of the responses, where the limits are put


def recovery(density: Density, module: ModuleType) -> tuple[bool, str]:
    """Whether it does, and the evidence in words."""
    model, point, rng = module.MODEL, density.probes.points[0], np.random.default_rng(0)
    rows = np.arange(_STRATA * (size := 1 if model.has_noise else _ROWS + 2 * len(model.effects)))
    effect = 0.5 * rng.normal(size=_STRATA)
    table: dict[str, Any] = {
        "(id)": rows // size,
        "(t)": rows % size,
        "(x)": 0.7 * rng.normal(size=rows.size) + 0.4 * effect[rows // size],
    }
    for symbol, role in density.roles.items():
        if role.name in model.columns:
            table[role.name] = rng.choice([probe[symbol] for probe in density.probes.points], rows.size)
    truth = {"Intercept": point[density.eta]} if model.predictor == "intercept" else {}
    truth |= ({"(x)": 0.5} if model.predictor else {}) | ({model.lag_parameter: 0.4} if model.lag_parameter else {})
    working = {channel.declared.name: point[channel.symbol] for channel in density.channels}
    truth |= {name: support.declared(working[name]) for name, support in model.parameters.items()}
    for name, level in model.further.items():
        truth |= {f"{name}:(z)": 0.3} | ({f"{name}:Intercept": working[name]} if level == "intercept" else {})
        table["(z)"] = 0.7 * rng.normal(size=rows.size)
    effects = {"effect": effect} if model.predictor == "effect" else {}
    effects |= {name: support.declared(0.3 * rng.normal(size=_STRATA)) for name, support in model.effects.items()}
    formula = f"`(y)` ~ {'`(x)`' if model.predictor else 1}{' | `(id)`' if effects else ''}"
    keywords: dict[str, Any] = {"formulas": dict.fromkeys(model.further, "~ `(z)`")}
    keywords |= {"time": "(t)"} if model.lag_parameter or density.lag else {}

    def drawn() -> np.ndarray:
        return module.simulate(formula, table, truth, effects or None, seed=0, **keywords).to_numpy()

    table |= {name: np.nan for part, name in model.limits.items() if part in _QUANTILES}
    try:
        table["(y)"] = y = drawn()
        if model.statistic:
            table["(y)"], table[model.statistic.column] = y.T
        if model.limits:
            places = np.quantile(y, list(_QUANTILES.values()), method="lower") + model.response.integer * np.arange(4)
            limits = {part: place for part, place in zip(_QUANTILES, places, strict=True) if part in model.limits}
            table |= {model.limits[part]: limits[part] for part in ("above", "below") if part in limits}
            table |= _censored(model, drawn(), limits, rng)
        fit = module.fit(formula, pd.DataFrame(table), **keywords)
    except StratalikError as error:
        return False, str(error)
    return judged(fit, truth, rows.size)


def judged(fit: Any, truth: dict[str, float], rows: int) -> tuple[bool, str]:
    gaps = ((fit.params - pd.Series(truth)) / fit.bse).abs().fillna(np.inf)
    if (gaps < 4.0).all():
        return True, f"within 4 standard errors by {fit.method}, from {rows:,} rows"
    worst = gaps.idxmax()
    return False, f"{worst} is {fit.params[worst]:.4g} by {fit.method}, for a true {truth[worst]:.4g}"


def _censored(
    model: CompiledModel, y: np.ndarray, limits: dict[str, float], rng: np.random.Generator
) -> dict[str, Any]:
    """The response and its columns, with each kind of censoring that the model declares."""
    names = model.limits
    left, right = limits.get("left", -np.inf), limits.get("right", np.inf)
    table: dict[str, Any] = {names[part]: limits[part] for part in ("left", "right") if part in names}
    if "event" in names:
        right = np.minimum(right, np.maximum(left + 1e-3, np.maximum(rng.permutation(y), rng.permutation(y))))
        table[names["event"]] = 1.0 * (y < right)
    table["(y)"] = y = np.clip(y, left, right)
    if "until" in names:
        edges = np.unique(np.quantile(y, np.arange(1, 12) / 12))
        cell = np.searchsorted(edges, y)
        low, high = edges[np.maximum(cell - 1, 0)], edges[np.minimum(cell, edges.size - 1)]
        is_grouped = (low < high) & (high < right) & (low > left)
        table["(y)"], table[names["until"]] = np.where(is_grouped, low, y), np.where(is_grouped, high, y)
    return table
