"""Lower symbolic programs to routines, binding their symbols to the tables that kernels receive."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import sympy as sp

from ...runtime.kernels.layout import RESPONSE, ROW_WEIGHT
from ..symbolic.calculus import LAG_CHANNEL, RESTART, Stratum, Vector
from ..symbolic.density import Density
from ..symbolic.functions import Total
from ..symbolic.limited import CENSORING_LAW
from ..symbolic.paths import FOLLOWS_LAG, LAG
from ..symbolic.program import ConditionalProgram, Program
from ..symbolic.projection import OUTPUTS
from .graph import Graph, Input
from .ir import Level, Routine
from .quadratures import Quadratures
from .schedule import Outputs, Schedule

# Names that the templates define.
EFFECT, EFFECT0, STEP, PEAK, LOG_WEIGHT, WEIGHT = sp.symbols("effect effect0 step peak log_weight weight", real=True)

_FIRST_VECTOR = 2  # the rows of the vectors table before this hold running means


@dataclass(frozen=True)
class Kernel:
    """A program's routine, and where the template finds the vectors and matrices in it."""

    program: Program
    routine: Routine
    vectors: int
    projections: dict[int, list[tuple[int, int | None]]]  # for each predictor: (row of the vectors table, slot)
    entries: list[tuple[int, int, str, str]]  # the other channels: (row of the vectors table, channel, operator, code)
    score: int
    tilt: int | None
    pairs: list[tuple[int, int]]
    diagonal: tuple[tuple[int, int, int], ...]  # (channel, channel, slot)
    column_entries: list[tuple[int, str]]  # (channel, code)
    written_columns: int  # how many predictors have their part of each column left in the work table
    cross_product: str = "add_cross_product"  # what turns the diagonal into a matrix

    @property
    def outputs(self) -> list[int]:
        """The channels that a statistic is reported in, if that is what the program computes."""
        return [a for a, channel in enumerate(self.program.stratum.channels) if channel in OUTPUTS]


def kernel(program: Program, bind: Callable[..., Routine] | None = None) -> Kernel:
    """``bind`` takes the place of ``_over_rows``, for a program whose rows are not the shard's own."""
    stratum, jacobian = program.stratum, program.jacobian
    predictors = sum(channel.is_predictor for channel in stratum.channels)
    others = range(predictors, len(stratum.channels))
    barrier = sp.Piecewise((0, stratum.density.where), (-sp.oo, True))
    results, constants, mass, definitions = {"value": program.value + (barrier and Total(barrier))}, {}, sp.S.One, {}
    if program.tilt is not None:
        constant, varying = program.tilt.log_density.as_independent(stratum.density.eta, as_Add=True)
        constant += 0 if barrier.has(stratum.density.eta) else barrier
        mass = sp.Symbol("mass")
        definitions[mass] = STEP * sp.exp(Total(varying) + LOG_WEIGHT - PEAK) * program.value
        results, constants = {"mass": mass}, {"constant": WEIGHT * constant}

    pairs = [*([(program.score, program.tilt.gradient)] if program.tilt else []), *jacobian.pairs]
    distinct = dict.fromkeys([program.score, *(side for pair in pairs for side in pair)])
    row: dict[Vector, int] = {vector: n for n, vector in enumerate(distinct, _FIRST_VECTOR)}
    stored = {f"{n},{a}": WEIGHT * v[a] for v, n in row.items() for a in range(predictors) if v[a] != 0}
    results |= {f"{n},{a}": Total(v[a]) for v, n in row.items() for a in others if v[a] != 0}
    cells = {(a, b): e for a, line in enumerate(jacobian.diagonal) for b, e in enumerate(line) if e != 0}
    accumulated = {f"diagonal {a},{b}": mass * WEIGHT * e for (a, b), e in cells.items()}
    column = {a: e for a, e in enumerate(jacobian.column) if e != 0}
    results |= {f"column {a}": mass * Total(e) for a, e in column.items() if a in others}
    starts = {a: f"spare + {a} * k" if a else "spare" for a in column if a < predictors}
    written = {f"work[t, {start} + j] +=": mass * WEIGHT * column[a] for a, start in starts.items()}

    outputs = Outputs(results, constants, stored, accumulated, written)
    routine = (bind or _over_rows)(program.name, stratum, outputs, Level.ROW, definitions=definitions)
    return Kernel(
        program,
        routine,
        vectors=_FIRST_VECTOR + len(row),
        projections={a: [(n, routine.slots.get(f"{n},{a}")) for n in row.values()] for a in range(predictors)},
        # The lag's coefficient is also one of the first predictor's, so its entry adds to what is there.
        entries=[
            (n, a, "+=" if stratum.channels[a] == LAG_CHANNEL else "=", routine.results[f"{n},{a}"])
            for n in row.values()
            for a in others
            if f"{n},{a}" in results
        ],
        score=row[program.score],
        tilt=row[program.tilt.gradient] if program.tilt else None,
        pairs=[(row[left], row[right]) for left, right in pairs],
        diagonal=tuple((a, b, routine.slots[f"diagonal {a},{b}"]) for a, b in cells),
        column_entries=[(a, routine.results[f"column {a}"]) for a in column if a in others],
        written_columns=1 + max(starts, default=-1),
    )


