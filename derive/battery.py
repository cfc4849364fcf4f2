"""Check a model's compiled code against its declaration, and its default fit against a simulated panel."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from types import ModuleType
from typing import Any

import mpmath
import numpy as np
import pandas as pd
import sympy as sp

from ..runtime.errors import OptionError, StratalikError
from ..runtime.rows import evaluate
from .declaration import Model
from .driver import load_model
from .loading import build
from .names import Names
from .symbolic.density import Density, restate
from .symbolic.functions import plain
from .symbolic.linear_lag import without_linear_lag
from .symbolic.probe import response_grid

_PREDICTORS, _TAILS = (-2.5, 0.0, 2.5), (-30.0, -8.0, 8.0, 30.0)
_STRATA, _ROWS = 1000, 4


@dataclass(frozen=True)
class Finding:
    title: str
    passed: bool
    detail: str


@dataclass(frozen=True, repr=False)
class Checks:
    findings: tuple[Finding, ...]

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.findings)

    def __repr__(self) -> str:
        return "\n".join(f"{'ok    ' if f.passed else 'FAILED'}  {f.title}: {f.detail}" for f in self.findings)


def check(model: Model | str | os.PathLike[str], module: ModuleType | None = None) -> Checks:
    """Run the checks on a model or a model file. ``module`` is its generated module, if there is one already."""
    declared = load_model(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(declared, Model):
        raise OptionError(f"The checks are for the density of one row, and {declared.name!r} is no Model.")
    module, density = module or build(declared), restate(without_linear_lag(declared)[0], Names())
    return Checks((*_identities(density, module), _tails(density, module), _recovery(density, module)))


def _points(density: Density, predictors: tuple[float, ...]) -> Iterator[dict[sp.Symbol, float]]:
    for point in density.probes.points:
        for eta in predictors if density.model.predictors else (0.0,):
            if plain(density.where).subs(moved := point | {density.eta: eta}) is sp.true:
                yield moved


def _compiled(density: Density, module: ModuleType, point: dict[sp.Symbol, float], y: Any) -> dict[str, np.ndarray]:
    columns = {role.name: np.full(np.size(y), float(point[symbol])) for symbol, role in density.roles.items()}
    return evaluate(module.MODEL, "log_density", columns, [point[channel.symbol] for channel in density.channels], y)


def _verdict(title: str, errors: list[tuple[float, str]], limit: float) -> Finding:
    error, where = max(errors, default=(np.inf, "every point"), key=lambda entry: np.nan_to_num(entry[0], nan=np.inf))
    if error < limit:
        return Finding(title, True, f"within {limit:g} at {len(errors)} points")
    return Finding(title, False, f"off by {error:.2g} at {where}")


@np.errstate(all="ignore")
def _identities(density: Density, module: ModuleType) -> list[Finding]:
    support, count, masses, moments = density.support, len(density.channels), [], []
    for point in _points(density, _PREDICTORS):
        y, weights = response_grid(support, float(density.upper.subs(point)))
        if not support.integer:
            y = support.declared(y)
            weights = weights * support.slope(y)
        rows = _compiled(density, module, point, y)
        mass = weights * np.exp(rows["value"])
        kept, where = (mass > 1e-30) & np.isfinite(mass), density.describe(point, with_response=False)
        if support.upper != np.inf and not support.integer and mass[kept][-1] > 1e-9:
            continue  # some of the law is nearer to the upper end than a double can be
        mass, rows = mass[kept], {name: values[kept] for name, values in rows.items()}
        sizes = [np.sqrt(mass @ rows[f"d{a}"] ** 2) or 1.0 for a in range(count)]
        errors = [abs(mass @ rows[f"d{a}"]) / sizes[a] for a in range(count)]
        errors += [
            abs(mass @ (rows[f"d{a},{b}"] + rows[f"d{a}"] * rows[f"d{b}"])) / (sizes[a] * sizes[b])
            for a, b in combinations_with_replacement(range(count), 2)
        ]
        masses.append((abs(mass.sum() - 1.0), where))
        moments.append((np.max(errors), where))
    return [_verdict("total probability is one", masses, 1e-6), _verdict("Bartlett identities", moments, 1e-4)]


def _tails(density: Density, module: ModuleType) -> Finding:
    """The declaration is differentiated as it was written, in enough digits that nothing cancels."""
    written = density.written if density.model.is_log else sp.log(density.written)
    symbols, errors = [channel.symbol for channel in density.channels], []
    derivatives = {f"d{a}": (symbol,) for a, symbol in enumerate(symbols)} | {"d0,0": (density.eta, density.eta)}
    arguments = [density.y, *density.law]
    function = sp.lambdify(arguments, plain(written), "mpmath")
    for point in _points(density, _PREDICTORS + _TAILS):
        rows = _compiled(density, module, point, np.array([float(point[density.y])]))
        if not rows["value"][0] > -500.0:  # such a row never occurs, and its digits would run out here
            continue
        with mpmath.workdps(330):
            at = [mpmath.mpf(float(point[symbol])) for symbol in arguments]
            exact = {
                name: float(
                    mpmath.re(mpmath.diff(function, at, [by.count(s) for s in arguments], h=mpmath.mpf(10) ** -20))
                )
                for name, by in derivatives.items()
            }
        gaps = [abs(rows[name][0] - value) / (abs(value) + 1e-5) for name, value in exact.items()]
        errors.append((float(np.max(gaps)), density.describe(point)))
    return _verdict("compiled derivatives, tails included", errors, 1e-8)


def _recovery(density: Density, module: ModuleType) -> Finding:
    model, point, rng = module.MODEL, density.probes.points[0], np.random.default_rng(0)
    title, rows = "a simulated panel is recovered", np.arange(_STRATA * (size := _ROWS + 2 * len(model.effects)))
    effect = 0.5 * rng.normal(size=_STRATA)
    table = {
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
    try:
        table["(y)"] = module.simulate(formula, table, truth, effects or None, seed=0, **keywords).to_numpy()
        fit = module.fit(formula, pd.DataFrame(table), **keywords)
    except StratalikError as error:
        return Finding(title, False, str(error))
    gaps = ((fit.params - pd.Series(truth)) / fit.bse).abs().fillna(np.inf)
    if (gaps < 4.0).all():
        return Finding(title, True, f"within 4 standard errors by {fit.method}, from {rows.size:,} rows")
    worst = gaps.idxmax()
    return Finding(title, False, f"{worst} is {fit.params[worst]:.4g} by {fit.method}, for a true {truth[worst]:.4g}")
