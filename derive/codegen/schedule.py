"""Place the nodes of a graph in loops, and spell them as statements."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from ..names import Names
from .graph import Graph, Node, Ref
from .ir import Level, Routine, Statement, Sweep

# A place is (stage, in the row loop). Stages -2 and -1 are the setup and the prelude, 0 is the entry to a node,
# and stage n is the node's sweep n.
Place = tuple[int, bool]
_SETUP, _PRELUDE = (-2, False), (-1, True)

_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2}
_NEGATION, _ATOM = 3, 4
_LONGEST_INLINE = 80  # characters


class Schedule:
    """``results`` are values for the template. Row values are ``stored`` in the work table or ``accumulated`` there
    over the nodes, and the ``constants`` are totals of row values that do not depend on the node."""

    def __init__(
        self,
        graph: Graph,
        names: Names,
        results: Mapping[str, Ref],
        stored: Mapping[str, Ref],
        accumulated: Mapping[str, Ref],
        constants: Mapping[str, Ref],
        first_slot: int,
    ) -> None:
        self.graph, self.names, self.width = graph, names, first_slot
        self.results, self.stored, self.accumulated, self.constants = results, stored, accumulated, constants
        self.place: dict[int, Place] = {}
        self.users: dict[int, Counter[Place]] = defaultdict(Counter)
        self.code: dict[int, tuple[str, int]] = {}
        self.slot: dict[int, int] = {}
        self.statements: dict[Place, list[Statement]] = defaultdict(list)
        self.loaded: set[tuple[int, Place]] = set()
        self.totals: dict[int, list[str]] = defaultdict(list)

    def routine(self) -> Routine:
        nodes = self.graph.nodes
        outputs = [(ref, (nodes[ref.node].phase, False)) for ref in self.results.values()]
        outputs += [(ref, _PRELUDE) for ref in self.constants.values()]
        by_row = [*dict.fromkeys(self.stored.values()), *dict.fromkeys(self.accumulated.values())]
        outputs += [(ref, self._sweep_for(ref)) for ref in by_row]
        self._assign_places(outputs)
        for node in sorted(self.place):
            self._spell(node)
        slots = self._write_rows(self.stored, "=") | self._write_rows(self.accumulated, "+=")
        for name, ref in self.constants.items():
            self.totals[-1].append(name)
            if (code := self._use(ref, _PRELUDE)) != "0.0":
                self.statements[_PRELUDE].append(Statement(name, code, "+="))
        results = {name: self._use(ref, (nodes[ref.node].phase, False)) for name, ref in self.results.items()}
        last = max(stage for stage, _ in [*self.statements, (0, False)])
        return Routine(
            setup=tuple(self.statements[_SETUP]),
            prelude=self._sweep(-1),
            entry=tuple(self.statements[0, False]),
            sweeps=tuple(self._sweep(stage) for stage in range(1, last + 1)),
            results=results,
            slots=slots,
            width=self.width,
            operations=sum(stage > 0 and in_loop for stage, in_loop in self.place.values()),
        )

    def _sweep(self, stage: int) -> Sweep:
        return Sweep(
            tuple(self.totals[stage]), tuple(self.statements[stage, True]), tuple(self.statements[stage, False])
        )

    def _sweep_for(self, ref: Ref) -> Place:
        return self.graph.nodes[ref.node].phase + 1, True

    def _assign_places(self, outputs: list[tuple[Ref, Place]]) -> None:
        for ref, place in outputs:
            self.users[ref.node][place] += 1
        for index in reversed(range(len(self.graph.nodes))):  # a node's users all come after it
            if index in self.users:
                node = self.graph.nodes[index]
                self.place[index] = place = self._place(node)
                for ref in node.operands:
                    self.users[ref.node][place] += 1

    @staticmethod
    def _place(node: Node) -> Place:
        if node.level == Level.PARAMETER:
            return _SETUP
        if node.level == Level.ROW:
            return _PRELUDE
        if node.level == Level.NODE:
            return node.phase, node.kind == "total"
        return node.phase + 1, True

    def _spell(self, index: int) -> None:
        node, place, users = self.graph.nodes[index], self.place[index], self.users[index]
        if node.kind in ("number", "literal") or (node.kind == "input" and node.text.isidentifier()):
            self.code[index] = node.text, _ATOM
            return
        code, binding = self._expression(node, place)
        is_local = list(users.items()) == [(place, 1)] and len(code) < _LONGEST_INLINE
        if is_local and index not in self.graph.names and node.kind != "total":
            self.code[index] = code, binding
            return
        stem = node.text if node.kind == "call" else "total" if node.kind == "total" else "v"
        name = self.graph.names.get(index) or self.names.new(f"{stem}_{len(self.code)}")
        self.code[index] = name, _ATOM
        if node.kind == "total":
            self.totals[place[0]].append(name)
            self.statements[place].append(Statement(name, code, "+="))
        elif node.kind != "input" or Level.ROW not in node.level:  # a row's inputs are loaded where they are used
            self.statements[place].append(Statement(name, code))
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
            code, binding = (
                (f"-{code}", min(binding, _NEGATION)) if binding >= _BINDING["*"] else (f"-({code})", _NEGATION)
            )
        return code if binding >= needed else f"({code})"

    def _new_slot(self) -> int:
        self.width += 1
        return self.width - 1

    def _write_rows(self, values: Mapping[str, Ref], operator: str) -> dict[str, int]:
        slots = {}
        for ref in dict.fromkeys(values.values()):
            slots[ref] = self._new_slot()
            target, place = f"work[t, {slots[ref]}]", self._sweep_for(ref)
            code = self._use(ref, place)
            self.statements[place].append(Statement(target, code, operator))
            if operator == "+=":
                self.statements[_PRELUDE].append(Statement(target, "0.0"))
        return {name: slots[ref] for name, ref in values.items()}
