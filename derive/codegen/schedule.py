"""Place the nodes of a graph in loops, and spell them as statements."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import sympy as sp

from ..names import Names
from .graph import Graph, Node, Ref
from .ir import Level, Routine, Statement, Sweep

# A place is (stage, in the row loop). Stages -2 and -1 are the setup and the prelude, 0 is the entry to a node, and
# stage n is the node's sweep n. The stages of the loop over columns count on from _COLUMNS.
Place = tuple[int, bool]
_SETUP, _PRELUDE, _COLUMNS = (-2, False), (-1, True), 100

_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2}
_NEGATION, _ATOM = 3, 4
_LONGEST_INLINE = 80  # characters


@dataclass(frozen=True)
class Outputs:
    """What a routine must compute."""

    results: Mapping[str, sp.Expr] = field(default_factory=dict)  # values for the template
    constants: Mapping[str, sp.Expr] = field(default_factory=dict)  # totals of row values that are free of the node
    stored: Mapping[str, sp.Expr] = field(default_factory=dict)  # row values, each put in a slot of the work table
    accumulated: Mapping[str, sp.Expr] = field(default_factory=dict)  # the same, summed over the nodes
    written: Mapping[str, sp.Expr] = field(default_factory=dict)  # row values, by the start of their statement

    def groups(self) -> dict[str, Mapping[str, Any]]:
        return {group.name: getattr(self, group.name) for group in fields(self)}


class Schedule:
    def __init__(self, graph: Graph, names: Names, first_slot: int) -> None:
        self.graph, self.names, self.width = graph, names, first_slot
        self.place: dict[int, Place] = {}
        self.users: dict[int, Counter[Place]] = defaultdict(Counter)
        self.code: dict[int, tuple[str, int]] = {}
        self.slot: dict[int, int] = {}
        self.statements: dict[Place, list[Statement]] = defaultdict(list)
        self.loaded: set[tuple[int, Place]] = set()
        self.totals: dict[int, list[str]] = defaultdict(list)

    def routine(self, outputs: Outputs) -> Routine:
        results, constants, stored, accumulated, written = (
            {key: self.graph.lower(e) for key, e in group.items()} for group in outputs.groups().values()
        )
        handovers = self.graph.handovers()
        by_row = [*dict.fromkeys(stored.values()), *dict.fromkeys(accumulated.values()), *written.values()]
        self._assign_places(
            [(ref, (self._stage(ref.node), False)) for ref in results.values()]
            + [(ref, _PRELUDE) for ref in constants.values()]
            + [(ref, self._sweep_for(ref.node)) for ref in by_row]
            + [(ref, self._sweep_for(node)) for node, ref in handovers.items()]
        )
        for node in sorted(self.place):
            self._spell(node)
        slots = self._write_slots(stored, "=") | self._write_slots(accumulated, "+=")
        for start, ref in written.items():
            self._write(self._sweep_for(ref.node), *start.rsplit(" ", 1), ref=ref)
        self.totals[-1] += constants
        for name, ref in constants.items():
            if self.code[ref.node][0] != "0.0":
                self._write(_PRELUDE, name, "+=", ref=ref)
        self._hand_over(handovers)
        codes = {name: self._use(ref, (self._stage(ref.node), False)) for name, ref in results.items()}
        stages = sorted({stage for stage, _ in self.statements})
        return Routine(
            setup=tuple(self.statements[_SETUP]),
            prelude=self._sweep(-1),
            entry=tuple(self.statements[0, False]),
            sweeps=tuple(self._sweep(stage) for stage in stages if 0 < stage < _COLUMNS),
            column_sweeps=tuple(self._sweep(stage) for stage in stages if stage >= _COLUMNS),
            results=codes,
            slots=slots,
            width=self.width,
            operations=sum(0 < stage < _COLUMNS and in_loop for stage, in_loop in self.place.values()),
        )

    def _sweep(self, stage: int) -> Sweep:
        body, after = self.statements[stage, True], self.statements[stage, False]
        return Sweep(tuple(self.totals[stage]), tuple(body), tuple(after))

    def _stage(self, index: int) -> int:
        node = self.graph.nodes[index]
        return node.phase + (_COLUMNS if Level.COLUMN in node.level else 0)

    def _sweep_for(self, index: int) -> Place:
        return self._stage(index) + 1, True

    def _assign_places(self, outputs: list[tuple[Ref, Place]]) -> None:
        for ref, place in outputs:
            self.users[ref.node][place] += 1
        for index in reversed(range(len(self.graph.nodes))):  # a node's users all come after it
            if index in self.users:
                self.place[index] = place = self._place(index)
                for ref in self.graph.nodes[index].operands:
                    self.users[ref.node][place] += 1

    def _place(self, index: int) -> Place:
        node = self.graph.nodes[index]
        if not node.level:
            return _SETUP
        if not node.level & Level.NODE:
            return _PRELUDE
        return self._sweep_for(index) if Level.ROW in node.level else (self._stage(index), node.kind == "total")

    def _spell(self, index: int) -> None:
        node, place, users = self.graph.nodes[index], self.place[index], self.users[index]
        if node.kind in ("number", "literal") or (node.kind == "input" and node.text.isidentifier()):
            self.code[index] = node.text, _ATOM
            return
        code, binding = self._expression(node, place)
        is_local = list(users.items()) == [(place, 1)] and len(code) < _LONGEST_INLINE
        if is_local and index not in self.graph.names and node.kind not in ("total", "carried"):
            self.code[index] = code, binding
            return
        stem = node.text if node.kind == "call" else "total" if node.kind == "total" else "v"
        wish = f"carried_{node.text}" if node.kind == "carried" else f"{stem}_{len(self.code)}"
        name = self.graph.names.get(index) or self.names.new(wish)
        self.code[index] = name, _ATOM
        if node.kind in ("total", "carried"):
            self.totals[place[0]].append(name)
        if node.kind == "input" and Level.ROW in node.level:
            return  # it is loaded where it is used
        if node.kind != "carried":
            self.statements[place].append(Statement(name, code, "+=" if node.kind == "total" else "="))
        if Level.ROW in node.level and set(users) != {place}:
            self.slot[index] = self._new_slot()
            self.statements[place].append(Statement(f"work[t, {self.slot[index]}]", name))

    def _expression(self, node: Node, place: Place) -> tuple[str, int]:
        if node.kind == "infix":
            binding = _BINDING[node.text]
            left, right = node.operands
            return f"{self._use(left, place, binding)} {node.text} {self._use(right, place, binding + 1)}", binding
        operands = [self._use(ref, place) for ref in node.operands]
        if node.kind == "call":
            return f"{node.text}({', '.join(operands)})", _ATOM
        if node.kind == "choice":
            return node.text.format(*operands), _ATOM
        if node.kind == "item":
            return f"{operands[0]}[{node.text}]", _ATOM
        return (operands[0], 0) if node.kind == "total" else (node.text, _ATOM)

    def _use(self, ref: Ref, place: Place, needed: int = 0) -> str:
        """The code for a value at a place, after loading it if it was computed in another loop."""
        node, (code, binding) = self.graph.nodes[ref.node], self.code[ref.node]
        if Level.ROW in node.level and code.isidentifier() and (ref.node, place) not in self.loaded:
            if node.kind == "input":
                self.statements[place].append(Statement(code, node.text))
            elif place != self.place[ref.node]:
                self.statements[place].append(Statement(code, f"work[t, {self.slot[ref.node]}]"))
            self.loaded.add((ref.node, place))
        if ref.negated:
            is_product = binding >= _BINDING["*"]
            code, binding = (f"-{code}", min(binding, _NEGATION)) if is_product else (f"-({code})", _NEGATION)
        return code if binding >= needed else f"({code})"

    def _new_slot(self) -> int:
        self.width += 1
        return self.width - 1

    def _write(self, place: Place, target: str, operator: str, *, ref: Ref) -> None:
        code = self._use(ref, place)
        self.statements[place].append(Statement(target, code, operator))

    def _write_slots(self, values: Mapping[str, Ref], operator: str) -> dict[str, int]:
        slots = {ref: self._new_slot() for ref in dict.fromkeys(values.values())}
        for ref, slot in slots.items():
            self._write(self._sweep_for(ref.node), f"work[t, {slot}]", operator, ref=ref)
            if operator == "+=":
                self.statements[_PRELUDE].append(Statement(f"work[t, {slot}]", "0.0"))
        return {name: slots[ref] for name, ref in values.items()}

    def _hand_over(self, handovers: dict[int, Ref]) -> None:
        """End each loop by updating its carries, all from their old values."""
        updates: dict[Place, list[Statement]] = defaultdict(list)
        for node, ref in handovers.items():
            name, place = self.code[node][0], self._sweep_for(node)
            following = self.names.new(name.replace("carried_", "next_", 1))
            self._write(place, following, "=", ref=ref)
            updates[place].append(Statement(name, following))
        for place, statements in updates.items():
            self.statements[place] += statements
