"""Simulate in seeded batches, and keep what lands near the observed summaries.

Each batch has its own stream of random numbers, and decisions are taken only between rounds of batches. So the number
of threads or workers changes nothing.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arguments import whole_number
from ..errors import ConvergenceError, OptionError, StratalikWarning
from ..estimation.options import Options
from ..progress import progress
from ..remote import spread_over
from ..threads import run_all
from .simulator import Simulator

Proposal = Callable[[np.random.Generator, int], np.ndarray]

_PILOT = 5_000  # simulations that set the scale of the summaries
_ROUND = 128  # batches


class Draws(NamedTuple):
    values: np.ndarray  # (draws, parameters)
    gaps: np.ndarray  # (draws, summaries): simulated less observed

    @classmethod
    def joined(cls, parts: Sequence["Draws"]) -> "Draws":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def distances(self, units: np.ndarray) -> np.ndarray:
        """Euclidean, in the given units. A unit of 0 asks for equality."""
        with np.errstate(all="ignore"):
            ratios = np.where(self.gaps == 0, 0.0, self.gaps / units)
            return np.nan_to_num(np.sqrt(np.einsum("ij,ij->i", ratios, ratios)), nan=np.inf, posinf=np.inf)

    def within(self, tolerance: np.ndarray | None) -> "Draws":
        kept = np.isfinite(self.gaps).all(axis=1) if tolerance is None else self.distances(tolerance) <= 1.0 + 1e-12
        return Draws(self.values[kept], self.gaps[kept])

    def spread(self) -> np.ndarray:
        """Each summary's median absolute deviation, or where that is 0 its mean one."""
        deviations = np.abs(self.gaps - np.median(self.gaps, axis=0))
        median, mean = np.median(deviations, axis=0), deviations.mean(axis=0)
        return np.where(median > 0, median, np.where(mean > 0, mean, 1.0))


@dataclass
class Engine:
    seed: int
    threads: int
    advance: Callable[[int], None]
    client: Any = None
    batches: int = 0
    simulations: int = 0

    def run(
        self, simulator: Simulator, count: int, tolerance: np.ndarray | None, propose: Proposal | None = None
    ) -> Draws:
        """Simulate from the prior or a proposal. Without a tolerance, every draw with finite summaries is kept."""
        sizes = [min(simulator.batch, count - first) for first in range(0, count, simulator.batch)]
        rounding = 1e-12 * np.abs(simulator.target)  # equal sums may differ by this, if taken in another order

        seed, advance = self.seed, self.advance  # the engine holds the client, which cannot go to the workers

        def simulate(batch: tuple[int, int]) -> Draws:
            rng = np.random.default_rng([seed, batch[0]])
            values = (propose or simulator.prior.sample)(rng, batch[1])
            gaps = simulator.run(rng, values) - simulator.target
            gaps[np.abs(gaps) <= rounding] = 0.0
            advance(batch[1])
            return Draws(values, gaps).within(tolerance)

        batches = list(enumerate(sizes, self.batches))
        if self.client is None:
            parts = run_all(simulate, batches, self.threads)
        else:
            parts = list(spread_over(self.client, simulate, batches))
            advance(count)
        self.batches, self.simulations = self.batches + len(sizes), self.simulations + count
        return Draws.joined(parts)

    def nearest(self, simulators: Sequence[Simulator], count: int, keep: int) -> tuple[list[Draws], np.ndarray]:
        """The nearest of ``count`` draws from each prior, with any that tie, and the tolerance that this amounts to."""
        done = min(count, max(_PILOT, keep))
        kept = [self.run(simulator, done, None) for simulator in simulators]
        if not (pilot := Draws.joined(kept)).gaps.size:
            raise ConvergenceError(f"No draw was accepted: none of {done:,} simulations had finite summaries.")
        units = pilot.spread()
        while True:
            distances = Draws.joined(kept).distances(units)
            tolerance = units * (np.partition(distances, keep - 1)[keep - 1] if distances.size >= keep else math.inf)
            kept = [draws.within(tolerance) for draws in kept]
            if not (more := min(count - done, done, _ROUND * max(simulator.batch for simulator in simulators))):
                break
            kept = [
                Draws.joined([draws, self.run(s, more, tolerance)]) for s, draws in zip(simulators, kept, strict=True)
            ]
            done += more
        return kept, tolerance

    def accepted(
        self, simulators: Sequence[Simulator], count: int, tolerance: Any, keep: int | None
    ) -> tuple[list[Draws], np.ndarray]:
        """Rejection sampling, by a tolerance or by the number to keep."""
        if tolerance is None:
            return self.nearest(
                simulators, count, whole_number("keep", max(count // 100, 1) if keep is None else keep, 1, count)
            )
        if keep is not None:
            raise OptionError("Give tolerance or keep, not both.")
        tolerance = as_tolerance(tolerance, simulators[0])
        kept = [self.run(simulator, count, tolerance) for simulator in simulators]
        if not any(len(draws.values) for draws in kept):
            raise ConvergenceError(
                f"No draw was accepted in {self.simulations:,} simulations. Raise the tolerance or the number of "
                "simulations, or give keep= in place of a tolerance to take the nearest draws."
            )
        return kept, tolerance


@contextmanager
def running(
    simulators: Sequence[Any], simulations: int, seed: int | None, threads: int | None, client: Any
) -> Iterator[Engine]:
    if not all(isinstance(simulator, Simulator) for simulator in simulators):
        raise OptionError("A model must be given as abc.Simulator(...) or abc.from_model(...).")
    if threads is not None and client is not None:
        raise OptionError("Give threads or client, not both.")
    seed = int(np.random.default_rng().integers(2**63)) if seed is None else whole_number("seed", seed, 0)
    with progress("Simulating", simulations * len(simulators)) as advance:
        yield Engine(seed, Options(threads=threads).thread_count, advance, client)


def as_tolerance(given: Any, simulator: Simulator) -> np.ndarray:
    values, count = np.asarray(given), simulator.target.size
    if values.dtype.kind not in "iuf" or values.shape not in ((), (count,)) or not (values >= 0).all():
        raise OptionError(
            f"tolerance must be a number from 0 up, or one for each of the {count} summaries, not {given!r}."
        )
    return np.full(count, values, float)


def warn_if_beyond(draws: Draws) -> None:
    """Nearest draws exist even when the model cannot produce data like those observed."""
    beyond = np.flatnonzero((draws.gaps > 0).all(axis=0) | (draws.gaps < 0).all(axis=0))
    if beyond.size and len(draws.gaps) >= 20:
        warnings.warn(
            f"Every accepted draw falls on one side of the observed value of summary {beyond[0] + 1}, so the result is "
            "unreliable. The prior may be too narrow, or the model may not suit the data.",
            StratalikWarning,
            stacklevel=3,
        )
