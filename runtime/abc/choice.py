"""Choose among models by how often each is accepted."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arguments import whole_number
from ..errors import OptionError
from ..results.layout import number
from ..results.summary import Summary, report
from ..wording import listed, suggestion
from .declared import joint_statistics
from .engine import Draws, running, warn_if_beyond
from .simulator import Simulator


@dataclass(frozen=True, repr=False, eq=False)
class Choice:
    """How many of each model's simulations were ``accepted``, and what follows for the choice among them."""

    accepted: pd.Series  # how many of each model's simulations
    prior: pd.Series
    simulations: int  # of each model
    tolerance: np.ndarray
    is_sufficient: bool  # whether the summaries are known to be sufficient for the choice

    @property
    def probabilities(self) -> pd.Series:
        """The posterior probability of each model."""
        return (weighted := self.prior * self.accepted) / weighted.sum()

    def bayes_factor(self, model: str, against: str) -> float:
        """In favour of the first. It is infinite or 0 if one was never accepted, which bounds it no further."""
        for name in (model, against):
            if name not in self.accepted.index:
                raise OptionError(f"There is no model {name!r}. {suggestion(name, self.accepted.index, 'models')}")
        return float((self.accepted / self.accepted[against])[model])

    def summary(self) -> Summary:
        """A table of the probabilities, with their Monte Carlo errors."""
        shares, counts = self.probabilities, self.accepted.to_numpy()
        slopes = (np.eye(shares.size) - shares.to_numpy()[:, None]) * self.prior.to_numpy() / (self.prior @ counts)
        errors = np.sqrt(slopes**2 @ np.maximum(counts * (1 - counts / self.simulations), 1.0))
        columns = {"prior": self.prior, "posterior": shares, "MC error": errors}
        cells = {"accepted": map("{:,}".format, counts)} | {title: map(number, v) for title, v in columns.items()}
        notes = [
            f"{self.simulations:,} simulations of each model. Tolerance: "
            + ", ".join(f"{value:.3g}" for value in self.tolerance[:8])
            + ", ..." * (self.tolerance.size > 8)
            + ".",
            "The summaries are sufficient for the choice, so only the tolerance biases it."
            if self.is_sufficient
            else "These are probabilities given the summary, which can be far from those given the data.",
        ]
        return report("Approximate model choice", map(str, self.accepted.index), cells, notes)

    def __repr__(self) -> str:
        return self.summary().as_text()


def choose(
    simulators: Mapping[str, Simulator],
    simulations: int = 100_000,
    *,
    summary: Callable[[Any], Any] | None = None,
    batched: bool = False,
    prior: Mapping[str, float] | None = None,
    tolerance: Any = None,
    keep: int | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    client: Any = None,
) -> Choice:
    """Posterior probabilities of models for the same data, by rejection with ``simulations`` draws from each.

    Parameters
    ----------
    summary, batched
        One summary for all the models, in place of their own. Statistics that are sufficient within each model are
        not sufficient for the choice. So for declared models the default is all of theirs together with the part of
        each log-density that is free of parameters, which is sufficient. Other simulators have no default.
    prior
        The models' prior probabilities, which are equal by default.

    The other arguments are those of ``rejection``.
    """
    if not (isinstance(simulators, Mapping) and len(simulators) > 1):
        raise OptionError("Give two or more models by name, as in {'poisson': first, 'geometric': second}.")
    names, models, simulations = (
        list(simulators),
        list(simulators.values()),
        whole_number("simulations", simulations, 1),
    )
    chances = dict.fromkeys(names, 1.0) if prior is None else prior
    if not (isinstance(chances, Mapping) and set(chances) == set(names) and all(map(_is_positive, chances.values()))):
        raise OptionError(f"prior must give a positive probability for each of {listed(names)}.")
    with running(models, simulations, seed, threads, client) as engine:
        if any(model.prior.box is not None for model in models):
            raise OptionError("Learnt summaries truncate the prior, which changes a Bayes factor. Give the originals.")
        common, batched = (joint_statistics(models), True) if summary is None else (summary, batched)
        stacked = (lambda datasets: common(np.asarray(datasets))) if batched else common
        models = [model.summarised_by(stacked, batched) for model in models]
        if not all(np.array_equal(model.target, models[0].target) for model in models):
            raise OptionError("The models must all have the same observed data.")
        kept, tolerance = engine.accepted(models, simulations, tolerance, keep)
    warn_if_beyond(Draws.joined([Draws(draws.gaps, draws.gaps) for draws in kept]))
    accepted, weights = pd.Series([len(draws.values) for draws in kept], names), pd.Series(chances, dtype=float)[names]
    return Choice(accepted, weights / weights.sum(), simulations, tolerance, summary is None)


def _is_positive(value: Any) -> bool:
    return isinstance(value, int | float) and 0 < value < math.inf
