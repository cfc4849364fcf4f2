"""The fitted weight: a mixture of fixed densities whose proportions are refitted as the parameters move.

The proportions maximise the sum of leverage * log(integral of likelihood * weight), plus a small penalty that keeps
each positive. That is strictly concave, so they are unique. Nothing is assumed of the true effects: the weight only
chooses where the bias that projection leaves will cancel.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..data.predictors import Linear
from ..data.sample import Sample
from ..kernels.layout import GROUP, LEVERAGE, MIXTURE, MODE, OWN_WEIGHT, TOTAL_WEIGHT, Weight
from ..kernels.weights import COMPONENTS, mixture_sums
from ..matrices import is_positive_definite
from ..remote import add, mapped, pooled
from ..rows import evaluate
from ..simd.tables import allocate
from ..threads import run_all
from .passes import Evaluation, Objective
from .problem import Problem

# A change in the weight below which its effect on the score is taken as linear, and a relative step in the proportions
# that is taken as the last. Each is looser in a draft.
_TRUSTED, _TRUSTED_IN_DRAFT = 0.1, 1.5
_LAST_STEP, _LAST_STEP_IN_DRAFT = 1e-4, 0.05
_BINS = np.sinh(np.linspace(-7.0, 7.0, 2801))
_IS_LOWER = np.tri(COMPONENTS, dtype=bool)


def even_weight(problem: Problem, profile: Evaluation | None) -> Weight:
    """Equal proportions over the range where a row is informative or, failing one, where the effects are."""
    centre, unit = problem.model.informative_range or (0.0, 1.0)
    if problem.model.informative_range is None and profile is not None:
        modes = (problem.varying or problem).design.by_stratum(profile.results, slice(MODE, MODE + 1))
        centre, unit = float(modes.mean()), float(modes.std() / 1.2) or 1.0
        if problem.model.may_be_infinite:  # a search for such an effect stops anywhere, so quartiles are taken
            shares = np.cumsum(_histogram(modes)) / modes.size
            low, centre, high = np.interp([0.25, 0.5, 0.75], shares, _BINS[1:]).tolist()
            unit = max(1.25 * min(high - centre, centre - low), 0.01)
    return Weight(MIXTURE, centre, unit, np.full((problem.groups, COMPONENTS), 1 / COMPONENTS))


@mapped(add)
def _histogram(modes: np.ndarray) -> np.ndarray:
    return np.histogram(np.clip(modes, _BINS[0], _BINS[-1]), _BINS)[0]


def _on_its_scale(weight: Weight, problem: Problem, psi: np.ndarray) -> Weight:
    """Where a further predictor rescales the main one, the informative range is stretched by its mean."""
    model, sample = problem.model, problem.sample
    scales = [linear for name, linear in sample.further.items() if model.further[name] == "scale"]
    if not scales or model.informative_range is None:
        return weight
    ones = dict.fromkeys(sample.columns, np.ones(1))
    slopes = evaluate(model, "log_density", ones, [1.0, *[0.0] * (model.channels - 1)])
    powers = [slopes[f"d{s.channel}"][0] * np.divide(*_index_total(sample, psi, s)) for s in scales]
    centre, unit = np.multiply(model.informative_range, np.exp(np.clip(-sum(powers) / slopes["d0"][0], -300, 300)))
    return weight._replace(centre=float(centre), unit=float(unit))


@mapped(add)
def _index_total(sample: Sample, psi: np.ndarray, linear: Linear) -> tuple[float, int]:
    return sample.linear_index(psi, linear, sample.y.size).sum(), sample.y.size


@dataclass(frozen=True)
class Refit:
    """The best proportions at one pass's parameters, with one entry for each group and component."""

    psi: np.ndarray
    proportions: np.ndarray
    change: float  # from those that the pass used: the root mean square relative change in the strata's integrals
    covariance: np.ndarray  # the inverse of their information
    pull: np.ndarray  # the derivative of the score in the proportions
    drift: np.ndarray  # the derivative of the proportions in the parameters
    held_information: np.ndarray  # minus the derivative of the score in the parameters, with the weight held

    def predicted(self, psi: np.ndarray) -> np.ndarray:
        moved = self.proportions * np.exp(np.clip(self.drift @ (psi - self.psi) / self.proportions, -1.0, 1.0))
        by_group = moved.reshape(-1, COMPONENTS)
        return by_group / by_group.sum(axis=1, keepdims=True)

    @mapped()
    def influences(self, problem: Problem, at: Evaluation, entries: slice = slice(None)) -> np.ndarray:
        """How each stratum moves some entries of the score by moving the proportions, centred over the strata."""
        effects = (self.pull[entries] @ self.covariance).reshape(-1, problem.groups, COMPONENTS).transpose(1, 0, 2)
        groups = list(enumerate(zip(self.proportions.reshape(-1, COMPONENTS), effects, strict=True)))

        def run(number: int) -> np.ndarray:
            shares, traits = at.shares[number], problem.traits[number]
            weights = problem.design.parts[number].shard.weights
            own = weights[:, OWN_WEIGHT] / np.maximum(weights[:, TOTAL_WEIGHT], 1e-300)  # one of identical strata
            moves = np.zeros((len(shares), effects.shape[1], shares.shape[2]))
            for group, (values, effect) in groups:
                leverage = own * traits[:, LEVERAGE] * (traits[:, GROUP] == group)
                moves += leverage[:, None] * (effect @ (shares / (values @ shares)[:, None] - 1.0))
            return problem.design.parts[number].by_stratum(moves)

        moves = problem.design.added(np.zeros((problem.design.strata, effects.shape[1])), run)
        moves -= np.divide(*pooled((np.einsum("ij->j", moves), len(moves))))  # the penalty offsets their sum
        return moves


