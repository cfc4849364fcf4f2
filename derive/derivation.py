"""Everything symbolic that is known of a model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..runtime.errors import DeclarationError
from .declaration import Model
from .names import Names
from .symbolic.density import Density, restate
from .symbolic.expectation import Expectations
from .symbolic.joint import Joint, known_form, law_of
from .symbolic.limited import Limited, LimitedExpectations, limited_structure
from .symbolic.linear_lag import without_linear_lag
from .symbolic.orthogonal import Orthogonal, orthogonal_effect
from .symbolic.structure import Structure, analyse


@dataclass(frozen=True)
class Derivation:
    density: Density
    expectations: Expectations
    structure: Structure
    orthogonal: Orthogonal | None
    lag_parameter: str | None  # the coefficient of a declared lag that was moved into the predictor
    complete: "Derivation | None" = None  # under censoring or truncation, that of the same model without them
    joint: Joint | None = None  # if the model has a Statistic


def derive(model: Model, reserved: Iterable[str]) -> Derivation:
    """Check a declaration and derive from it, keeping its symbols clear of the ``reserved`` names."""
    model, lag_parameter = without_linear_lag(model)
    density = restate(model, Names(reserved))
    expectations = Expectations(density)
    structure = analyse(density, expectations)
    structure = replace(structure, invariant_weight=None) if model.statistic else structure
    if model.weight == "invariant" and structure.invariant_weight is None:
        raise DeclarationError(
            f"The effects of {model.name!r} do not shift or scale its response, so there is no invariant weight."
        )
    whole = Derivation(density, expectations, structure, orthogonal_effect(expectations, structure), lag_parameter)
    if model.statistic:
        known = None if (form := known_form(model)) is None else derive(form, reserved)
        return replace(whole, joint=Joint(density, derive(law_of(model), reserved), known))
    if not model.limits:
        return whole
    limited = Limited.of(density)
    expectations, structure = LimitedExpectations(limited, expectations), limited_structure(limited, structure)
    return Derivation(limited, expectations, structure, orthogonal_effect(expectations, structure), None, whole)
