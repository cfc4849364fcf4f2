"""What goes into the module of a categorical model."""

import sympy as sp

from ...runtime.categorical import cells as table
from ..codegen import lower
from ..codegen.contents import OWN_NAMES
from ..codegen.graph import Graph, Input
from ..codegen.ir import Level
from ..codegen.render import environment, reserved_names
from ..codegen.schedule import Outputs, Schedule
from ..kinds import Module, module_of
from ..names import Names
from . import cumulative
from .declaration import Categorical
from .lowering import TEMPLATES, Lowering
from .odds import log_odds

_CALLED = ("add_cell_products", "between", "cutpoint", "log_between", "observed_gaps", "open_cells")
_ENTRIES = "with ``fit(formula, data)`` or ``fit_arrays(y, X, strata)``, for any number of categories"
_FITTER = "from stratalik.runtime.categorical.fitter import CategoricalFitter"


@module_of.register
def _module(model: Categorical) -> Module:
    numbered = (f"{stem}_{n}" for stem in ("edge", "log_edge", "log_cell", "fill_cells") for n in range(2, 6))
    names = Names({*reserved_names(), *reserved_names(TEMPLATES), *OWN_NAMES, *_CALLED, *numbered})
    return _cumulative(model, names) if model.is_cumulative else _odds(model, names)


def _cumulative(model: Categorical, names: Names) -> Module:
    names.taken |= {"observed", *map(str, cumulative.FLAGS)}
    link = cumulative.link_of(model, names)
    cells, lowering, density = cumulative.cells_of(link), Lowering(link), link.density
    kernels = {program.name: lowering.kernel(program) for program in cumulative.programs(link, cells)}
    zse_curve, edges = lowering.zse_curve(cells), {}
    for order in sorted(lowering.orders):
        parts = ({str(n): e for n, e in enumerate(part)} for part in (link.chances(order), link.logs(order)))
        edges[order] = (*(lower.pointwise(density, density.law, part) for part in parts), len(link.orders(order)))
    body = (
        environment(TEMPLATES)
        .get_template("cumulative.py.jinja")
        .render(
            name=model.name,
            cutpoints=model.vectors[0].name,
            parameters={parameter.name: parameter.support for parameter in model.parameters},
            structure=link.structure,
            eta=density.eta,
            shapes=[str(channel.symbol) for channel in density.channels[1:]],
            table=table,
            edges=edges,
            second=link.orders(2).index((0, 0)),
            kernels=kernels,
            curves={"effect": lowering.effect_curve()},
            flows={},
            kinks=None,
            is_paired=link.structure.has_several_modes,
            zse_curves={"": zse_curve},
        )
    )
    docstring = (
        f"Fit the {model.name} model {_ENTRIES}.\n\ncdf = {model.expression}\n\n"
        "Each number below is eight strata side by side. A kernel's loops, and its count of operations, take each "
        "category of a row\nas a row. A suffix names a derivative, and 0 marks the plug-in."
    )
    imports = (
        "from stratalik.runtime.categorical.cells import (\n" + "".join(f"    {name},\n" for name in _CALLED) + ")",
        "from stratalik.runtime.categorical.cumulative import Cumulative",
        "from stratalik.runtime.compiled import Kernel",
        *["from stratalik.runtime.support import Support"] * bool(model.parameters),
    )
    return Module(docstring, (*imports, _FITTER), body, ("categorical.cells",))


def _odds(model: Categorical, names: Names) -> Module:
    found, category = log_odds(model), sp.Symbol("category", nonnegative=True)
    terms = {name: term.xreplace({model.response: category}) for name, term in found.terms.items()}
    graph = Graph({category: Input(category.name, Level.PARAMETER)}, {}, {}, sp.S.One, Graph.lower)
    body = (
        environment(TEMPLATES)
        .get_template("odds.py.jinja")
        .render(
            name=model.name,
            is_ordered=model.response.ordered,
            has_predictors=found.has_predictors,
            vector=found.vector and found.vector.name,
            parameters={parameter.name: parameter.support for parameter in model.parameters},
            routine=Schedule(graph, names, 0).routine(Outputs(terms)),
        )
    )
    imports = ["categorical.odds import Odds", *["support import Support"] * bool(model.parameters)]
    docstring = f"Fit the {model.name} model {_ENTRIES}.\n\nodds = {model.expression}"
    return Module(docstring, (*(f"from stratalik.runtime.{names}" for names in imports), _FITTER), body)
