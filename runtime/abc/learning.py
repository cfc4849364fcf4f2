"""Semi-automatic summaries (Fearnhead and Prangle): estimates of each parameter's posterior mean."""

from typing import Any

import numpy as np

from ..arguments import whole_number
from ..errors import OptionError
from .engine import running
from .simulator import Simulator

MOST_FEATURES = 1_000


def learn_summaries(
    simulator: Simulator,
    simulations: int = 20_000,
    *,
    degree: int = 3,
    seed: int | None = 1,
    threads: int | None = None,
    client: Any = None,
) -> Simulator:
    """The same simulator with one summary for each parameter: its regression on the present summaries.

    A pilot run keeps the nearest 5% of ``simulations``. The prior is truncated to their range, widened by a tenth on
    each side, and as many again are drawn from it to fit the regression, on each summary's powers up to ``degree``.
    The result keeps that prior, since the regression means nothing outside it. The default seed differs from the
    samplers', so that they do not meet the training data again.
    """
    simulations, degree = whole_number("simulations", simulations, 1_000), whole_number("degree", degree, 1, 8)
    with running([simulator], 2 * simulations, seed, threads, client) as engine:
        if (features := degree * simulator.target.size) > min(MOST_FEATURES, simulations // 10):
            raise OptionError(
                f"The regression would have {features:,} terms. The limit is {MOST_FEATURES:,}, or a tenth of the "
                "simulations. Lower the degree, or start from fewer summaries, such as quantiles."
            )
        (pilot,), _ = engine.nearest([simulator], simulations, simulations // 20)
        low, high = pilot.values.min(axis=0), pilot.values.max(axis=0)
        margin = (high - low) / 10 + 0.5 * np.isin(simulator.prior.names, simulator.prior.discrete)
        prior = simulator.prior.within(np.array([low - margin, high + margin]))
        training = engine.run(simulator, simulations, None, prior.sample)
    # Powers of a heavy-tailed summary would let a few simulations decide the fit.
    units, ends = training.spread(), np.quantile(training.gaps, [0.005, 0.995], axis=0)
    lowest, highest = np.minimum(ends[0], -units), np.maximum(ends[1], units)

    def expanded(gaps: np.ndarray) -> np.ndarray:
        scaled = np.where(np.isfinite(gaps), np.clip(gaps, lowest, highest), np.nan) / (highest - lowest)
        return np.concatenate(np.cumprod([scaled] * degree, axis=0), axis=1)

    design = expanded(training.gaps)
    centre, level = design.mean(axis=0), training.values.mean(axis=0)
    slopes = np.linalg.lstsq(design - centre, training.values - level)[0]

    def summary(datasets: Any) -> np.ndarray:
        return level + (expanded(simulator.summarise(datasets) - simulator.target) - centre) @ slopes

    return simulator.summarised_by(summary, True, prior)
