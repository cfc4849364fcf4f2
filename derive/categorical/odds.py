"""The structure of declared odds: what multiplies each unknown in their log, which must be linear in them all."""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from ...runtime.categorical.model import MOST_CATEGORIES
from ...runtime.errors import DeclarationError
from ...runtime.support import REAL
from ..roles import Parameter
from ..symbolic.functions import plain
from ..symbolic.stabilise import Stabiliser
from .declaration import Categorical


@dataclass(frozen=True)
class LogOdds:
    has_predictors: bool  # one for each category
    vector: Parameter | None
    terms: dict[str, sp.Expr]  # functions of the category: the constant, then each unknown's multiplier by its name


def log_odds(model: Categorical) -> LogOdds:
    y, eta = model.response, model.predictor
    vectors, has_predictors = [role for role in model.vectors if role != eta], eta in model.vectors
    unknowns, stabiliser = [eta, *vectors, *model.parameters], Stabiliser(lambda e: int(bool(e.is_positive)))
    logarithm = stabiliser.log_density(model.scalar, False)
    terms = {"(constant)": logarithm.subs(dict.fromkeys(unknowns, 0))}
    terms |= {role.name: sp.expand(logarithm.diff(role)) for role in unknowns}
    if any(term.free_symbols - {y} for term in terms.values()) or any(role.support != REAL for role in unknowns):
        raise DeclarationError(
            f"The log of the odds of {model.name!r} must be linear in {', '.join(map(str, unknowns))}, with no bounds "
            "on them, so that the effects are canonical and have a conditional likelihood."
        )
    if len(vectors) > 1 or (len(unknowns) > 1 if has_predictors else vectors and model.parameters):
        raise DeclarationError(
            f"The odds of {model.name!r} have more unknowns than can be told apart: a Vector already gives each "
            "category a level of its own."
        )
    with np.errstate(all="ignore"):
        function = sp.lambdify(y, [plain(term) for term in terms.values()], ["scipy", "numpy"])
        values = np.array([function(float(c)) for c in range(MOST_CATEGORIES)], complex)
    if not np.isfinite(values).all() or values.imag.any():
        raise DeclarationError(f"The odds of {model.name!r} must be a positive number for every {y} from 0 up.")
    multipliers = values[:, 1].real
    if has_predictors and not multipliers[1:].all():
        raise DeclarationError(f"The odds of {model.name!r} must depend on {eta}[{y}] for every {y} from 1 up.")
    steps = np.diff(multipliers) * np.sign(multipliers[1] - multipliers[0])
    if not (has_predictors or (y.ordered and (steps > 0).all() and (steps == np.rint(steps)).all())):
        raise DeclarationError(
            f"In the odds of {model.name!r}, make {eta} a Vector; or, for Categories with ordered=True, multiply it by "
            f"whole numbers that rise with {y}, as in exp({y} * {eta})."
        )
    return LogOdds(has_predictors, next(iter(vectors), None), terms)
