"""The estimators: which kernels each runs, and under what weight."""

from dataclasses import replace

import numpy as np

from ..errors import DataError, OptionError
from .boundary import within_range
from .estimate import Estimate, maximum_likelihood
from .fitted_weight import UnderFittedWeight
from .integrals import integrated, under_fixed_weight
from .newton import solve
from .options import Options
from .orthogonal import closed_form, orthogonal
from .passes import Objective
from .plug_ins import with_plug_in
from .problem import Problem
from .restricted import restricted
from .rule import LARGEST_TABLE, choose_method, require_support, suits_fitted_weight, table_size
from .selection import looks_selected
from .several_effects import screened
from .simulated import simulated_modified
from .starts import find, finest_tolerance, prepare
from .statistic import posed, seeded, with_statistic

__all__ = ["Estimate", "estimate", "maximum_likelihood"]


def estimate(problem: Problem, options: Options) -> Estimate:
    if posed(problem).model.statistic:
        return with_statistic(posed(problem), options, _by_kernels)
    return restricted(problem, options) if options.method in ("reml", "corrected") else _by_kernels(problem, options)


def _by_kernels(problem: Problem, options: Options) -> Estimate:
    method, reason = choose_method(problem, options)
    require_support(problem, method, options)
    estimator = {
        "profile": maximum_likelihood,
        "conditional": _conditional,
        "projected": _projected,
        "integrated": integrated,
        "orthogonal": orthogonal,
        "modified": _modified,
    }[method]
    found = within_range(lambda held, _: estimator(seeded(held), options), screened(seeded(problem)), options)
    return replace(found, reason=reason, selected=options.selected if found.selected is None else found.selected)


def _modified(problem: Problem, options: Options) -> Estimate:
    if problem.kernel("modified") is None:
        return simulated_modified(problem, options)
    return with_plug_in(Objective(problem, "modified"), "modified", "modified profile likelihood", options)


def _conditional(problem: Problem, _: Options) -> Estimate:
    model, sample = problem.model, problem.sample
    if model.exact_likelihood is None:
        raise OptionError(
            f"The {model.name} model has no conditional or marginal likelihood: its effect is not a canonical "
            "parameter, a location or a scale. Leave method at 'auto'."
        )
    if sample.categorical:
        objective = Objective(problem, "given_statistic")
    elif "conditional" in model.kernels:
        if table_size(problem) > LARGEST_TABLE:
            raise OptionError(
                f"The conditional likelihood would sum over {table_size(problem):,} counts in one stratum, and the "
                f"limit is {LARGEST_TABLE:,}. With counts this large method='auto' is as accurate."
            )
        objective = Objective(problem, "conditional")
    else:
        # The flat integral is that likelihood, up to a factor that makes it the density given each stratum's total.
        totals = sample.totals(sample.y) if model.response.lower == 0 else 1.0 / sample.sizes
        weights = 1.0 if sample.weights is None else sample.weights[sample.is_informative]
        constant = (weights * np.log(totals[sample.is_informative])).sum()
        objective = Objective(problem, closed_form(problem, "flat", "auto"), linear=(float(constant), 0.0))
    return Estimate("conditional", f"{model.exact_likelihood} likelihood", find(objective), objective, True)


def _projected(problem: Problem, options: Options) -> Estimate:
    selected = options.selected
    fits_weight = options.weight_is("fitted") or (options.weight_is("auto") and suits_fitted_weight(problem))
    if fits_weight and not selected:
        equation, start, near = prepare(UnderFittedWeight(problem.with_constant_strata, "projected"))
        equation.problem.forget_pilot()  # a fit's memory is at its peak in these passes
        if options.weight_is("auto") and selected is None:
            near = equation.checked(start, draft=True).lightened()
            selected = looks_selected(equation.problem, start, near.weight)
            equation.problem.forget_pilot()
        if not selected:
            solution = solve(equation, start, near, draft=True, tolerance=finest_tolerance(equation))
            held = Objective(equation.problem, "integrated", solution.psi, solution.weight)
            return Estimate("projected", "projected score under a fitted weight", solution, held, False, "", selected)
    if selected and problem.sample.lag:
        raise DataError(
            f"Strata in which {problem.sample.response!r} is constant {'are' if options.selected else 'seem to be'} "
            "missing from the data, and with a lagged response no estimator here allows for that. Put them back"
            + ("." if options.selected else ", or pass selected=False if none was removed.")
        )
    equation, words = under_fixed_weight(problem, "projected", options)
    solution = find(equation)
    held = replace(equation, name="integrated", plug_in=solution.psi)
    return Estimate("projected", f"projected score under {words}", solution, held, False, "", selected)
