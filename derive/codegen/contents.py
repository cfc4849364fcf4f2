"""What goes into a model's module: every routine, lowered, under the name that the templates use."""

from typing import Any

import sympy as sp

from ...runtime.compiled import COMPLETE, KNOWN, LAW
from ..declaration import Model
from ..derivation import Derivation, derive
from ..kinds import Module, module_of
from ..roles import Column
from ..symbolic.calculus import LAG_CHANNEL, RESTART
from ..symbolic.density import Density
from ..symbolic.functions import choose, expit, log1pexp
from ..symbolic.kinks import joins
from ..symbolic.likelihoods import Likelihoods
from ..symbolic.limited import Limited
from ..symbolic.paths import FOLLOWS_LAG, LAG, Independent
from ..symbolic.predictors import levels
from ..symbolic.projection import OUTPUTS, SHIFTS
from ..symbolic.repertoire import repertoire
from ..symbolic.row_functions import row_functions
from ..symbolic.several import row_tensors
from ..symbolic.structure import integrable_ends, is_entangled
from . import lower
from .ir import Routine
from .render import environment, reserved_names, with_suffix

_CHANNEL_SYMBOLS = [
    symbol for channel in (LAG_CHANNEL, *SHIFTS, *OUTPUTS) for symbol in (channel.symbol, channel.plug_in)
]
_METHODS = (
    "ordinary",
    "profile",
    "flat",
    "declared",
    "orthogonal",
    "flow",
    "integrated",
    "laplace",
    "modified",
    "adjusted",
    "projected",
    "contrast",
    "constancy",
)
_KERNELS = {
    f"{name}{form}{paths}" for name in _METHODS for form in ("", "_exact", "_tied") for paths in ("", "_lagged")
}
OWN_NAMES = {"component", *map(str, (lower.WEIGHT, RESTART, LAG, FOLLOWS_LAG, *_CHANNEL_SYMBOLS)), *_KERNELS}


def derivation_of(model: Model) -> Derivation:
    return derive(model, reserved_names() | OWN_NAMES)


@module_of.register
def _module(model: Model) -> Module:
    derivation = derivation_of(model)
    docstring = (
        f"Fit the {model.name} model with ``fit(formula, data)`` or ``fit_arrays(y, X, strata)``.\n\n"
        f"ell = {derivation.density.log_density}\n\n"
        "Each number below is eight strata side by side. A suffix names a derivative, and 0 marks the plug-in."
    )
    imports: tuple[str, ...] = (
        "compiled import CompiledModel, Kernel, RowFunction",
        "fitter import Fitter",
        "support import Support",
    )
    template = environment().get_template("body.py.jinja")
    body = template.render(_contents(derivation), is_inner=False)
    if derivation.complete is not None:  # for data in which nothing is hidden
        body = with_suffix(template.render(_contents(derivation.complete), is_inner=True), COMPLETE) + body
    if joint := derivation.joint:
        imports = (f"{imports[0]}, Statistic", *imports[1:])
        for part, suffix in ((joint.known, KNOWN), (joint.law, LAW)):
            body = (with_suffix(template.render(_contents(part), is_inner=True), suffix) if part else "") + body
    return Module(docstring, tuple(f"from stratalik.runtime.{names}" for names in imports), body)


