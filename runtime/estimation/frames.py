"""What a pass tells the kernels for several effects."""

import numpy as np

from ..kernels.cells import SMALL_ROWS
from ..kernels.several import Frame, slots
from ..simd.tables import allocate
from .problem import SEVERAL, Problem


def effect_channels(problem: Problem) -> list[int]:
    """Each effect's channel: the predictor's own, its slopes, and then the declared ones."""
    in_predictor = (problem.model.predictor == "effect") + len(problem.sample.slopes)
    return [0] * in_predictor + list(range(1, len(problem.model.effects) + 1))


def frames_for(problem: Problem, name: str, guesses: list[np.ndarray] | None) -> list[Frame]:
    """One for each shard."""
    model, design, owners = problem.model, problem.design, effect_channels(problem)
    layout = slots(owners[0], owners[-1], model.channels)
    free = np.array([owner for owner in owners if not (owner and name == "pooled")], np.int64)
    columns = np.full(free.size, -1)
    columns[1 : 1 + len(problem.sample.slopes)] = design.first_slope + np.arange(len(problem.sample.slopes))
    guesses, method = guesses or problem.memo.get("effects"), SEVERAL[name.removesuffix("_tied")][1]
    effects = [g.copy() for g in guesses] if guesses else [allocate(len(p.strata), len(owners)) for p in design.parts]
    return [Frame(method, table, allocate(SMALL_ROWS, 9), free, columns, *layout) for table in effects]
