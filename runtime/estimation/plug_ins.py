"""The value of the parameters that a likelihood's expectations are taken at."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..compiled import CompiledModel
from ..data.sample import Sample
from ..errors import ConvergenceError, DataError
from ..progress import progress
from ..remote import spread_over
from ..simulation.paths import draw_paths, generator, redrawn
from .boundary import within_range
from .effects import channels_at, maximising_effects
from .estimate import Estimate, maximum_likelihood
from .fitted_weight import UnderFittedWeight
from .local_maximum import first_maximum
from .newton import ESTIMATE_ONLY, PRECISE
from .options import Options
from .orthogonal import orthogonal
from .passes import Objective
from .problem import Problem
from .several_effects import screened
from .starts import prepare
from .statistic import seeded

_BOOTSTRAP_SAMPLES = 100

SOURCES = {
    "mle": "the maximum-likelihood plug-in",
    "two_step": "the two-step plug-in",
    "bootstrap": "the bootstrap plug-in",
    "orthogonal": "the orthogonal estimate as plug-in",
    "given": "the given plug-in",
}


def with_plug_in(curve: Objective, method: str, description: str, options: Options) -> Estimate:
    problem, tied = curve.problem, replace(curve, name=f"{curve.name}_tied")
    if problem.kernel(tied.name) is None:
        if not isinstance(options.plug_in, str):
            first_plug_in(problem, options)  # values are checked even so
        return Estimate(method, f"{description}, which needs no plug-in here", first_maximum(curve), curve, True)
    if not options.sets("plug_in"):
        solution = first_maximum(tied, PRECISE if options.wants_sandwich(problem.sample) else ESTIMATE_ONLY)
        held = Objective(problem, curve.name, solution.psi, solution.weight)
        return Estimate(method, f"{description}, with the plug-in at its fixed point", solution, held, False)
    source, plug_in = first_plug_in(problem, options)
    for _ in range(2 if source == "two_step" else 1):
        weight = curve.weight
        if isinstance(tied, UnderFittedWeight):
            weight = replace(tied, weight=prepare(tied)[0].weight).settled(plug_in, 1e-6).weight
        solution = first_maximum(held := Objective(problem, curve.name, plug_in, weight))
        plug_in = solution.psi
    return Estimate(method, f"{description}, with {SOURCES[source]}", solution, held, True)


def first_plug_in(problem: Problem, options: Options) -> tuple[str, np.ndarray]:
    """Its kind, and its value. Those that are iterated start from maximum likelihood."""
    problem = problem.varying or problem
    if not isinstance(options.plug_in, str):
        return "given", problem.parameters.working(options.plug_in, "plug_in")
    if options.plug_in == "orthogonal":
        return "orthogonal", orthogonal(problem, Options()).psi
    psi = _uncorrected(replace(problem, pinned={}) if problem.pinned else problem).psi
    return options.plug_in, 2.0 * psi - _bootstrap_mean(
        problem, psi, options.client
    ) if options.plug_in == "bootstrap" else psi


def _uncorrected(problem: Problem) -> Estimate:
    """Maximum likelihood, which may be on a boundary where the corrected estimate is not."""
    return within_range(lambda held, _: maximum_likelihood(seeded(held)), screened(seeded(problem)), Options())


def _bootstrap_mean(problem: Problem, psi: np.ndarray, client: Any) -> np.ndarray:
    """The mean maximum-likelihood estimate, on the working scale, over samples drawn at this one with a fixed seed."""
    channels, rng = channels_at(problem, psi, maximising_effects(problem, psi)), generator(0)
    model, sample, estimates = problem.model, problem.sample, []
    draws = (draw_paths(model, sample, psi, channels, rng)[0] for _ in range(_BOOTSTRAP_SAMPLES))
    refit = partial(_refitted, model, sample, problem.design.threads if client is None else 1)
    with progress("Bootstrapping the plug-in", _BOOTSTRAP_SAMPLES) as advance:
        for again in spread_over(client, refit, draws):
            estimates += [] if again is None else [again]
            advance(1)
    if len(estimates) < 0.9 * _BOOTSTRAP_SAMPLES:
        raise ConvergenceError(
            f"Maximum likelihood has no estimate in {_BOOTSTRAP_SAMPLES - len(estimates)} of {_BOOTSTRAP_SAMPLES} "
            "bootstrap samples, so its bias is undefined. Leave plug_in out."
        )
    return np.mean(estimates, axis=0)


def _refitted(model: CompiledModel, sample: Sample, threads: int, y: np.ndarray) -> np.ndarray | None:
    with suppress(ConvergenceError, DataError):
        again = _uncorrected(Problem.of(model, redrawn(model, sample, y), threads))
        return None if again.boundary else again.psi
    return None
