"""Models with a second observation in each row, which tells of an effect. Where it is exact, the effect is known."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ..compiled import CompiledModel, Statistic
from ..data.sample import Sample
from ..errors import DataError, OptionError
from ..remote import pieces_of, refuse
from ..rows import evaluate
from .boundary import within_range
from .estimate import Estimate
from .options import Options
from .problem import Problem
from .restricted import Gaussian, Noise, gaussian, restricted, scanned

Estimator = Callable[[Problem, Options], Estimate]

_OF_THE_INTEGRAL = ("plug_in", "integration", "weight_function")


@dataclass(frozen=True)
class Known(Problem):
    """A problem in which an effect is taken to equal its statistic."""

    whole: Problem = field(kw_only=True)


def posed(problem: Problem) -> Problem:
    return problem.whole if isinstance(problem, Known) else problem


def with_statistic(problem: Problem, options: Options, by_kernels: Estimator) -> Estimate:
    """``by_kernels`` is how any other model is fitted."""
    if pieces_of(problem):
        refuse()
    statistic, sample = _statistic(problem), problem.sample
    is_exact, has_noise = statistic.is_exact(sample.columns), problem.model.has_noise
    column, size = (_label(problem, name) for name in (statistic.column, statistic.size))
    is_plain = not any(map(options.sets, _OF_THE_INTEGRAL))
    method, reason = options.method, ""
    if method == "auto" and has_noise and is_plain:
        method, reason = ("reml", "") if is_exact else ("corrected", "it is unbiased however small the studies")
    if method == "corrected" and (is_exact or not has_noise):
        raise OptionError(f"method='corrected' is for variances with degrees of freedom, which {column} lacks here.")
    if not (is_exact or method in ("reml", "corrected")):
        if sample.is_ordinary:
            raise DataError(
                f"That method has a {statistic.effect} for each stratum, so end the formula with '|' and the column "
                "that names them."
            )
        return by_kernels(problem, options)
    if has_noise and options.start is not None:
        raise OptionError(f"Every value of the variance is tried for a {problem.model.name} fit, so leave start out.")
    if has_noise and method not in ("profile", "reml", "corrected"):
        raise OptionError(
            f"With no column {size!r}, {column!r} is taken as known and there is no {statistic.effect} to integrate "
            "out. Use method 'auto', 'reml' or 'profile'."
        )
    known = as_known(problem)
    if method == "reml" and not has_noise:
        return restricted(known, options)
    if not has_noise or (method == "profile" and sample.weights is not None):
        return by_kernels(known, options)
    noise = noise_of(problem) if method == "corrected" else None
    return replace(within_range(lambda held, _: gaussian(held, method, noise), known, options), reason=reason)


def _statistic(problem: Problem) -> Statistic:
    assert problem.model.statistic is not None
    return problem.model.statistic


def _label(problem: Problem, name: str | None) -> str | None:
    source = (problem.sample.roles.columns or {}).get(name or "")
    return source if isinstance(source, str) else name


def as_known(problem: Problem) -> Problem:
    """The same rows with the effect equal to its statistic. Strata that are left with no effect only name the rows."""
    model, sample = _without_the_effect(problem)
    if sample.is_ordinary and (repeated := np.flatnonzero(sample.strata.sizes > 1)).size:
        raise DataError(
            f"The {model.name} model takes one row for each stratum, but there are more in "
            f"{sample.strata.describe(repeated)}. If those are related, leave out the '|' and pass "
            f"cluster={sample.strata.name!r}."
        )
    known = Problem.of(model, sample, problem.design.threads)
    return Known(known.model, known.sample, known.design, known.parameters, whole=problem)


def _without_the_effect(problem: Problem) -> tuple[CompiledModel, Sample]:
    statistic, sample = _statistic(problem), problem.sample
    if (model := statistic.known) is None:
        raise OptionError(f"The {problem.model.name} model never takes {statistic.effect} as known. Leave method out.")
    strata = sample.formula.strata if model.effects or model.predictor == "effect" else ()
    return model, replace(
        sample,
        formula=replace(sample.formula, strata=strata),
        columns={name: sample.columns[name] for name in model.columns},
        further={name: linear._replace(channel=linear.channel - 1) for name, linear in sample.further.items()},
    )


def noise_of(problem: Problem) -> Noise:
    sample, column = problem.sample, _statistic(problem).column
    found = evaluate(problem.model, "noise", sample.columns, [0.0] * problem.model.channels)
    repeats = np.ones(sample.y.size) if sample.frequencies is None else sample.frequencies
    return Noise(column, sample.columns[column], found["shape"], found["loading"], repeats)


def estimated_effects(problem: Known) -> np.ndarray | None:
    """Each stratum's only effect at the value of its statistic, unless that is exact."""
    statistic, sample = _statistic(problem.whole), problem.whole.sample
    support = problem.whole.model.effects[statistic.effect]
    return None if statistic.is_exact(sample.columns) else support.working(sample.columns[statistic.column])[:, None]


def seeded(problem: Problem) -> Problem:
    """Start the searches from the model with the variances known, since zero may be in quite other units."""
    if problem.model.has_noise and "pooled" not in problem.memo:
        model, sample = _without_the_effect(problem)
        objective = Gaussian(replace(problem, model=model, sample=sample, pinned={}), "profile")
        problem.memo["pooled"] = objective(scanned(objective))
        if problem.pilot is not None:
            problem.pilot.memo["pooled"] = problem.memo["pooled"]
    return problem
