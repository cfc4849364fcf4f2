"""The intermediate representation: straight-line statements, grouped by how often they must run."""

from dataclasses import dataclass, field
from enum import Flag, auto


class Level(Flag):
    """What a value varies with. One that varies with neither depends on the parameters alone."""

    PARAMETER = 0
    ROW = auto()
    NODE = auto()  # the effect: a quadrature node, or a step of a search
    COLUMN = auto()  # the column of a Jacobian that is built one column at a time


@dataclass(frozen=True)
class Statement:
    target: str
    code: str
    operator: str = "="

    def __str__(self) -> str:
        return f"{self.target} {self.operator} {self.code}"


@dataclass(frozen=True)
class Sweep:
    """One loop over a stratum's rows, and what can be computed once it is over."""

    totals: tuple[str, ...] = ()  # start at zero
    body: tuple[Statement, ...] = ()
    after: tuple[Statement, ...] = ()
    bound: str = "m"  # how many rows there are


@dataclass(frozen=True)
class Routine:
    setup: tuple[Statement, ...]  # once for all strata
    prelude: Sweep  # once a stratum
    entry: tuple[Statement, ...]  # once a node, before its sweeps
    sweeps: tuple[Sweep, ...]
    column_sweeps: tuple[Sweep, ...]  # once a node for each column
    results: dict[str, str]  # code for each value that was asked for
    slots: dict[str, int]  # the column of the work table that holds each row value that was asked for
    width: int  # of the work table
    operations: int  # for each row and node, so that a change in cost shows in a diff
    quadratures: tuple["Quadrature", ...] = field(default=())


@dataclass(frozen=True)
class Quadrature:
    """A function that takes a routine's expectations over the response, all on the same nodes."""

    name: str
    arguments: tuple[str, ...]
    # Its results are the log-density, each "mean_N", and on the draw's scale each "kink N", the limits "low N" and
    # "high N" of the draws that are seen exactly, and the "entry" of a left truncation.
    routine: Routine
    kind: str  # over the "whole" law, the draws "between" the limits, or the limits that a draw may be "beyond"
    is_random: bool  # whether it takes the law of the right limits
    is_rough: bool  # whether it takes the order of its rule
