"""Check a model's compiled code against its declaration, and its default fit against a simulated panel."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from types import ModuleType
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from ..runtime.compiled import CompiledModel
from ..runtime.errors import OptionError
from ..runtime.rows import evaluate
from .categorical import Categorical
from .categorical import battery as categorical
from .declaration import Model
from .driver import load_model
from .loading import build
from .names import Names
from .recovery import recovery
from .symbolic.density import Density, restate
from .symbolic.functions import plain
from .symbolic.limited import Limited, Side
from .symbolic.linear_lag import without_linear_lag

_PREDICTORS, _TAILS = (-2.5, 0.1, 2.5), (-30.0, -8.0, 8.0, 30.0)
_RECOVERED = "a simulated panel is recovered"


@dataclass(frozen=True)
class Finding:
    title: str
    passed: bool
    detail: str


@dataclass(frozen=True, repr=False)
class Checks:
    """The ``findings`` of ``check``, each with a ``title``, whether it ``passed`` and the ``detail``."""

    findings: tuple[Finding, ...]

    @property
    def passed(self) -> bool:
        """Whether all did."""
        return all(finding.passed for finding in self.findings)

    def __repr__(self) -> str:
        return "\n".join(f"{'ok    ' if f.passed else 'FAILED'}  {f.title}: {f.detail}" for f in self.findings)


def check(model: Model | Categorical | str | os.PathLike[str], module: ModuleType | None = None) -> Checks:
    """Run the checks on a model or a model file. ``module`` is its generated module, if there is one already."""
    declared = load_model(model) if isinstance(model, str | os.PathLike) else model
    if isinstance(declared, Categorical):
        module = module or build(declared)
        verdicts = [_verdict(*entry) for entry in categorical.accuracy(declared, module)]
        return Checks((*verdicts, Finding(_RECOVERED, *categorical.recovery(module))))
    if not isinstance(declared, Model):
        raise OptionError(f"The checks are for the density of one row, and {declared.name!r} is no Model.")
    module, density = module or build(declared), restate(without_linear_lag(declared)[0], Names())
    compiled, findings = module.MODEL, list[Finding]()
    views = [("", density, compiled.complete or compiled)]
    views += [(", under the limits", Limited.of(density), compiled)] if declared.limits else []
    for words, view, code in views:
        findings += [replace(f, title=f.title + words) for f in (*_identities(view, code), _tails(view, code))]
    return Checks((*findings, Finding(_RECOVERED, *recovery(density, module))))


def _points(density: Density, predictors: tuple[float, ...]) -> Iterator[dict[sp.Symbol, float]]:
    for point in density.probes.points:
        for eta in predictors if density.model.predictors else (0.0,):
            if plain(density.where).subs(moved := point | {density.eta: eta}) is sp.true:
                yield moved


def _compiled(density: Density, code: CompiledModel, point: dict[sp.Symbol, Any], y: Any) -> dict[str, np.ndarray]:
    columns = {role.name: np.full(np.size(y), point[symbol], float) for symbol, role in density.roles.items()}
    return evaluate(code, "log_density", columns, [point[channel.symbol] for channel in density.channels], y)


def _verdict(title: str, errors: list[tuple[float, str]], limit: float) -> Finding:
    error, where = max(errors, default=(np.inf, "every point"), key=lambda entry: np.nan_to_num(entry[0], nan=np.inf))
    if error < limit:
        return Finding(title, True, f"within {limit:g} at {len(errors)} points")
    return Finding(title, False, f"off by {error:.2g} at {where}")


def _outcomes(density: Density, point: dict[sp.Symbol, Any]) -> tuple[dict[sp.Symbol, Any], np.ndarray, np.ndarray]:
    """Everything that a row could record: its columns, its response and the weight of that in an integral."""
    support, cuts = density.support, density.cuts(point) if isinstance(density, Limited) else {}
    y, weights = density.probes.grid(
        point,
        [] if support.integer else [support.working(c) for c in (*cuts.values(), *[point[density.y]] * bool(cuts))],
    )
    if not support.integer:
        y = support.declared(y)
        weights = weights * support.slope(y)
    if not isinstance(density, Limited):
        return point, y, weights
    atoms = {
        side: value
        for side, value in {-1: cuts["left"], 1: cuts["right"], 2: point[density.y]}.items()
        if side in density.sides
    }
    low = max(atoms.get(-1, -np.inf), cuts["above"] if "above" in density.limits else -np.inf)
    high = min(atoms.get(1, np.inf), cuts["below"] if "below" in density.limits else np.inf)
    is_exact = (y > low) & (y < high) & ~((y > atoms.get(2, np.inf)) & (y < cuts["until"]))
    sides = {density.column(Side): np.r_[list(atoms), np.zeros(is_exact.sum())]}
    return point | sides, np.r_[list(atoms.values()), y[is_exact]], np.r_[np.ones(len(atoms)), weights[is_exact]]


@np.errstate(all="ignore")
def _identities(density: Density, code: CompiledModel) -> list[Finding]:
    support, count, masses, moments = density.support, len(density.channels), [], []
    for point in _points(density, _PREDICTORS):
        columns, y, weights = _outcomes(density, point)
        rows = _compiled(density, code, columns, y)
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
            if code.roughness != "kinked"  # there the second identity has a term for the jump
        ]
        masses.append((abs(mass.sum() - 1.0), where))
        moments.append((np.max(errors), where))
    return [_verdict("total probability is one", masses, 1e-6), _verdict("Bartlett identities", moments, 1e-4)]


def _tails(density: Density, code: CompiledModel) -> Finding:
    """The declaration is differentiated as it was written, in enough digits that nothing cancels."""
    written = density.written if density.model.is_log else sp.log(density.written)
    written = density.log_density if isinstance(density, Limited) else written
    symbols, errors = [channel.symbol for channel in density.channels], []
    derivatives = {f"d{a}": (symbol,) for a, symbol in enumerate(symbols)} | {"d0,0": (density.eta, density.eta)}
    arguments = [density.y, *density.law]
    function = sp.lambdify(arguments, plain(written), "mpmath")
    for point in _points(density, _PREDICTORS + _TAILS):
        rows = _compiled(density, code, point, np.array([float(point[density.y])]))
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
