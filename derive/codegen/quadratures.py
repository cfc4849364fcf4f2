"""The functions that take a routine's numerical expectations: one for each law, so that they share their nodes."""

from collections.abc import Callable, Mapping, Sequence

import sympy as sp

from ..symbolic.density import Density, unconstrain
from ..symbolic.functions import Between, Beyond, Expectation
from ..symbolic.limited import CENSORING_LAW, Limited
from .graph import Graph, Ref, calls_reached
from .ir import Quadrature, Routine

Lowering = Callable[[Density, Sequence[sp.Symbol], Mapping[str, sp.Expr]], Routine]


class Quadratures:
    def __init__(
        self, name: str, density: Density, roots: list[sp.Expr], definitions: Mapping[sp.Expr, sp.Expr]
    ) -> None:
        self.name = name
        self.density, groups = density, dict[tuple[type, sp.Expr], list[sp.Expr]]()
        for mean in calls_reached(Expectation, roots, definitions):
            groups.setdefault((mean.func, mean.args[1]), []).append(mean)
        self.groups = {f"{name}_expectations{f'_{n}' if n else ''}": group for n, group in enumerate(groups.values())}
        self.arguments = {name: self._arguments(group) for name, group in self.groups.items()}

    def _arguments(self, group: list[sp.Expr]) -> list[sp.Symbol]:
        """What the integrands and their edges depend on."""
        used = sp.Tuple(*(part for mean in group for part in mean.args[:2]), *self._edges(group[0]).values())
        return sorted(used.free_symbols - {self.density.draw}, key=str)

    def _law(self, mean: sp.Expr) -> dict[sp.Symbol, sp.Expr]:
        """The arguments that the response is drawn under."""
        density = self.density
        whole = density.complete if isinstance(density, Limited) and mean.func is Expectation else density
        return dict.fromkeys(density.law, sp.S.Zero) | dict(zip(whole.law, mean.args[2:], strict=False))

    def _edges(self, mean: sp.Expr) -> dict[str, sp.Expr]:
        density, law, edges = self.density, self._law(mean), {}
        if mean.func is not Beyond:
            kinks = [kink.xreplace(law) for kink in density.kinks]
            kinks += [kink for kink in density.kinks if kink.free_symbols <= mean.args[0].free_symbols]
            edges = {f"kink {n}": kink for n, kink in enumerate(dict.fromkeys(kinks))}
        if isinstance(density, Limited) and mean.func is not Expectation:
            for side, limits in zip(("low", "high"), density.bounds(), strict=True):
                edges |= {f"{side} {n}": limit for n, limit in enumerate(limits)}
            edges |= (
                {"entry": unconstrain(density.limits["above"], density.support)} if "above" in density.limits else {}
            )
        return edges

    def call(self, graph: Graph, mean: sp.Expr) -> Ref:
        name, group = next((name, group) for name, group in self.groups.items() if mean in group)
        operands = [graph.lower(symbol) for symbol in self.arguments[name]]
        operands += [graph.lower(CENSORING_LAW)] if CENSORING_LAW in mean.args else []
        if mean.func is not Beyond and (self.density.upper == sp.oo or not self.density.support.integer):
            operands += self._reach(graph, mean)
        if self._is_rough(mean):
            operands.append(graph.add("call", "rule_order", graph.add("input", "point.spacing")))
        return graph.add("item", str(group.index(mean)), graph.add("call", name, *operands))

    def _is_rough(self, mean: sp.Expr) -> bool:
        """A projected score has mean zero whatever its expectations are, so they need be no finer than its nodes."""
        return self.name == "projected" and mean.func is Between and not self.density.support.integer

    def _reach(self, graph: Graph, mean: sp.Expr) -> list[Ref]:
        """Where the law lies. It is a call of its own, so that it runs only as often as what it depends on changes."""
        density, law = self.density, self._law(mean)
        used = density.draw_log_density.free_symbols
        window = {}
        if isinstance(density, Limited):
            window = {
                density.limits[part]: end
                for part, end in (("above", density.support.lower), ("below", density.support.upper))
                if part in density.limits
            }
            law |= {symbol: sp.S(end) for symbol, end in window.items()} if mean.func is Expectation else {}
        shift = law[density.eta] if density.is_shifted else sp.S.Zero
        law[density.eta] -= shift
        arguments = [law[s] if s in used or s in window else sp.S.Zero for s in density.law]
        arguments += [[part for part in mean.args if part != CENSORING_LAW][-1]] * (len(density.components) > 1)
        found = graph.add("call", "draw_range", *map(graph.lanes, arguments))
        mode, *spread = (graph.add("item", str(n), found) for n in range(4))
        return [mode if shift == 0 else graph.plus(mode, graph.lower(shift)), *spread]

    def lowered(self, lower: Lowering) -> tuple[Quadrature, ...]:
        found = []
        for name, group in self.groups.items():
            arguments, first = self.arguments[name], group[0]
            results = {"log_density": first.args[1]} | {f"mean_{n}": mean.args[0] for n, mean in enumerate(group)}
            edges = self._edges(first)
            routine = lower(self.density, arguments, results | edges)
            kind = {Between: "between", Beyond: "beyond"}.get(first.func, "whole")
            found.append(
                Quadrature(
                    name, tuple(map(str, arguments)), routine, kind, CENSORING_LAW in first.args, self._is_rough(first)
                )
            )
        return tuple(found)