def _contents(derivation: Derivation) -> dict[str, Any]:
    density, structure, model = derivation.density, derivation.structure, derivation.density.model
    expectations, orthogonal, joint = derivation.expectations, derivation.orthogonal, derivation.joint
    independent, chosen = Independent(expectations), repertoire(expectations, structure, orthogonal)
    kernels = {program.name: lower.kernel(program) for program in chosen.programs}
    conditional = Likelihoods(independent, structure).conditional()
    zse_curves = {paths.suffix: _zse_curve(paths) for paths in chosen.recursions}
    flows = {f.paths.suffix: lower.curve(f"flow_curve{f.paths.suffix}", *f.flow(), moving=True) for f in chosen.flows}
    curves = {}
    if density.is_single_index:
        varying = density.weighted.as_independent(density.eta, as_Add=True)[1]
        curves["effect"] = lower.curve(
            "effect", independent.stratum(), with_slopes(varying, density.eta), anywhere=True
        )
    if orthogonal and orthogonal.weight.has(density.eta):
        curves["information"] = lower.curve(
            "information", independent.stratum(), with_slopes(orthogonal.weight, density.eta)
        )
    tensors = _tensors(derivation) if density.effects else {}
    functions = {
        name: lower.row_function(f"row_{name}", density, results)
        for name, results in (row_functions(expectations, structure) | (joint.functions if joint else {})).items()
    }
    declared = [role for role in density.roles.values() if type(role) is Column]
    places = joins(getattr(density, "complete", density).log_density, density.eta) if structure.roughness else ()
    window = density.modal_window if isinstance(density, Limited) else {}
    routines = [routine for group in (zse_curves, flows, curves, tensors) for routine in group.values()]
    routines += [*(part.routine for part in kernels.values()), *(f.routine for f in functions.values())]
    return {
        "name": model.name,
        "support": density.support,
        "upper": density.upper,
        "is_bounded_count": density.support.integer and density.upper != sp.oo,
        "parameters": {parameter.name: parameter.support for parameter in model.parameters},
        "columns": {column.name: column.support for column in declared},
        "optional": {
            "defaults": {column.name: column.default for column in declared if column.default is not None},
            "limits": {part: column.name for part, column in model.limits.items()} if structure.is_limited else {},
            "further_components": len(density.components) - 1,
            "has_several_modes": structure.has_several_modes,
            "roughness": structure.roughness,
            "may_be_infinite": structure.may_be_infinite,
        },
        "statistic": model.statistic,
        "joint": joint,
        "has_complete": derivation.complete is not None,
        "kinks": lower.kinks(independent.stratum(), places) if places else None,
        "has_kinks": bool(density.kinks),
        "kink_count": len(places),
        "is_paired": structure.has_several_modes and not places,
        "window": lower.pointwise(density, density.law, window) if window else None,
        "supplied": tuple(type(role).__name__.lower() for role in density.roles.values() if type(role) is not Column),
        "predictor": next(("effect" if predictor.effect else "intercept" for predictor in model.predictors), None),
        "further": levels(density),
        "effects": {c.declared.name: c.declared.support for c in density.effects if c.symbol != density.eta},
        "lag_parameter": derivation.lag_parameter,
        "functions": functions,
        "channels": len(density.channels),
        "structure": structure,
        "exact_likelihood": structure.exact_likelihood,
        "weight": model.weight if density.written_weight is None else "declared",
        "integrable_ends": integrable_ends(density),
        "is_entangled": is_entangled(expectations, structure),
        "is_gaussian": not (density.support.integer or window or density.kinks)
        and density.draw_log_density.diff(density.draw, 3) == 0,
        "kernels": kernels,
        "aliases": {name: name for name in kernels} | chosen.aliases,
        "conditional": conditional and lower.conditional_kernel(conditional),
        "curves": curves,
        "flows": flows,
        "tensors": tensors,
        "zse_curves": zse_curves,
        "quadratures": [quadrature for routine in routines for quadrature in routine.quadratures],
        "law": list(map(str, density.law)),
        "draw_curve": _draw_curve(density),
        "components": len(density.components),
        "draw_density": lower.pointwise(density, density.law, {"value": density.sampled}),
    }


def _tensors(derivation: Derivation) -> dict[str, Routine]:
    density, tensors = derivation.density, row_tensors(derivation.expectations, derivation.joint)
    return {
        "likelihood": lower.row_tensor("likelihood_tensor", density, tensors.likelihood),
        "zse": lower.row_tensor("zse_tensor", density, tensors.zse),
        "pull": lower.row_tensor("pull_tensor", density, tensors.pulls, tensors.multipliers),
    }


def with_slopes(expression: sp.Expr, variable: sp.Symbol) -> dict[str, sp.Expr]:
    slope = expression.diff(variable)
    return {"value": expression, "slope": slope, "curvature": slope.diff(variable)}


def _zse_curve(paths: Independent) -> Routine:
    term = paths.zse_term(stratum := paths.stratum())
    slope = stratum.partial(term, paths.density.channels[0].plug_in)
    return lower.curve(f"zse{paths.suffix}", stratum, {"value": term, "slope": slope})


def _draw_curve(density: Density) -> Routine:
    """Of the response's law, or of the component of a mixture that the caller chooses."""
    component, (curve, *others) = (
        sp.Symbol("component"),
        (unbounded_log_density(density, part) for part in density.components),
    )
    for number, other in enumerate(others):
        curve = choose(component - number, other, curve)
    return lower.pointwise(density, (*density.law, component), with_slopes(curve, density.draw))


def unbounded_log_density(density: Density, part: sp.Expr | None = None) -> sp.Expr:
    """The log-density of the response on a scale without bounds. A count is taken as if it were continuous."""
    log_density, draw = density.draw_log_density if part is None else part, density.draw
    if not density.support.integer:
        return log_density
    if density.upper == sp.oo:
        return log_density.subs(draw, sp.exp(draw)) + draw
    return log_density.subs(draw, density.upper * expit(draw)) - log1pexp(draw) - log1pexp(-draw)
