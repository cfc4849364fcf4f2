"""Lower a program over cells to the routine that the usual kernel template takes.

At each node a generated function first fills the work table with the chances and ratios of every cell, once for each
set of arguments that the program uses. The program's own loops then run over the cells.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import sympy as sp

from ...runtime.categorical import cells as table
from ..codegen import lower
from ..codegen.graph import Graph, Input, Ref, calls_reached
from ..codegen.ir import Level, Routine, Statement, Sweep
from ..codegen.render import environment
from ..codegen.schedule import Outputs, Place, Schedule
from ..symbolic.calculus import Stratum
from ..symbolic.functions import Total
from ..symbolic.program import Program
from . import cumulative
from .cumulative import Cells, Chance, Link, LogChance, OfCell, Ratio

TEMPLATES = f"{__package__}.templates"

_CELL = Level.ROW | Level.NODE
_ATOM = 4  # how tightly a name binds
_CELLS = "m * point.counts"
_FLAGS = {
    lower.WEIGHT: f"work[t, {table.WEIGHT}]",
    cumulative.OBSERVED: f"work[t, {table.OBSERVED}]",
    cumulative.CHOSEN: f"where(work[t, {table.CATEGORY}] == point.lag, 1.0, 0.0)",
    cumulative.LOWEST: f"where(work[t, {table.CATEGORY}] == 0.0, 1.0, 0.0)",
    cumulative.HIGHEST: f"where(work[t, {table.CATEGORY}] == point.counts - 1, 1.0, 0.0)",
    cumulative.ROW_INFORMATION: f"work[t, {table.FIRST_SITE + table.INFORMATION}]",
}


@dataclass(frozen=True)
class _Verbatim(Statement):
    def __str__(self) -> str:
        return self.code


class _Recomputing(Schedule):
    """Computes a cell's value in each loop that uses it, which costs less than storing it."""

    def _is_computed(self, index: int) -> bool:
        return _CELL in self.graph.nodes[index].level and self.graph.nodes[index].kind != "input"

    def _spell(self, index: int) -> None:
        if not self._is_computed(index):
            super()._spell(index)

    def _use(self, ref: Ref, place: Place, needed: int = 0) -> str:
        if self._is_computed(ref.node) and (ref.node, place) not in self.loaded:
            code = self._expression(self.graph.nodes[ref.node], place)
            if self.users[ref.node].total() > 1 or ref.node in self.graph.names:
                name = self.graph.names.get(ref.node) or self.names.new(f"u_{len(self.loaded)}")
                self.graph.names[ref.node] = name
                self.statements[place].append(Statement(name, code[0]))
                code = name, _ATOM
            self.code[ref.node] = code
            self.loaded.add((ref.node, place))
        return super()._use(ref, place, needed)


class Lowering:
    def __init__(self, link: Link) -> None:
        self.link, self.orders = link, {2}  # the highest derivatives, for each function that fills cells

    def kernel(self, program: Program) -> lower.Kernel:
        found = lower.kernel(program, self._over_cells)
        *predictors, (_, below), (_, above) = found.projections.items()
        cutpoints = {n: (slot, other) for (n, slot), (_, other) in zip(below, above, strict=True) if slot is not None}
        slots = sorted({slot for _, targets in predictors for _, slot in targets if slot is not None})
        gather = environment(TEMPLATES).get_template("gather.py.jinja").render(cutpoints=cutpoints, slots=slots)
        *sweeps, last = found.routine.sweeps
        last = replace(last, after=(*last.after, _Verbatim("", gather.rstrip())))
        prelude = replace(found.routine.prelude, after=(_Verbatim("", "open_cells(rows, m, point, work)"),))
        routine = replace(found.routine, prelude=prelude, sweeps=(*sweeps, last))
        return replace(found, routine=routine, projections=dict(predictors), cross_product="add_cell_products")

    def zse_curve(self, cells: Cells) -> Routine:
        term = cells.zse_term(stratum := cells.stratum())
        slope = stratum.partial(term, cells.density.channels[0].plug_in)
        return self._over_cells("zse", stratum, Outputs({"value": Total(term), "slope": Total(slope)}), _CELL)

    def effect_curve(self) -> Routine:
        """This needs only the cell that each row was observed in."""
        totals, count = ("value", "slope", "curvature"), len(self.link.density.channels) - 1
        shapes = "".join(f", splat(psi[{a - count}])" for a in range(count))
        body = [
            Statement("lower, upper", "observed_gaps(work, t, slot, effect)"),
            Statement("observed", f"observed_curve(lower, upper{shapes})"),
            *(Statement(total, f"rows[t, 0] * observed[{n}]", "+=") for n, total in enumerate(totals)),
        ]
        return Routine(
            (), Sweep(), (), (Sweep(totals, tuple(body)),), (), dict(zip(totals, totals, strict=True)), {}, 0, 0
        )

    def _over_cells(
        self,
        name: str,
        stratum: Stratum,
        outputs: Outputs,
        level: Level,
        definitions: Mapping[sp.Expr, sp.Expr] | None = None,
    ) -> Routine:
        defined = {**(definitions or {}), **stratum.definitions}
        used = calls_reached(OfCell, (e for group in outputs.groups().values() for e in group.values()), defined)
        inputs = {s: Input(s.name, Level.NODE) for s in (lower.STEP, lower.PEAK, lower.LOG_WEIGHT)}
        inputs |= {symbol: Input(code, _CELL) for symbol, code in _FLAGS.items()}
        inputs[cumulative.CELL_SHARE] = Input("splat(1.0 / point.counts)", Level.PARAMETER)
        predictor, symbols = stratum.channels[0], [channel.symbol for channel in stratum.channels]
        indices = sorted({call.args[0] for call in used}, key=lambda index: (index != predictor.symbol, str(index)))
        first, fills = table.FIRST_SITE, []
        for index in indices:
            calls = [call for call in used if call.args[0] == index]
            highest = max(2, *(len(call.orders) if isinstance(call, Ratio) else 0 for call in calls))
            orders, arguments = self.link.orders(highest), calls[0].args
            slots = {Chance(*arguments): table.CHANCE, LogChance(*arguments): table.LOG_CHANCE}
            for n, order in enumerate(orders):
                below, above, both = (cumulative.ratio(side, order)(*arguments) for side in ("lower", "upper", "both"))
                slots |= {below: table.RATIOS + 2 * n, above: table.RATIOS + 2 * n + 1}
                defined[both] = below - above
            inputs |= {call: Input(f"work[t, {first + slot}]", _CELL) for call, slot in slots.items()}
            shift = next((a for a, symbol in enumerate(symbols) if index == predictor.symbol + symbol and a), 0)
            # A chance at the plug-in multiplies the score of every cell, however unlikely that cell is now.
            is_exact = any(other == predictor.plug_in for other in indices)
            vector, effect, line = ("plug_in", "effect0", 1) if index == predictor.plug_in else ("psi", "effect", 0)
            site = line, shift, first, int(is_exact)
            fills.append(_Verbatim("", f"fill_cells_{highest}(m, work, point, point.{vector}, {site}, {effect})"))
            self.orders.add(highest)
            first += table.RATIOS + 2 * len(orders)
        routine = _Recomputing(Graph(inputs, defined, {}, lower.WEIGHT, Graph.lower), stratum.names, first).routine(
            outputs
        )
        prelude, *sweeps = (replace(sweep, bound=_CELLS) for sweep in (routine.prelude, *routine.sweeps))
        return replace(routine, prelude=prelude, entry=(*fills, *routine.entry), sweeps=tuple(sweeps))
