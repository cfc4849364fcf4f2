"""Integrated likelihoods: over the ZSE parameter, or over the effect under a weight that goes with the model."""

from ..errors import OptionError
from .estimate import Estimate
from .fitted_weight import UnderFittedWeight
from .local_maximum import first_maximum
from .options import Options
from .orthogonal import closed_form
from .passes import Objective
from .plug_ins import with_plug_in
from .problem import Problem
from .weights import tabulate

_INTEGRATED = "ZSE integrated likelihood"


def integrated(problem: Problem, options: Options) -> Estimate:
    model = problem.model
    # For a group of several effects the invariant weight gives the ZSE fixed point, and an integral that always exists.
    has_own = (model.weight and options.method == "integrated") or (
        problem.has_several_effects and model.has_invariant_weight
    )
    if options.weight_is("declared", "invariant") or (
        options.weight_is("auto") and has_own and not options.sets("plug_in")
    ):
        return _under_own_weight(problem, options)
    is_constant = options.weight_is("auto", "constant")
    if options.integration in ("exact", "laplace") and not is_constant:
        raise OptionError(f"integration={options.integration!r} needs the constant weight.")
    if options.integration == "laplace":
        return with_plug_in(Objective(problem, "laplace"), "integrated", f"{_INTEGRATED} in Laplace form", options)
    if is_constant and not model.levels_off:
        is_flat = problem.kernel("flat") is not None and not problem.has_several_effects
        name = closed_form(problem, "flat" if is_flat else "integrated", options.integration)
        return with_plug_in(Objective(problem, name), "integrated", _INTEGRATED, options)
    if options.weight_is("fitted"):
        curve = UnderFittedWeight(problem.with_constant_strata, "integrated")
        return with_plug_in(curve, "integrated", f"{_INTEGRATED} under a fitted weight", options)
    held, words = under_fixed_weight(problem, "integrated", options)
    return with_plug_in(held, "integrated", f"{_INTEGRATED} under {words}", options)


def _under_own_weight(problem: Problem, options: Options) -> Estimate:
    model = problem.model
    if options.weight_is("declared") and model.weight is None:
        raise OptionError(f"The {model.name} model declares no weight. Add weight= to its Model.")
    is_invariant = options.weight_is("invariant") or model.weight in ("invariant", None)
    is_lagged = problem.sample.lag is not None and problem.sample.lag.position is not None
    if is_lagged and not is_invariant:
        raise OptionError("With a lagged response, that weight must come from a Model with both Lag and weight=.")
    if is_invariant and (is_lagged or not model.has_invariant_weight):
        raise OptionError(
            f"The effects of the {model.name} model do not shift or scale its response here, so there is "
            "no invariant weight."
        )
    if problem.has_several_effects:
        name = "flat_laplace" if options.integration == "laplace" else "flat"
    elif options.integration == "laplace":
        raise OptionError("With one effect, that weight takes integration='exact' or 'quadrature'.")
    else:
        name = "orthogonal" if is_invariant else "declared"
    curve = Objective(
        problem if is_invariant else problem.with_declared_weight, closed_form(problem, name, options.integration)
    )
    description = f"integrated likelihood under the {'right-invariant' if is_invariant else 'declared'} weight"
    return Estimate(
        "integrated", description + " in Laplace form" * (name == "flat_laplace"), first_maximum(curve), curve, True
    )


def under_fixed_weight(problem: Problem, name: str, options: Options) -> tuple[Objective, str]:
    """An objective under a weight that is not fitted, and that weight in words."""
    if not options.weight_is("auto", "constant"):
        weight, is_integrable = tabulate(options.weight_function)
        return Objective(
            problem.with_constant_strata if is_integrable else problem, name, weight=weight
        ), "the given weight"
    if problem.model.levels_off:
        raise OptionError(
            f"The {problem.model.name} likelihood levels off as a stratum's effect grows, so its integral with a "
            "constant weight diverges. Use method='auto' or 'modified', integration='laplace' or "
            "weight_function='fitted'."
        )
    return Objective(problem, name), "a constant weight"
