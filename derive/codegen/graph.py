"""SymPy expressions as a graph of machine operations in which no operation appears twice.

Sums and products are regrouped so that operands of the same level combine first. Hoisting then needs no pass of its
own: each node runs at the level of what it depends on.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby
from typing import NamedTuple

import sympy as sp

from ..symbolic.functions import Carried, Expectation, Total, plain
from .ir import Level


class Ref(NamedTuple):
    """A node, or its negative. Keeping signs out of nodes lets f(u) and f(-u) share u."""

    node: int
    negated: bool = False


@dataclass(frozen=True)
class Node:
    kind: str  # number, literal, input, infix, call, choice, total, carried or item
    text: str
    operands: tuple[Ref, ...]
    level: Level
    phase: int  # how many sweeps over the rows must be over before it can be computed


@dataclass(frozen=True)
class Input:
    """A value that the surrounding template provides."""

    code: str
    level: Level


def calls_reached(kind: type, roots: Iterable[sp.Expr], definitions: Mapping[sp.Expr, sp.Expr]) -> list[sp.Expr]:
    """The calls of one kind that the roots depend on, through any definitions, in a reproducible order."""
    reached = set(pending := list(roots))
    while pending:
        fresh = {definitions[symbol] for symbol in pending.pop().free_symbols & definitions.keys()} - reached
        reached |= fresh
        pending += fresh
    return sorted(set().union(*(expression.atoms(kind) for expression in reached)), key=sp.default_sort_key)


def _is_count(term: sp.Expr) -> bool:
    symbol = term.as_coeff_Mul()[1]
    return bool(symbol.is_Symbol and (symbol.name == "draw" or (symbol.is_nonnegative and not symbol.is_positive)))


class Graph:
    def __init__(
        self,
        inputs: Mapping[sp.Symbol, Input],
        definitions: Mapping[sp.Expr, sp.Expr],
        updates: Mapping[sp.Symbol, sp.Expr],
        row_weight: sp.Symbol,
        on_expectation: Callable[["Graph", sp.Expr], Ref],
    ) -> None:
        self.inputs, self.definitions, self.row_weight = inputs, definitions, row_weight
        self.updates, self.on_expectation = updates, on_expectation
        self.carried: dict[sp.Symbol, Ref] = {}
        self.nodes: list[Node] = []
        self.names: dict[int, str] = {}
        self._index: dict[Node, int] = {}
        self._lowered: dict[sp.Basic, Ref] = {}

    def add(self, kind: str, text: str, *operands: Ref, level: Level = Level.PARAMETER, phase: int = 0) -> Ref:
        level = reduce(Level.__or__, (self.nodes[ref.node].level for ref in operands), level)
        phase = max((self.nodes[ref.node].phase for ref in operands), default=phase)
        if kind == "total":
            level, phase = level & ~Level.ROW | Level.NODE, phase + 1
        node = Node(kind, text, operands, level, phase)
        if node not in self._index:
            self._index[node] = len(self.nodes)
            self.nodes.append(node)
        return Ref(self._index[node])

    def handovers(self) -> dict[int, Ref]:
        """For each carried value in use, what a row leaves in it for the next."""
        found: dict[int, Ref] = {}
        while pending := [symbol for symbol, ref in self.carried.items() if ref.node not in found]:
            found |= {self.carried[symbol].node: self.lower(self.updates[symbol]) for symbol in pending}
        return found

    def _carried(self, carry: sp.Symbol) -> Ref:
        level, phase, pending, seen = Level.ROW | Level.NODE, 0, [carry], set()
        while pending:  # its update cannot be lowered yet, since that uses it
            seen.add(symbol := pending.pop())
            level |= self.inputs[symbol].level if symbol in self.inputs else level
            pending += self.updates[symbol].free_symbols - seen if symbol in self.updates else []
        for symbol in sorted(seen - self.updates.keys(), key=str):  # it runs after any total that it needs
            phase = max(phase, self.nodes[self.lower(symbol).node].phase)
        return self.carried.setdefault(carry, self.add("carried", carry.name, level=level, phase=phase))

    def lower(self, e: sp.Basic) -> Ref:
        if e not in self._lowered:
            self._lowered[e] = self._lower(e)
        return self._lowered[e]

    def _lower(self, e: sp.Basic) -> Ref:
        if e in self.inputs:
            return self._named(e, self.add("input", self.inputs[e].code, level=self.inputs[e].level))
        if e in self.definitions:
            return self._named(e, self.lower(self.definitions[e]))
        if isinstance(e, sp.Expr) and e.is_number and not e.has(Total):
            return self._number(float(plain(e).evalf(30)))
        if isinstance(e, Total):
            return self.add("total", "", self.lower(self.row_weight * e.args[0]))
        if isinstance(e, Carried):
            return self._carried(e.args[0])
        if isinstance(e, Expectation):
            return self.on_expectation(self, e)
        if e.is_Add:
            constant, terms = e.as_independent(*e.free_symbols, as_Add=True)
            # Counts are combined first: n - y is exact, and a tiny term added to n alone would be lost.
            counts, others = sp.sift(sp.Add.make_args(terms), _is_count, binary=True)
            parts = (sp.Add(*counts), *others) if len(counts) > 1 and others else sp.Add.make_args(terms)
            return self._fold([self.lower(term) for term in (*parts, constant) if term != 0], self.plus)
        if e.is_Mul:
            constant, factors = e.as_independent(*e.free_symbols, as_Add=False)
            refs = [self.lower(factor) for factor in sp.Mul.make_args(factors)]
            return self._fold([*refs, self.lower(constant)], self._times)
        if e.is_Pow:
            return self._power(e.base, e.exp)
        if isinstance(e, sp.Piecewise):
            otherwise = self.lower(e.args[-1].expr)
            for branch, condition in reversed(e.args[:-1]):
                otherwise = self._choice(*self._condition(condition), self.lower(branch), otherwise)
            return otherwise
        if getattr(e, "is_item", False):
            return self.add("item", str(e.args[0]), self.add("call", e.func.__name__, *map(self.lanes, e.args[1:])))
        if e.func.__name__.startswith("polygamma"):
            return self.add("call", e.func.__name__, self.add("literal", str(e.args[0])), *map(self.lanes, e.args[1:]))
        return self.add("call", e.func.__name__, *map(self.lanes, e.args))

    def _choice(self, test: str, compared: list[Ref], a: Ref, b: Ref) -> Ref:
        """Between the logs of a probability at u and at -u, the sign is chosen first, which spares a logarithm."""
        one, other = self.nodes[a.node], self.nodes[b.node]
        mirror = replace(one, operands=tuple(Ref(ref.node, not ref.negated) for ref in one.operands))
        if one.text in ("log_ndtr", "log1pexp") and other == mirror and a.negated == b.negated:
            signed = self._choice(test, compared, *one.operands, *other.operands)
            return Ref(self.add("call", one.text, signed).node, a.negated)
        return self.add("choice", f"where({test}, {{}}, {{}})", *compared, a, b)

    def _condition(self, e: sp.Basic) -> tuple[str, list[Ref]]:
        """A test as a format string and its operands. It is no node, because a mask cannot be kept in a table."""
        if e.is_Relational:
            return f"{{}} {e.rel_op} {{}}", [self.lower(e.lhs), self.lower(e.rhs)]
        normal = sp.to_nnf(e, simplify=False)
        tests, operands = zip(*map(self._condition, normal.args), strict=True)
        joint = " & " if isinstance(normal, sp.And) else " | "
        return joint.join(f"({test})" for test in tests), [ref for refs in operands for ref in refs]

    def _named(self, e: sp.Basic, ref: Ref) -> Ref:
        if e.is_Symbol and not ref.negated and self.nodes[ref.node].kind != "number":
            self.names.setdefault(ref.node, e.name)
        return ref

    def _number(self, value: float) -> Ref:
        return Ref(self.add("number", "INF" if abs(value) == float("inf") else repr(abs(value))).node, value < 0)

    def lanes(self, e: sp.Basic) -> Ref:
        ref = self.lower(e)
        return self.add("call", "splat", ref) if self.nodes[ref.node].kind == "number" else ref

    def _fold(self, refs: list[Ref], combine: Callable[[Ref, Ref], Ref]) -> Ref:
        def rank(ref: Ref) -> tuple[int, int]:
            return self.nodes[ref.node].level.value, self.nodes[ref.node].phase

        ordered = sorted(refs, key=lambda ref: (rank(ref), self.nodes[ref.node].kind != "number", ref.node))
        return reduce(combine, (reduce(combine, group) for _, group in groupby(ordered, rank)))

    def plus(self, a: Ref, b: Ref) -> Ref:
        sign = "+" if a.negated == b.negated else "-"
        return Ref(self.add("infix", sign, Ref(a.node), Ref(b.node)).node, a.negated)

    def _times(self, a: Ref, b: Ref) -> Ref:
        product = b if a.node == self._number(1.0).node else self.add("infix", "*", Ref(a.node), Ref(b.node))
        return Ref(product.node, a.negated != b.negated)

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Ref:
        if not (2 * exponent).is_Integer:
            return self.add("call", "exp", self.lower(exponent * sp.log(base, evaluate=False)))
        ref = self.lanes(base)
        if not exponent.is_Integer:
            ref, exponent = self.add("call", "sqrt", ref), 2 * exponent
        if exponent < 0:
            ref = Ref(self.add("infix", "/", self._number(1.0), Ref(ref.node)).node, ref.negated)
        power = ref
        for bit in bin(abs(int(exponent)))[3:]:
            power = self._times(power, power)
            power = self._times(power, ref) if bit == "1" else power
        return power