def conditional_kernel(program: ConditionalProgram) -> Routine:
    """The routine that fills one count's cell in each row."""
    written = {f"work[t, first + {c}] =": entry for c, entry in enumerate(program.cell)}
    density = program.stratum.density
    outputs = Outputs({"value": Total(density.log_density)}, {"total": WEIGHT * density.y}, written=written)
    return _over_rows("conditional", program.stratum, outputs, Level.ROW)


def curve(
    name: str, stratum: Stratum, results: Mapping[str, sp.Expr], anywhere: bool = False, moving: bool = False
) -> Routine:
    """Totals of row expressions at one value of the effect, in a single loop.

    With ``anywhere``, the caller says which parameters to use and where their predictors are. With ``moving``, the
    only parameter is at ``position``.
    """
    outputs = Outputs({key: Total(expression) for key, expression in results.items()})
    return _over_rows(name, stratum, outputs, Level.ROW | Level.NODE, anywhere, moving=moving)


def kinks(stratum: Stratum, places: Sequence[sp.Expr]) -> Routine:
    """For each row, the effects that put its predictor at those places."""
    written = {f"kink_{n} =": place - stratum.density.eta + EFFECT for n, place in enumerate(places)}
    return _over_rows("kinks", stratum, Outputs(written=written), Level.ROW | Level.NODE)


def row_tensor(
    name: str, density: Density, entries: Sequence[sp.Expr], multipliers: Sequence[sp.Symbol] = ()
) -> Routine:
    """For several effects: write a row's weighted entries to ``work`` from ``slot`` on.

    The predictor and the effects' channels are read from the slots that ``runtime.kernels.several`` puts them in.
    """
    level = Level.ROW | Level.NODE
    inputs = {WEIGHT: Input(f"rows[t, {ROW_WEIGHT}]", level)}
    inputs |= {s: Input(f"rows[t, {c}]", level) for c, s in enumerate((density.y, *density.columns), RESPONSE)}
    inputs |= {s: Input(f"work[t, frame.multipliers + {n}]", level) for n, s in enumerate(multipliers)}
    for a, channel in enumerate(density.channels):
        for symbol, vector, first in ((channel.symbol, "psi", "at"), (channel.plug_in, "point.plug_in", "frame.drawn")):
            parts = [f"work[t, {first} + {a}]"] if a == 0 or channel in density.effects else []
            if channel in density.further:
                parts.append(f"predictor_at(rows, t, point, {vector}, {1 + density.further.index(channel)})")
            inputs[symbol] = (
                Input(parts[0] if len(parts) == 1 else f"({' + '.join(parts)})", level)
                if parts
                else Input(f"splat({vector}[{a - len(density.channels)}])", Level.PARAMETER)
            )
    written = {f"work[t, slot + {n}] =": WEIGHT * entry for n, entry in enumerate(entries)}
    return _routine(name, Stratum(density), inputs, {}, Outputs(written=written))


def pointwise(density: Density, arguments: Sequence[sp.Symbol], results: Mapping[str, sp.Expr]) -> Routine:
    """Functions of the draw and of some fixed arguments."""
    inputs = {symbol: Input(symbol.name, Level.PARAMETER) for symbol in arguments}
    inputs[density.draw] = Input(density.draw.name, Level.NODE)
    return _routine("", Stratum(density), inputs, {}, Outputs(results))


