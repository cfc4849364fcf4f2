"""What ``method="auto"`` does: the most accurate method that the model's structure allows."""

from ..errors import OptionError
from .options import Options
from .problem import Problem

# The exact conditional likelihood keeps a table of every count that a row could have had.
LARGEST_TABLE = 2_000_000  # entries for one stratum
_COSTLY = 20_000_000  # entries in all, where they are over _MANY_COUNTS a row
_MANY_COUNTS = 40

_SPARSE = 0.6  # the share of informative strata below which a constant weight biases a dispersion by over 3%


def table_size(problem: Problem) -> int:
    return problem.counts * problem.design.longest


def choose_method(problem: Problem, options: Options) -> tuple[str, str]:
    """The method, and the reason for it."""
    model, is_bounded = problem.model, problem.model.is_bounded
    if problem.sample.is_ordinary:
        if options.method not in ("auto", "profile") or any(
            map(options.sets, ("plug_in", "integration", "weight_function"))
        ):
            raise OptionError(
                "A formula with no '|' has no stratum effects to correct for, so leave out method, plug_in, "
                "integration and weight_function."
            )
        return "profile", "the formula has no strata"
    if options.start is not None and options.method != "profile":
        raise OptionError("start applies only to maximum likelihood. The other methods start from that.")
    if options.method != "auto":
        return options.method, ""
    if options.sets("plug_in") or options.sets("integration"):
        return "integrated", "the options given are that method's"
    if options.sets("weight_function"):
        projects = is_bounded and not options.weight_is("declared", "invariant")
        return "projected" if projects else "integrated", "a weight was chosen"
    if problem.has_several_effects:
        return "modified", "each stratum has several effects"
    if "lag" in model.supplied:
        if model.exact_likelihood:
            return "conditional", "it is exactly free of the stratum effects"
        return "modified" if is_bounded else "integrated", "a lagged response rules out a conditional likelihood"
    if problem.sample.lag and problem.kernel("orthogonal_exact"):
        # It has the ZSE fixed point's estimate, and a curve that falls much further before it turns.
        return "orthogonal", "a lagged response rules out a conditional likelihood"
    if problem.sample.lag:
        return "projected" if is_bounded else "integrated", "a lagged response rules out a conditional likelihood"
    if model.exact_likelihood is not None:
        if "conditional" in model.kernels and _is_costly(problem):
            return (
                "projected" if is_bounded else "integrated",
                "counts this large make it as good as the conditional one",
            )
        return "conditional", "it is exactly free of the stratum effects"
    if is_bounded:
        return "projected", "the response is bounded and has no conditional likelihood"
    if model.limits:
        cause = "censoring" if model.limits.keys() - {"above", "below"} else "truncation"
        return "projected", f"{cause} leaves no conditional or marginal likelihood"
    if model.may_be_infinite:
        return "projected", "a stratum's effect can be infinite"
    if _confounds_weight(problem):
        return "projected", "the model has no conditional or marginal likelihood"
    if is_sparse(problem):
        return "projected", f"{problem.sample.response} is constant in many strata, which biases a constant weight"
    if model.is_entangled:
        return "projected", "a parameter is not orthogonal to the effect, which biases a constant weight"
    if model.levels_off:
        return "projected", "the integral over the effect diverges under a constant weight"
    return "integrated", "the model has no conditional or marginal likelihood"


def require_support(problem: Problem, method: str, options: Options) -> None:
    """Refuse a method that does not allow for the sample's lag or its several effects."""
    name, lag = problem.model.name, problem.sample.lag
    _require_smooth_enough(problem, method, options)
    if method == "profile":
        return
    if problem.sample.categorical:
        problem.sample.categorical.require_method(method, options.integration)
    if problem.has_several_effects:
        if lag:
            raise OptionError(
                f"No correction allows for both the lagged response {lag.name!r} and several effects a stratum. "
                "method='profile' fits them without one."
            )
        if method in ("conditional", "projected"):
            raise OptionError(f"method={method!r} is for one effect a stratum. Use 'modified' or 'integrated'.")
        if not options.weight_is("auto", "constant", "declared", "invariant"):
            raise OptionError("With several effects, weight_function is 'constant', 'declared' or 'invariant'.")
    if lag is None or method in ("modified", "orthogonal"):
        return
    is_free = lag.position is None and (problem.kernel("flat") or problem.kernel("declared"))
    if problem.kernel("integrated") is None and not (is_free and options.integration != "laplace"):
        raise OptionError(
            f"The {name} model cannot be corrected exactly with the lagged response {lag.name!r}: that needs a binary "
            "response or a linear mean. method='modified' simulates the expectation over paths, and removes part of "
            "the bias. method='profile' removes none."
        )
    if problem.kernel("flat" if method == "conditional" else method) is None and method != "integrated":
        raise OptionError(
            f"The chosen method takes rows as independent, so it cannot be used with the lagged response {lag.name!r}. "
            "Use 'auto'."
        )


def _require_smooth_enough(problem: Problem, method: str, options: Options) -> None:
    model = problem.model
    if model.roughness is None:
        return
    is_kinked = model.roughness == "kinked"
    cause = f"The {'slope' if is_kinked else 'curvature'} of the {model.name} log-density jumps, so"
    if (
        problem.has_several_effects
        or (problem.sample.lag and method != "profile")
        or (is_kinked and problem.sample.is_ordinary)
    ):
        raise OptionError(f"{cause} its formula must have strata, with no slopes and no lagged response.")
    usable = ("conditional", "integrated", "orthogonal", *(() if is_kinked else ("projected", "profile")))
    if (
        method not in usable
        or options.integration == "laplace"
        or (is_kinked and not options.weight_is("auto", "constant", "declared", "invariant"))
    ):
        raise OptionError(
            f"{cause} that method cannot fit it. Leave method, integration and weight_function at 'auto'."
        )


def suits_fitted_weight(problem: Problem) -> bool:
    """Whether a projected score is more accurate under a fitted weight than under a constant one."""
    model = problem.model
    if model.is_bounded or model.limits or model.may_be_infinite or model.levels_off:
        return True
    return (model.is_entangled or is_sparse(problem)) and not _confounds_weight(problem)


def _confounds_weight(problem: Problem) -> bool:
    """Whether a further predictor of a count has covariates, whose means between strata would mislead a fitted weight.

    It would put down to them the strata of zeros that come from low effects. A constant weight ignores those strata.
    """
    model, further = problem.model, problem.sample.further.values()
    has_covariates = any(linear.span.stop - linear.span.start > (not linear.is_scale) for linear in further)
    return has_covariates and bool(model.certain_ends) and not model.levels_off


def is_sparse(problem: Problem) -> bool:
    """Whether an unbounded count is so often zero that it behaves like a binary response."""
    return bool(problem.sample.is_informative.mean() < _SPARSE and not problem.model.exact_likelihood)


def _is_costly(problem: Problem) -> bool:
    is_slow = problem.counts > _MANY_COUNTS and problem.counts * problem.sample.y.size > _COSTLY
    return is_slow or table_size(problem) > LARGEST_TABLE
