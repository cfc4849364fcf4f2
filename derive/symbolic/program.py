"""A computation for one stratum, ready to be lowered to a kernel."""

from dataclasses import dataclass
from typing import Literal

import sympy as sp

from .calculus import Jacobian, Stratum, Vector

PlugInEffect = Literal["zse", "mode"]


@dataclass(frozen=True)
class Tilt:
    """The log-likelihood under an integral: one row's term, and the gradient of its total."""

    log_density: sp.Expr
    gradient: Vector


@dataclass(frozen=True)
class Program:
    """A value, a score and the score's derivative: at the mode, or with a ``tilt`` averaged over the effect."""

    name: str
    summary: str
    stratum: Stratum
    value: sp.Expr  # the log-likelihood; for an integral, the factor that multiplies the likelihood at a node
    score: Vector
    jacobian: Jacobian
    tilt: Tilt | None = None
    plug_in_effect: PlugInEffect | None = None  # how the effect that goes with the plug-in is found
    has_effect: bool = True
    has_jacobian: bool = True
    weighting: Literal["information", "flow"] | None = None  # the orthogonal weight that an integral is under, if any


@dataclass(frozen=True)
class ConditionalProgram:
    """The cell that ``condition_on_total`` needs for each row and each count ``draw``."""

    stratum: Stratum
    cell: tuple[sp.Expr, ...]