@dataclass(frozen=True)
class RowFunction:
    inputs: dict[str, int]  # each symbol used, and its place among the columns, channels, plug-ins and response
    routine: Routine


def row_function(name: str, density: Density, results: Mapping[str, sp.Expr]) -> RowFunction:
    arguments = (*density.law, *(channel.plug_in for channel in density.channels), density.y)
    used = sp.Tuple(*results.values()).free_symbols
    inputs = {symbol: Input(symbol.name, Level.PARAMETER) for symbol in arguments if symbol in used}
    routine = _routine(name, Stratum(density), inputs, {}, Outputs(results))
    return RowFunction({symbol.name: arguments.index(symbol) for symbol in inputs}, routine)


def _over_rows(
    name: str,
    stratum: Stratum,
    outputs: Outputs,
    level: Level,
    anywhere: bool = False,
    definitions: Mapping[sp.Expr, sp.Expr] | None = None,
    moving: bool = False,
) -> Routine:
    """Bind each symbol to its source, giving row data ``level``, and lower."""
    density, definitions = stratum.density, {**(definitions or {}), **stratum.definitions}
    inputs = {s: Input(s.name, Level.NODE) for s in (EFFECT, EFFECT0, STEP, PEAK, LOG_WEIGHT, density.draw)}
    inputs[WEIGHT] = Input(f"rows[t, {ROW_WEIGHT}]", level)
    for column, symbol in enumerate((density.y, *density.columns, RESTART), RESPONSE):
        inputs[symbol] = Input(f"rows[t, {column}]", level)
    inputs[LAG] = Input("rows[t, point.first_covariate + point.lag]", level)
    inputs[FOLLOWS_LAG] = Input("splat(point.follows_lag)", Level.PARAMETER)
    predictors = sum(channel.is_predictor for channel in stratum.channels)
    for a, (channel, seed) in enumerate(zip(stratum.channels, stratum.seeds, strict=True)):
        by_column = Level.NODE | Level.COLUMN | (Level.ROW if channel.is_predictor else Level.NODE)
        inputs[seed] = Input(f"loading(rows, {'t' if channel.is_predictor else 0}, point, {a}, j)", by_column)
        current = ("psi", f"slot + {a}" if a else "slot") if anywhere else ("point.psi", a)
        sides = ((channel.symbol, EFFECT, *current), (channel.plug_in, EFFECT0, "point.plug_in", predictors + a))
        for symbol, effect, vector, slot in sides:
            if channel.is_predictor:
                index = stratum.names.symbol(f"{symbol}_index")
                inputs[index] = Input(f"work[t, {slot}]", level)
                definitions[symbol] = index + (effect if a == 0 else 0)
            elif channel == LAG_CHANNEL:
                inputs[symbol] = Input(f"splat({vector}[point.lag])", Level.PARAMETER)
            elif channel in density.channels:
                position = density.channels.index(channel) - len(density.channels)
                inputs[symbol] = Input(f"splat({vector}[{position}])", Level.PARAMETER)
    if moving:
        parameter, distance = stratum.channels[-1], stratum.names.symbol("distance")
        inputs[parameter.symbol] = Input("splat(position)", Level.PARAMETER)
        inputs[distance] = Input("splat(position - point.psi[0])", Level.PARAMETER)
        definitions[density.eta] += distance * LAG if parameter == LAG_CHANNEL else 0
    return _routine(name, stratum, inputs, definitions, outputs)


def _routine(
    name: str, stratum: Stratum, inputs: dict[sp.Symbol, Input], definitions: dict[sp.Expr, sp.Expr], outputs: Outputs
) -> Routine:
    roots = [expression for group in outputs.groups().values() for expression in group.values()]
    quadratures = Quadratures(name, stratum.density, roots, definitions)
    updates = {symbol: carry.update for symbol, carry in stratum.carries.items()}
    inputs = inputs | {CENSORING_LAW: Input("point.censoring", Level.PARAMETER)}
    graph = Graph(inputs, definitions, updates, WEIGHT, quadratures.call)
    first_slot = 2 * sum(channel.is_predictor for channel in stratum.channels)
    routine = Schedule(graph, stratum.names, first_slot).routine(outputs)
    return replace(routine, quadratures=quadratures.lowered(pointwise))
