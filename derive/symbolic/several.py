"""What the kernels for several effects a stratum need of one row.

How many slopes there are is known only at run time, so the rows' derivatives are taken in channels, and
``runtime.kernels.several`` does the algebra in the effects.
"""

from dataclasses import dataclass
from itertools import product

import sympy as sp

from .expectation import Expectations
from .joint import Joint


@dataclass(frozen=True)
class RowTensors:
    """With a for each effect's channel and c for every channel, each group is in the order given."""

    likelihood: list[sp.Expr]  # l; l[c]; l[a, c]
    zse: list[sp.Expr]  # g[a], the mean of l[a] at the plug-in; g[a, c]; g[a, plug-in of c], for an effect's c
    multipliers: list[sp.Symbol]  # for each of l[a, b], g[a, b] and g[a, plug-in of b]
    pulls: list[sp.Expr]  # the slope of their weighted sum in each c, and then in each effect's plug-in


def row_tensors(expectations: Expectations, joint: Joint | None) -> RowTensors:
    density = expectations.density
    ell, effects, channels = density.weighted, density.effects, [channel.symbol for channel in density.channels]
    terms = [expectations.mean_score(a.symbol) for a in effects]
    if joint is not None:
        ell += joint.log_density
        terms[effects.index(joint.channel)] += joint.zse_term
    scores = [ell.diff(a.symbol) for a in effects]
    entries = [score.diff(b.symbol) for score, b in product(scores, effects)]
    entries += [term.diff(b.symbol) for term, b in product(terms, effects)]
    crossed = [term.diff(b.plug_in) for term, b in product(terms, effects)]
    multipliers = list(sp.symbols(f"multiplier_:{3 * len(crossed)}", real=True))
    return RowTensors(
        [ell, *map(ell.diff, channels), *(score.diff(c) for score, c in product(scores, channels))],
        [*terms, *(term.diff(c) for term, c in product(terms, channels)), *crossed],
        multipliers,
        [
            sp.Add(*(h * entry.diff(c) for h, entry in zip(multipliers, [*entries, *crossed], strict=True)))
            for c in (*channels, *(a.plug_in for a in effects))
        ],
    )
