"""Declared marginal and conditional densities, with their first two derivatives."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import sympy as sp

from ...runtime.errors import DeclarationError
from ...runtime.support import NAMED, REAL, Support
from ..kinds import Equation, Module, Section, module_of, sections_of
from ..names import Names
from ..roles import assumptions
from ..symbolic.functions import COMPILABLE
from ..symbolic.stabilise import Stabiliser
from . import lowering
from .declaration import Composite, Conditional, Margin
from .probes import Probes
from .symbols import Neighbours, bivariate_normal_cdf

_SUPPORTED = (*COMPILABLE, bivariate_normal_cdf)


@dataclass(frozen=True)
class _Derived:
    """A component's stable log-density. ``data`` is in the order that the runtime fills its table in."""

    names: Names
    data: list[sp.Symbol]  # predictors, responses, columns, then distances or the number of neighbours
    theta: list[sp.Symbol]
    predictors: int
    log_density: sp.Expr

    @property
    def values(self) -> list[sp.Expr]:
        channels = [*self.data[: self.predictors], *self.theta]
        slopes = {channel: self.log_density.diff(channel) for channel in channels}
        curvatures = [slopes[a].diff(b) for a, b in combinations_with_replacement(channels, 2)]
        return [self.log_density, *slopes.values(), *curvatures]


@module_of.register
def _module(model: Composite) -> Module:
    derived = {name: _derive(model, component) for name, component in model.components.items()}
    contents = {
        "name": model.name,
        "support": model.support,
        "parameters": {parameter.name: parameter.support for parameter in model.parameters},
        "columns": {name: members[0].support for c in model.components.values() for name, members in c.columns.items()},
        "components": model.components,
        "routines": {name: lowering.entrywise(d.names, d.data, d.theta, d.values) for name, d in derived.items()},
    }
    docstring = "\n".join(f"{name} = {found.log_density}" for name, found in derived.items())
    imports = ["composite.declared import DeclaredModel, Density"]
    if any(found.log_density.has(bivariate_normal_cdf) for found in derived.values()):
        imports.append("composite.bivariate import bivariate_normal_cdf")
    return lowering.module("composite.py.jinja", contents, docstring, imports, ("composite.bivariate",))


@sections_of.register
def _sections(model: Composite) -> list[Section]:
    supports = "; ".join(f"{role.name} is {role.support.describe()}" for role in model.parameters)
    remark = f"Each predictor is x'beta + offset for its row; each response is {model.support.describe()}; {supports}."
    sections = [Section(f"Composite {model.name}", remark)]
    for component in model.components.values():
        _derive(model, component)  # only a density that can be generated is shown
        sums = {total: sp.Symbol(str(total)) for total in component.expression.atoms(Neighbours)}
        ell = component.expression.xreplace(sums)
        ell = ell if component.is_log else sp.expand_log(sp.log(ell))
        channels = [*component.predictors, *(s for t, s in sums.items() if t.args == component.predictors)]
        channels += filter(ell.has, model.parameters)
        title = f"{type(component).__name__} of {', '.join(map(str, component.responses))}"
        sections.append(
            Section(title, "", (Equation("l", r"\ell", ell), *lowering.slopes("l", r"\ell", ell, channels)))
        )
    return sections


def _arguments(component: Margin, names: Names) -> dict[sp.Expr, tuple[sp.Symbol, Support]]:
    """What the density may depend on apart from the parameters, each with its symbol in the kernel."""
    roles = [*component.predictors, *component.responses, *(c for row in component.columns.values() for c in row)]
    wishes = {role: (role.name, role.support) for role in (*roles, *component.distances)}
    if isinstance(component, Conditional):  # the neighbours' sums stand where a second row would
        (predictor,), (response,) = component.predictors, component.responses
        around = NAMED["count"] if response.support.integer else REAL if response.support.lower < 0 else Support(0.0)
        first = {predictor: wishes[predictor], Neighbours(predictor): ("around_predictor", REAL)}
        first |= {response: wishes[response], Neighbours(response): ("around_response", around)}
        wishes = first | wishes | {Neighbours(1): ("around_count", NAMED["count"])}
    return {key: (names.symbol(name, **assumptions(support)), support) for key, (name, support) in wishes.items()}


def _derive(model: Composite, component: Margin) -> _Derived:
    subject = f"The density of {', '.join(map(str, component.responses))} in {model.name!r}"
    names = lowering.fresh_names()
    arguments, working = _arguments(component, names), lowering.working_symbols(model.parameters, names)
    symbols = {key: symbol for key, (symbol, _) in arguments.items()}
    written = lowering.restated(component.expression, working, symbols)
    probes = Probes(dict(arguments.values()) | dict.fromkeys(working.values(), REAL))
    log_density = Stabiliser(probes.sign).log_density(written, component.is_log)
    offer = "It supports the functions that a Model may use, and bivariate_normal_cdf."
    lowering.require_compilable(log_density, _SUPPORTED, subject, offer)

    values = probes.values(written if component.is_log else sp.log(written, evaluate=False))
    if not np.isfinite(values).all():
        raise DeclarationError(
            f"{subject} is not a positive number for every real value of the predictors. Write the link into it, "
            "and check the declared supports."
        )
    if not np.allclose(values, probes.values(log_density), rtol=1e-8, atol=1e-8):
        raise DeclarationError(f"{subject} could not be simplified correctly. Declare it with log_density=.")
    masses = probes.masses(log_density, [symbols[response] for response in component.responses])
    if masses is not None and not abs((mass := masses[np.argmax(abs(masses - 1))]) - 1) < 0.01:
        raise DeclarationError(
            f"{subject} has total probability {mass:.4g}, not 1. Keep the normalising constant, and check the "
            "responses' support."
        )
    predictors = 2 if isinstance(component, Conditional) else component.size
    return _Derived(names, list(symbols.values()), list(working.values()), predictors, log_density)
