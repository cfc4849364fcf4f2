"""Rejection sampling and sequential Monte Carlo."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from ..arguments import whole_number
from ..errors import ConvergenceError, OptionError
from .engine import Draws, Engine, as_tolerance, running, warn_if_beyond
from .posterior import Posterior, effective_size
from .priors import Prior
from .simulator import Simulator

_MOST_CENTRES = 1_000  # of a proposal, so that the weights take time in proportion to the particles
_MOST_GENERATIONS = 200


def rejection(
    simulator: Simulator,
    simulations: int = 100_000,
    *,
    tolerance: Any = None,
    keep: int | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    client: Any = None,
) -> Posterior:
    """Draw from the prior, and accept the draws whose summaries come near the observed ones.

    Parameters
    ----------
    tolerance
        The greatest Euclidean distance, in the summaries' own units. One for each summary gives the half-axes of an
        ellipsoid, and 0 asks for equality.
    keep
        In place of a tolerance: accept this many nearest draws, and any that tie with them, with each summary scaled
        by its median absolute deviation. By default 1% are kept.
    seed, threads, client
        All cores simulate by default, or the workers of a Dask client. The result depends on the seed alone.

    Raises
    ------
    ConvergenceError
        If no draw is accepted.
    """
    simulations = whole_number("simulations", simulations, 1)
    with running([simulator], simulations, seed, threads, client) as engine:
        _require_parameters(simulator.prior)
        (draws,), tolerance = engine.accepted([simulator], simulations, tolerance, keep)
    warn_if_beyond(draws)
    count = len(draws.values)
    history = _history([(simulations, count, float(count), tolerance)])
    return Posterior("rejection", simulator.prior, draws, np.full(count, 1 / count), history)


def smc(
    simulator: Simulator,
    simulations: int = 200_000,
    *,
    particles: int = 1_000,
    tolerance: Any = None,
    seed: int | None = 0,
    threads: int | None = None,
    client: Any = None,
) -> Posterior:
    """Sequential Monte Carlo: each generation is proposed near the last, under a tolerance that half of the last met.

    It stops at ``tolerance``, or without one at the last generation that ``simulations`` can pay for. The summaries are
    scaled afresh in each generation. Other arguments are those of ``rejection``.

    Raises
    ------
    ConvergenceError
        If the simulations run out before ``tolerance`` is reached.
    """
    particles = whole_number("particles", particles, 20)
    simulations = whole_number("simulations", simulations, 2 * particles)
    with running([simulator], simulations, seed, threads, client) as engine:
        _require_parameters(prior := simulator.prior)
        prior.require_continuous("Sequential Monte Carlo")
        goal = np.zeros(simulator.target.size) if tolerance is None else as_tolerance(tolerance, simulator)
        draws = seen = engine.run(simulator, 2 * particles, None)
        if len(draws.values) < 20:
            raise ConvergenceError(f"Only {len(draws.values)} of {2 * particles:,} simulations had finite summaries.")
        weights, current = np.full(len(draws.values), 1 / len(draws.values)), np.full(goal.size, math.inf)
        generations = [(2 * particles, len(weights), float(len(weights)), current)]
        while (current > goal).any() and len(generations) < _MOST_GENERATIONS:
            units = np.where(current > goal, seen.spread(), math.inf)  # a summary at its goal holds no other back
            following = np.maximum(np.where(current > goal, units, 0.0) * _radius(draws.distances(units)), goal)
            spent = engine.simulations
            proposal = _Mixture.near(draws.values, weights, prior, np.random.default_rng([engine.seed, spent, 1]))
            if tolerance is None and simulations - spent < generations[-1][0]:
                break
            found, seen = _generation(engine, simulator, proposal, following, particles, simulations)
            if len(found.values) < particles:
                break
            draws, current, weights = found, following, proposal.weights(found.values)
            generations.append((engine.simulations - spent, len(weights), effective_size(weights), current))
    if len(generations) == 1 or (tolerance is not None and (current > goal).any()):
        raise ConvergenceError(
            f"After {engine.simulations:,} simulations the tolerance had come down only to "
            f"{', '.join(f'{value:.3g}' for value in current)}. Allow more simulations, or a larger tolerance."
        )
    warn_if_beyond(draws)
    return Posterior("sequential Monte Carlo", prior, draws, weights, _history(generations))


def _require_parameters(prior: Prior) -> None:
    if not prior.names:
        raise OptionError("The prior holds every parameter fixed, so there is no posterior.")


def _history(generations: list[tuple[int, int, float, np.ndarray]]) -> pd.DataFrame:
    return pd.DataFrame(generations, columns=["simulations", "accepted", "effective_size", "tolerance"])


def _radius(distances: np.ndarray) -> float:
    """The median; or, if over half tie at the greatest distance, the next below."""
    distances = np.sort(distances)
    nearer = distances[distances < distances[-1] * (1.0 - 1e-9)]
    return float(min(distances[distances.size // 2], nearer[-1]) if nearer.size else distances[-1] / 2)


def _generation(
    engine: Engine, simulator: Simulator, proposal: "_Mixture", tolerance: np.ndarray, wanted: int, budget: int
) -> tuple[Draws, Draws]:
    """Accepted draws, until there are enough or the budget is spent, and some draws that were not sifted."""
    start = engine.simulations
    seen = engine.run(simulator, max(min(wanted, budget - start), 1), None, proposal.sample)
    parts = [seen.within(tolerance)]
    while (found := sum(len(part.values) for part in parts)) < wanted and engine.simulations < budget:
        spent = engine.simulations - start
        more = min(
            math.ceil(1.05 * (wanted - found) * spent / (found + 1)) + 10, 4 * spent, budget - engine.simulations
        )
        parts.append(engine.run(simulator, more, tolerance, proposal.sample))
    return Draws.joined(parts), seen


@dataclass(frozen=True)
class _Mixture:
    """Normal distributions about some particles, with twice the particles' covariance, cut to the prior's support."""

    prior: Prior
    centres: np.ndarray
    root: np.ndarray  # of the covariance

    @classmethod
    def near(cls, values: np.ndarray, weights: np.ndarray, prior: Prior, rng: np.random.Generator) -> "_Mixture":
        try:
            root = np.linalg.cholesky(2.0 * np.atleast_2d(np.cov(values.T, aweights=weights, ddof=0)))
        except np.linalg.LinAlgError as error:
            raise ConvergenceError("The particles have collapsed. Use more of them, or a larger tolerance.") from error
        return cls(prior, rng.choice(values, min(len(values), _MOST_CENTRES), p=weights), root)

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        found = np.empty((0, len(self.root)))
        while len(found) < count:
            values = rng.choice(self.centres, count) + rng.standard_normal((count, len(self.root))) @ self.root.T
            found = np.concatenate([found, values[np.isfinite(self.prior.log_density(values))]])
        return found[:count]

    def weights(self, values: np.ndarray) -> np.ndarray:
        """The prior's density over this one's, summing to one."""
        origin = self.centres.mean(axis=0)
        centres, points = (np.linalg.solve(self.root, (array - origin).T).T for array in (self.centres, values))
        parts = np.array_split(points, len(points) // 256 + 1)
        proposed = np.concatenate(
            [logsumexp(part @ centres.T - (centres**2).sum(axis=1) / 2, axis=1) for part in parts]
        )
        logs = self.prior.log_density(values) - proposed + (points**2).sum(axis=1) / 2
        return np.exp(logs - logsumexp(logs))
