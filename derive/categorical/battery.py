"""The checks of a categorical model, made with five categories."""

from itertools import combinations_with_replacement, product
from types import ModuleType
from typing import Any

import mpmath
import numpy as np
import pandas as pd
import sympy as sp

from ...runtime.errors import StratalikError
from ..recovery import judged
from ..symbolic.density import constrain
from .declaration import Categorical

Errors = list[tuple[float, str]]  # each with where it was found

_CATEGORIES = 5
_PREDICTORS, _TAILS = (-2.5, 0.4, 2.5), (-30.0, -8.0, 8.0, 30.0)
_STRATA, _ROWS = 1000, 4


def _sized(module: ModuleType) -> tuple[Any, list[float]]:
    """The compiled model, and moderate working values for its parameters, which increase as cutpoints must."""
    code = module.MODEL.sized(pd.RangeIndex(_CATEGORIES))
    own = len(module.MODEL.parameters)
    return code, [*0.6 * np.arange(1.0, 1 + len(code.parameters) - own), *[0.2] * own]


def accuracy(model: Categorical, module: ModuleType) -> list[tuple[str, Errors, float]]:
    """Each check's title, its errors and their limit."""
    code, common = _sized(module)
    if not model.is_cumulative:
        return [("compiled odds, tails included", _odds(model, code, common), 1e-10)]
    channels, masses, moments, tails = range(1 + len(common)), [], [], []
    pairs, exact = list(combinations_with_replacement(channels, 2)), _log_chance(model)
    wanted = ["value", "d0", *(f"d{a},{b}" for a, b in pairs)]
    for eta in _PREDICTORS + _TAILS:
        rows, where = code.derivatives([eta, *common], np.arange(_CATEGORIES), wanted), f"{model.predictor} = {eta}"
        mass = np.exp(rows["value"])
        errors = [mass @ rows[f"d{a}"] for a in channels]
        errors += [mass @ (rows[f"d{a},{b}"] + rows[f"d{a}"] * rows[f"d{b}"]) for a, b in pairs]
        masses.append((abs(mass.sum() - 1.0), where))
        moments += [(np.max(np.abs(errors)), where)] if eta in _PREDICTORS else []
        for y in np.flatnonzero(rows["value"] > -500.0):  # the digits below would run out on the others
            with mpmath.workdps(330):
                at, gaps = list(map(mpmath.mpf, (eta, *common))), []
                for name, by in {"d0,0": (0, 0), **{f"d{a}": (a,) for a in channels}}.items():
                    orders = [by.count(a) for a in channels]
                    value = float(mpmath.diff(exact(int(y)), at, orders, h=mpmath.mpf(10) ** -20))
                    gaps.append(abs(rows[name][y] - value) / (abs(value) + 1e-5))
            tails.append((float(np.max(gaps)), f"{model.response} = {y}, {where}"))
    return [
        ("total probability is one", masses, 1e-6),
        ("Bartlett identities", moments, 1e-4),
        ("compiled derivatives, tails included", tails, 1e-8),
    ]


def _log_chance(model: Categorical) -> Any:
    """For a category, the declared log-chance as a function of the working channels."""
    working = [sp.Dummy(real=True) for _ in model.parameters]
    values = {p: constrain(symbol, p.support) for p, symbol in zip(model.parameters, working, strict=True)}
    cdf = sp.lambdify([*model.vectors, model.predictor, *working], model.scalar.xreplace(values), "mpmath")

    def of(y: int) -> Any:
        def at(eta: Any, *common: Any) -> Any:
            cuts, shapes = (mpmath.mpf(0), *common[: _CATEGORIES - 2]), common[_CATEGORIES - 2 :]
            upper = cdf(cuts[y], eta, *shapes) if y < len(cuts) else 1
            return mpmath.re(mpmath.log(upper - (cdf(cuts[y - 1], eta, *shapes) if y else 0)))

        return at

    return of


def _odds(model: Categorical, code: Any, common: list[float]) -> Errors:
    errors, entries = [], [0.0, 0.0, *common]
    for eta, y in product(_PREDICTORS + _TAILS, range(_CATEGORIES)):
        point = dict.fromkeys(model.parameters, 0.2) | {role: entries[y] for role in model.vectors if code.vector}
        point |= {model.response: y, model.predictor: eta * (y > 0 or not code.has_predictors)}
        exact = float(sp.log(model.scalar).evalf(30, subs=point))
        found = code.log_odds(np.full(len(code.suffixes), eta), np.array(common))[y]
        errors.append((abs(found - exact) / (1.0 + abs(exact)), f"{model.response} = {y}, {model.predictor} = {eta}"))
    return errors


def recovery(module: ModuleType) -> tuple[bool, str]:
    """Whether the default fit recovers the parameters of a panel drawn from the model, and the evidence in words."""
    (code, common), rng, ids = _sized(module), np.random.default_rng(0), np.arange(_STRATA * _ROWS) // _ROWS
    effect = 0.5 * rng.normal(size=_STRATA) + 0.8 * bool(code.scaled)
    table = pd.DataFrame({"(id)": ids, "(x)": 0.7 * rng.normal(size=ids.size) + 0.4 * effect[ids]})
    truth = {f"(x){suffix}": 0.5 for suffix in getattr(code, "suffixes", [""])}
    truth |= {name: support.declared(v) for (name, support), v in zip(code.parameters.items(), common, strict=True)}
    try:
        table["(y)"] = module.simulate(
            formula := "`(y)` ~ `(x)` | `(id)`", table, truth, effect, categories=code.labels, seed=0
        )
        return judged(module.fit(formula, table), truth, ids.size)
    except StratalikError as error:
        return False, str(error)
