"""New responses on a fit's own design."""

from collections.abc import Callable, Iterator
from itertools import repeat

import numpy as np

from ..estimation.effects import absorbed, channels_at, maximising_effects
from ..estimation.methods import Estimate
from ..estimation.passes import membership
from ..estimation.statistic import Known, estimated_effects
from ..inference.effect_law import EffectLaw
from ..inference.sampling import Law
from ..kernels.layout import MIXTURE, MODE, Space
from ..kernels.weights import log_weights
from ..rows import evaluate
from ..simd.tables import allocate
from .paths import draw_paths, generator

_WARM_UP, _BETWEEN = 60, 15  # Metropolis steps for the effects
_STEP_SIZES = (1.5, 0.5, 0.15, 0.03)  # in the weight's unit, to suit short strata and long ones


def responses(found: Estimate, law: Callable[[], EffectLaw], seed: int | None) -> Iterator[np.ndarray]:
    """Simulated responses without end.

    Each time, every stratum's effect is drawn afresh from its posterior under a fitted weight. Where the model has no
    such weight, the effects stay at their maxima.
    """
    problem, psi, rng = found.problem, found.psi, generator(seed)
    if isinstance(problem, Known) and (truth := estimated_effects(problem)) is not None:
        whole = problem.whole
        channels = channels_at(whole, psi, truth)
        while True:
            yield draw_paths(whole.model, whole.sample, psi, channels, rng)[0]
    has_law = (
        problem.kernel("integrated_tied") and not problem.has_several_effects and "lag" not in problem.model.supplied
    )
    for effects in _posterior_draws(law(), psi, rng) if has_law else repeat(maximising_effects(problem, psi)):
        yield draw_paths(problem.model, problem.sample, psi, channels_at(problem, psi, effects), rng)[0]


def _posterior_draws(law: EffectLaw, psi: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    problem = law.problem
    sample, design, codes = problem.sample, problem.design, problem.sample.strata.codes
    effects, centre = np.full((2, len(sample.strata.labels)), np.nan)
    effects[design.numbers], centre[design.numbers] = design.by_stratum(law.at.results)[:, MODE], absorbed(problem, psi)
    index, *common = sample.channels(psi, 0, codes.size)
    index = index - centre[codes]
    support = problem.model.response
    observed = sample.y if support.integer else support.working(sample.y)

    def log_posterior(values: np.ndarray) -> np.ndarray:
        channels = [index + values[codes], *common]
        if problem.model.limits:
            rows = evaluate(problem.model, "log_density", sample.columns, channels, sample.y)["value"]
        else:  # this spares the derivatives
            rows = Law(problem.model, sample.columns, channels).log_density(observed)
        return sample.totals(rows) + effect_log_weights(law, values)

    height, steps = log_posterior(effects), _WARM_UP
    while True:
        for step in range(steps):
            proposal = effects + law.at.weight.unit * _STEP_SIZES[step % 4] * rng.normal(size=effects.size)
            proposed = log_posterior(proposal)
            accepted = proposed - height > -rng.standard_exponential(effects.size)
            effects, height = np.where(accepted, proposal, effects), np.where(accepted, proposed, height)
        yield (effects - centre)[:, None]
        steps = _BETWEEN


def effect_log_weights(law: EffectLaw, effects: np.ndarray) -> np.ndarray:
    values, weight = np.zeros(effects.size), law.at.weight
    if weight.kind == MIXTURE:
        for part, traits in zip(law.problem.design.parts, law.problem.traits, strict=True):
            table = allocate(len(part.strata), 1)
            table[:, 0] = effects[part.strata]
            log_weights(weight, Space(table, table, table, table, table, table, membership(weight, 0, traits)), table)
            values[part.numbers] = part.by_stratum(table)[:, 0]
    return values
