"""Lower symbolic programs to routines, binding their symbols to the tables that kernels receive."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import sympy as sp

from ...runtime.kernels.layout import RESPONSE, ROW_WEIGHT
from ..names import Names
from ..symbolic.calculus import Vector
from ..symbolic.density import Density
from ..symbolic.functions import Expectation, Total
from ..symbolic.likelihoods import Program
from .graph import Graph, Input, Ref
from .ir import Level, Quadrature, Routine
from .schedule import Schedule

# Names that the templates define.
EFFECT, EFFECT0, STEP, PEAK, WEIGHT = sp.symbols("effect effect0 step peak weight", real=True)

_FIRST_MEAN, _FIRST_VECTOR = 0, 2  # rows of the vectors table


@dataclass(frozen=True)
class Kernel:
    """A program's routine, and where the template finds the vectors and matrices in it."""

    program: Program
    routine: Routine
    vectors: int
    projections: dict[int, list[tuple[int, int]]]  # for each predictor: (row of the vectors table, slot)
    entries: list[tuple[int, str, str]]  # the parameters' entries: (row of the vectors table, column, code)
    score: int
    tilt: int | None
    pairs: list[tuple[int, int]]
    diagonal: list[tuple[int, int, int]]  # (channel, channel, slot)


class Lowering:
    def __init__(self, density: Density) -> None:
        self.density = density
        self.predictors = [channel for channel in density.channels if channel.is_predictor]

    def _bindings(self, names: Names, level: Level, slot: str) -> tuple[dict[sp.Symbol, Input], dict[sp.Expr, sp.Expr]]:
        """Where each symbol comes from. Row data are given ``level``; predictors start at ``slot`` of ``work``."""
        density, count = self.density, len(self.predictors)
        inputs = {symbol: Input(symbol.name, Level.NODE) for symbol in (EFFECT, EFFECT0, STEP, PEAK)}
        inputs[WEIGHT] = Input(f"rows[t, {ROW_WEIGHT}]", level)
        for column, symbol in enumerate((density.y, *density.columns), RESPONSE):
            inputs[symbol] = Input(f"rows[t, {column}]", level)
        definitions: dict[sp.Expr, sp.Expr] = {}
        for a, channel in enumerate(density.channels):
            sides = ((channel.symbol, EFFECT, "psi", f"{slot}{a}"), (channel.plug_in, EFFECT0, "plug_in", count + a))
            for symbol, effect, vector, column in sides:
                if channel.is_predictor:
                    index = names.symbol(f"{symbol}_index")
                    inputs[index] = Input(f"work[t, {column}]", level)
                    definitions[symbol] = index + (effect if a == 0 else 0)
                else:
                    inputs[symbol] = Input(f"splat({vector}[{a - len(density.channels)}])", Level.PARAMETER)
        return inputs, definitions

    def curve(self, name: str, results: Mapping[str, sp.Expr], slot: str = "") -> Routine:
        """Totals of row expressions at one value of the effect, in a single loop."""
        names = self.density.names.fork()
        inputs, definitions = self._bindings(names, Level.ROW | Level.NODE, slot)
        return self._routine(name, names, inputs, definitions, {key: Total(e) for key, e in results.items()})

    def pointwise(self, arguments: list[sp.Symbol], results: Mapping[str, sp.Expr]) -> Routine:
        """Functions of the draw and of some fixed arguments."""
        inputs = {symbol: Input(symbol.name, Level.PARAMETER) for symbol in arguments}
        inputs[self.density.draw] = Input(self.density.draw.name, Level.NODE)
        return self._routine("", self.density.names.fork(), inputs, {}, results)

    def kernel(self, program: Program) -> Kernel:
        density, stratum = self.density, program.stratum
        inputs, definitions = self._bindings(stratum.names, Level.ROW, "")
        definitions |= stratum.definitions
        results, constants, mass = {"value": program.value}, {}, sp.S.One
        if program.tilt is not None:
            constant, varying = density.log_density.as_independent(density.eta, as_Add=True)
            mass = sp.Symbol("mass")
            definitions[mass] = STEP * sp.exp(Total(varying) - PEAK) * program.value
            results["mass"], constants["constant"] = mass, WEIGHT * constant

        pairs = [*([(program.score, program.tilt)] if program.tilt is not None else []), *program.jacobian.pairs]
        distinct = dict.fromkeys([program.score, *(side for pair in pairs for side in pair)])
        row: dict[Vector, int] = {vector: n for n, vector in enumerate(distinct, _FIRST_VECTOR)}
        stored = {f"{n},{a}": WEIGHT * v[a] for v, n in row.items() for a in range(len(self.predictors))}
        common = range(len(self.predictors), len(density.channels))
        results |= {f"{n},{a}": Total(v[a]) if v[a] != 0 else v[a] for v, n in row.items() for a in common}
        cells = {(a, b): e for a, line in enumerate(program.jacobian.diagonal) for b, e in enumerate(line) if e != 0}
        accumulated = {f"diagonal {a},{b}": mass * WEIGHT * e for (a, b), e in cells.items()}

        routine = self._routine(
            program.name, stratum.names, inputs, definitions, results, stored, accumulated, constants
        )
        return Kernel(
            program,
            routine,
            vectors=_FIRST_VECTOR + len(row),
            projections={
                a: [(n, routine.slots[f"{n},{a}"]) for n in row.values()] for a in range(len(self.predictors))
            },
            entries=[(n, f"k - {common.stop - a}", routine.results[f"{n},{a}"]) for n in row.values() for a in common],
            score=row[program.score],
            tilt=None if program.tilt is None else row[program.tilt],
            pairs=[(row[left], row[right]) for left, right in pairs],
            diagonal=[(a, b, routine.slots[f"diagonal {a},{b}"]) for a, b in cells],
        )

    def _routine(
        self,
        name: str,
        names: Names,
        inputs: dict[sp.Symbol, Input],
        definitions: dict[sp.Expr, sp.Expr],
        results: Mapping[str, sp.Expr],
        *row_outputs: Mapping[str, sp.Expr],
    ) -> Routine:
        outputs = [results, *row_outputs, {}, {}, {}][:4]
        wanted = _expectations([e for group in outputs for e in group.values()], definitions)
        arguments = sorted(sp.Tuple(*wanted).free_symbols | set(self._law(wanted)) - {self.density.draw}, key=str)
        arguments = [symbol for symbol in arguments if symbol != self.density.draw]
        function = f"{name}_expectations"

        def on_expectation(graph: Graph, e: sp.Expr) -> Ref:
            call = graph.add("call", function, *map(graph.lower, arguments))
            return graph.add("item", str(wanted.index(e)), call)

        graph = Graph(inputs, definitions, WEIGHT, on_expectation)
        lowered = [{key: graph.lower(e) for key, e in group.items()} for group in outputs]
        routine = Schedule(graph, names, *lowered, first_slot=2 * len(self.predictors)).routine()
        if not wanted:
            return routine
        integrands = {f"mean_{n}": e.args[0] for n, e in enumerate(wanted)}
        inner = self.pointwise(arguments, {"log_density": wanted[0].args[1]} | integrands)
        law = tuple(map(str, self._law(wanted)))
        return replace(routine, quadratures=(Quadrature(function, tuple(map(str, arguments)), law, inner),))

    def _law(self, expectations: list[sp.Expr]) -> list[sp.Symbol]:
        """The arguments of the density that the expectations are taken under."""
        if not expectations:
            return []
        (log_density,) = {e.args[1] for e in expectations}
        tied = log_density == self.density.draw_log_density
        return [*self.density.columns, *(c.symbol if tied else c.plug_in for c in self.density.channels)]


def _expectations(roots: list[sp.Expr], definitions: Mapping[sp.Expr, sp.Expr]) -> list[sp.Expr]:
    """The numerical expectations that the roots depend on, in a reproducible order."""
    pending, seen, found = list(roots), set(), set()
    while pending:
        expression = pending.pop()
        found |= expression.atoms(Expectation)
        fresh = (expression.free_symbols & definitions.keys()) - seen
        seen |= fresh
        pending += [definitions[symbol] for symbol in fresh]
    return sorted(found, key=sp.default_sort_key)
