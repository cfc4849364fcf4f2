"""The strata's effects in the user's own coding, and the channels that they give each row.

Kernels see covariates with what the effects absorb removed, and slopes on orthonormal columns. This undoes both.
"""

import numpy as np

from ..data.sample import Sample
from ..kernels.layout import MODE
from ..rows import Values
from .frames import effect_channels
from .passes import Objective
from .problem import Problem


def linear_index(sample: Sample, psi: np.ndarray) -> np.ndarray:
    """The main predictor's x'beta + offset in each row."""
    return sample.linear_index(psi, sample.predictors[0], sample.y.size)


def maximising_effects(problem: Problem, psi: np.ndarray) -> np.ndarray:
    """One row for each stratum of the sample, on the working scale; NaN for a stratum that was set aside."""
    problem = problem.varying or problem
    sample, design = problem.sample, problem.design
    effects = np.full((len(sample.strata.labels), 0 if sample.is_ordinary else len(effect_channels(problem))), np.nan)
    if sample.is_ordinary:
        return effects
    objective = Objective(problem, "profile")
    at = objective.one_pass(psi)
    at = at if at.is_valid else objective.fail(at)
    effects[design.numbers] = design.by_stratum(at.effects or [results[:, [MODE]] for results in at.results])
    if sample.slopes:
        effects[design.numbers, : 1 + len(sample.slopes)] = _in_own_coding(problem, psi, effects)
    elif sample.has_effect:
        effects[design.numbers, 0] -= absorbed(problem, psi)
    for linear in (linear for linear in sample.further.values() if linear.has_effect):
        column = effect_channels(problem).index(linear.channel)
        effects[:, column] -= sample.means(sample.linear_index(psi, linear, sample.y.size))
    return effects


def absorbed(problem: Problem, psi: np.ndarray) -> np.ndarray:
    """What centring added to the effect of each stratum in the design."""
    sample, lag = problem.sample, problem.sample.lag
    centred = np.where(np.arange(psi.size) == (lag.position if lag else None), 0.0, psi)  # a lag is left as it is
    return sample.has_effect * sample.means(linear_index(sample, centred))[problem.design.numbers]


def orthonormal(sample: Sample) -> list[np.ndarray]:
    """The slopes' columns as kernels have them: zero in a stratum where one adds nothing to those before it."""
    codes, found = sample.strata.codes, list[np.ndarray]()
    for column in map(sample.centred, sample.slopes.values()):
        left = column - sum(sample.means(column * earlier)[codes] * earlier for earlier in found)
        square = sample.means(left**2)
        found.append(left / np.sqrt(np.where(square > 1e-20 * sample.means(column**2), square, np.inf))[codes])
    return found


def _in_own_coding(problem: Problem, psi: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """The predictor's effect and slopes. Slopes that a stratum does not determine are the smallest that fit it."""
    sample, numbers, index = problem.sample, problem.design.numbers, linear_index(problem.sample, psi)
    target = sum(z * effects[sample.strata.codes, n] for n, z in enumerate(orthonormal(sample), 1)) - index
    columns = list(map(sample.centred, sample.slopes.values()))
    units = np.array([column.std() for column in columns])
    gram = np.array([[sample.means(a * b)[numbers] for a in columns] for b in columns]).T / np.outer(units, units)
    cross = np.array([sample.means(column * target)[numbers] for column in columns]).T / units
    slopes = (np.linalg.pinv(gram, 1e-13, hermitian=True) @ cross[..., None])[..., 0] / units
    centres = np.array([sample.means(column)[numbers] for column in sample.slopes.values()]).T
    return np.column_stack([effects[numbers, 0] - sample.means(index)[numbers] - (slopes * centres).sum(1), slopes])


def loadings(sample: Sample, effects: int) -> list[Values]:
    """What each effect is multiplied by in a row."""
    every: list[Values] = [1.0, *sample.slopes.values(), 1.0, 1.0]
    return every[:effects]


def channels_at(problem: Problem, psi: np.ndarray, effects: np.ndarray) -> list[Values]:
    """The predictors and any effects outside them in each row, and the parameters."""
    return row_channels(problem.sample, psi, list(effects.T), len(problem.model.effects))


def row_channels(sample: Sample, psi: np.ndarray, effects: list[np.ndarray], declared: int) -> list[Values]:
    """The last axis of each effect runs over the strata. The last ``declared`` effects are outside the predictor."""
    by_row, inside = [effect[..., sample.strata.codes] for effect in effects], len(effects) - declared
    index, *others = sample.channels(psi, declared, sample.y.size)
    eta = sum((z * e for z, e in zip(loadings(sample, inside), by_row, strict=False)), index)
    return [eta, *map(np.add, others, by_row[inside:]), *others[declared:]]
