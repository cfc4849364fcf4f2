"""Everything symbolic that is known of a model."""

from collections.abc import Iterable
from dataclasses import dataclass

from .declaration import Model
from .names import Names
from .symbolic.density import Density, restate
from .symbolic.expectation import Expectations
from .symbolic.structure import Structure, analyse


@dataclass(frozen=True)
class Derivation:
    density: Density
    expectations: Expectations
    structure: Structure


def derive(model: Model, reserved: Iterable[str]) -> Derivation:
    """Check a declaration and derive from it, keeping its symbols clear of the ``reserved`` names."""
    density = restate(model, Names(reserved))
    expectations = Expectations(density)
    return Derivation(density, expectations, analyse(density, expectations))