@dataclass(frozen=True)
class UnderFittedWeight(Objective):
    """An equation whose weight is at its best for each value of the parameters. ``weight`` is only the first guess."""

    def __call__(self, psi: np.ndarray, near: Evaluation | None = None, draft: bool = False) -> Evaluation:
        weight = self.weight
        if near is not None and near.refit is not None:
            weight = weight._replace(values=near.refit.predicted(psi))
        weight = _on_its_scale(weight, self.problem, psi)
        for _ in range(10):
            at = Objective.__call__(replace(self, weight=weight), psi, near, draft)
            if not at.is_valid:
                return at
            refit, used = _refit(self.problem, at, _LAST_STEP_IN_DRAFT if draft else _LAST_STEP), weight.values.ravel()
            weight, near = weight._replace(values=refit.proportions.reshape(-1, COMPONENTS)), at
            if refit.change < (_TRUSTED_IN_DRAFT if draft else _TRUSTED):
                break
        information = at.information - refit.pull @ refit.drift
        if not is_positive_definite(information - 0.1 * at.information):  # the weight is absorbing the parameters
            information = at.information
        score = at.score + refit.pull @ (refit.proportions - used)
        return replace(at, score=score, information=information, weight=weight, refit=refit, unsettled=refit.change)

    def settled(self, psi: np.ndarray, within: float, draft: bool = False) -> Evaluation:
        """An evaluation whose pass used a weight ``within`` that much of the best."""
        at = self.checked(psi, None, draft)
        for _ in range(5):
            at = at if at.unsettled <= within else self.checked(psi, at, draft)
        return at


def _refit(problem: Problem, at: Evaluation, last_step: float) -> Refit:
    k, size = at.psi.size, problem.groups * COMPONENTS
    proportions, covariance, change = np.empty(size), np.zeros((size, size)), 0.0
    for group, used in enumerate(at.weight.values):
        part = np.s_[group * COMPONENTS : (group + 1) * COMPONENTS]
        proportions[part], gram, information = _maximise(problem, at, group, used, last_step)
        covariance[part, part] = np.linalg.inv(information) * np.outer(proportions[part], proportions[part])
        change += (proportions[part] - used) @ gram @ (proportions[part] - used)
    pull, tilt = at.crossed.reshape(problem.groups, 2, k, COMPONENTS).transpose(1, 2, 0, 3).reshape(2, k, size)
    return Refit(
        at.psi,
        proportions,
        float(np.sqrt(max(change, 0.0) / problem.design.strata)),
        covariance,
        pull,
        covariance @ tilt.T,
        at.information,
    )


def _maximise(
    problem: Problem, at: Evaluation, group: int, proportions: np.ndarray, last_step: float
) -> tuple[np.ndarray, ...]:
    """One group's proportions, the cross-product of its shares, and the information in their logs.

    The shares hold each component's integral, so this needs no pass over the rows.
    """
    design, traits = problem.design, problem.traits
    penalty = (1.0 + 3e-4 * design.strata) / COMPONENTS

    def sums(values: np.ndarray) -> np.ndarray:
        return _mixture_sums(at.shares, traits, group, values, design.threads)

    current = sums(proportions)
    total = current[-1, :-1] @ proportions + COMPONENTS * penalty  # the multiplier that makes them sum to one
    for _ in range(100):
        gram = np.where(_IS_LOWER, current[:-1, :-1], current[:-1, :-1].T)
        gradient = proportions * (current[-1, :-1] - total) + penalty
        information = gram * np.outer(proportions, proportions) + penalty * np.eye(COMPONENTS)
        step = np.linalg.solve(information + np.diag(np.maximum(-gradient, 0.0)), gradient)
        length = min(1.0, 0.9 / max(-step.min(), 1e-9))
        if np.abs(step).max() < last_step:
            return (moved := proportions * (1.0 + step)) / moved.sum(), gram, information
        for _ in range(30):
            trial = sums(moved := (moved := proportions * (1.0 + length * step)) / moved.sum())
            gain = trial[-1, -1] - current[-1, -1] + penalty * np.log(moved / proportions).sum()
            if gain >= 0 or step @ gradient < 0.1 * penalty:
                break
            length /= 2
        proportions, current = moved, trial
    return proportions, gram, information


@mapped(add)
def _mixture_sums(
    shares: list[np.ndarray], traits: list[np.ndarray], group: int, proportions: np.ndarray, threads: int
) -> np.ndarray:
    def run(number: int) -> np.ndarray:
        table = allocate(COMPONENTS + 1, COMPONENTS + 1)
        mixture_sums(shares[number], traits[number], group, proportions, table)
        return table.sum(axis=2)

    return add(run_all(run, range(len(traits)), threads))
