"""What the driver and the command line need of any declaration. Each kind registers its own implementations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch

import sympy as sp


class Declaration:
    """Anything that a model file may declare. Its module is named after it."""

    name: str


@dataclass(frozen=True)
class Module:
    """A generated module, less its header and its imports from ``stratalik.runtime.kernels``."""

    docstring: str
    imports: tuple[str, ...]  # whole statements
    body: str
    inlines: tuple[str, ...] = ()  # the further modules of the runtime whose code its kernels inline


@dataclass(frozen=True)
class Equation:
    text: str  # the left-hand side
    latex: str
    value: sp.Expr

    @classmethod
    def indexed(cls, text: str, latex: str, symbols: Sequence[sp.Symbol], value: sp.Expr) -> "Equation":
        """For an entry of a vector or a matrix, such as a derivative in those symbols."""
        plain, typeset = ", ".join(map(str, symbols)), ",".join(map(sp.latex, symbols))
        return cls(f"{text}[{plain}]", f"{latex}_{{{typeset}}}", sp.factor_terms(value))


@dataclass(frozen=True)
class Section:
    title: str
    remark: str
    equations: tuple[Equation, ...] = ()


@singledispatch
def module_of(declaration: Declaration) -> Module:
    """Derive from a declaration, and render its kernels."""
    raise TypeError(f"{declaration!r} is not a declaration")


@singledispatch
def sections_of(declaration: Declaration) -> list[Section]:
    """The derivation, for people to read."""
    raise TypeError(f"{declaration!r} is not a declaration")
