"""One pass over the data: run a kernel on every shard and add up a few small arrays."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import numpy as np

from ..compiled import Kernel
from ..data.censoring import NO_LIMITS
from ..errors import ConvergenceError
from ..kernels import layout
from ..kernels.conditioning import conditioning_slots
from ..kernels.layout import Membership, Space, Weight
from ..kernels.weights import COMPONENTS
from ..remote import add, lazily, mapped
from ..simd.tables import allocate
from ..threads import run_all
from .differences import with_information
from .frames import frames_for
from .highest_modes import highest_modes
from .problem import Problem
from .weights import CONSTANT_WEIGHT

if TYPE_CHECKING:
    from .fitted_weight import Refit


class Accuracy(NamedTuple):
    """The settings of the quadrature over an effect, as in ``layout.Point``."""

    spacing: float
    drop: float
    tolerance: float


# A stratum's error is at worst about the square of the tolerance. Over many strata the errors average out.
_FEW_STRATA = Accuracy(spacing=0.45, drop=23.0, tolerance=1e-4)
_MANY_STRATA = Accuracy(spacing=0.55, drop=19.0, tolerance=3e-3)
_UNDER_MIXTURE = Accuracy(spacing=0.55, drop=14.0, tolerance=0.04)  # its own detail already keeps the nodes close
_DRAFT = Accuracy(spacing=0.8, drop=11.0, tolerance=0.3)  # for steps taken far from the solution

_MANY, _MANY_UNDER_MIXTURE = 2_000, 400  # strata

_FAILURES = {
    layout.NO_MODE: "the likelihood has no maximum in the effect of {}",
    layout.DIVERGENT: "the integral over the effect diverges in {}",
    layout.UNRESOLVED: "the integral over the effect is too irregular to compute in {}",
}
_UNUSED = allocate(1, 2)


@dataclass(frozen=True)
class Evaluation:
    psi: np.ndarray
    loglik: float
    score: np.ndarray
    information: np.ndarray  # minus the derivative of the score
    results: list[np.ndarray] = field(repr=False)  # ``Space.results`` of each shard
    is_valid: bool
    weight: Weight
    shares: list[np.ndarray] = field(repr=False)  # for a mixture weight, ``Membership.shares`` of each shard
    crossed: np.ndarray = field(repr=False)  # and the sum of ``Membership.crossed``
    effects: list[np.ndarray] = field(repr=False)  # with several, ``Frame.effects`` of each shard
    refit: "Refit | None" = None  # if the weight moves with the parameters, where to
    unsettled: float = 0.0  # and how far that is
    differenced: "tuple[Objective, np.ndarray] | None" = field(default=None, repr=False)  # where, if it was

    def lightened(self) -> "Evaluation":
        """Without what it holds for each stratum, but for the modes that the next pass starts from."""
        return replace(self, results=lazily(_modes, self.results), shares=[])


def _modes(tables: list[np.ndarray]) -> list[np.ndarray]:
    return [results[:, : layout.MODE + 1].copy() for results in tables]


@dataclass(frozen=True)
class Objective:
    """A log-likelihood, or an estimating equation, as a function of the common parameters."""

    problem: Problem
    name: str  # of the kernel
    plug_in: np.ndarray | None = None
    weight: Weight = CONSTANT_WEIGHT
    linear: tuple[float, np.ndarray | float] = (0.0, 0.0)  # (a, b), to add a + b'psi to the log-likelihood
    follows_lag: bool = True

    @property
    def kernel(self) -> Kernel:
        kernel = self.problem.kernel(self.name)
        assert kernel is not None
        return kernel

    @property
    def is_likelihood(self) -> bool:
        """Whether the score is the gradient of ``loglik``."""
        return self.name != "projected" and not self.name.endswith("_tied")

    @property
    def has_many_strata(self) -> bool:
        return self.problem.design.strata >= (_MANY_UNDER_MIXTURE if self.weight.kind == layout.MIXTURE else _MANY)

    def __call__(self, psi: np.ndarray, near: Evaluation | None = None, draft: bool = False) -> Evaluation:
        """Evaluate at ``psi``, starting each search for an effect from its value in ``near``."""
        if pinned := self.problem.pinned:
            psi = psi.copy()
            psi[list(pinned)] = list(pinned.values())
        at = self.one_pass(psi, near, draft)
        if at.is_valid and not self.has_jacobian:
            at = with_information(self, at, near, draft)
        for j in pinned:  # an endless information keeps the parameter still, and gives it no variance
            at.score[j], at.information[j], at.information[:, j] = 0.0, 0.0, 0.0
            at.information[j, j] = 1e200
        return at

    @property
    def has_jacobian(self) -> bool:
        return self.kernel.has_jacobian

    def one_pass(self, psi: np.ndarray, near: Evaluation | None = None, draft: bool = False) -> Evaluation:
        problem, k = self.problem, psi.size
        traits = problem.traits if self.weight.kind == layout.MIXTURE else None
        modes, starts = (None, None) if near is None else (near.results, near.effects)
        starts = highest_modes(problem, psi) if problem.model.has_noise else starts
        (total, cross, failures), results, shares, effects = _sweep(
            problem, self.name, self._point(psi, draft), traits, modes, starts
        )
        is_valid = bool(np.isfinite(total).all() and np.isfinite(cross).all()) and not failures
        constant, slope = self.linear
        loglik, score = float(total[k, k] + constant + (slope * psi).sum()), total[k, :k] + slope
        return Evaluation(psi, loglik, score, total[:k, :k], results, is_valid, self.weight, shares, cross, effects)

    def _point(self, psi: np.ndarray, draft: bool) -> layout.Point:
        """The channels are the predictors, the declared parameters, the lag's coefficient and any outputs."""
        design, lag = self.problem.design, self.problem.sample.lag.position if self.problem.sample.lag else None
        ends, declared = np.cumsum([0, *design.widths]).tolist(), psi.size - len(self.problem.model.parameters)
        singles = [*range(declared, psi.size), *([] if lag is None else [lag]), *range(ends[-1], declared)]
        spans = np.array([*pairwise(ends), *((j, j + 1) for j in singles)])
        many = _UNDER_MIXTURE if self.weight.kind == layout.MIXTURE else _MANY_STRATA
        plug_in = psi if self.plug_in is None else self.plug_in
        return layout.Point(
            psi,
            plug_in,
            not np.array_equal(psi, plug_in),
            spans,
            len(design.widths),
            design.first_covariate,
            design.first_offset,
            lag or 0,
            float(self.follows_lag),
            self.problem.counts if self.name == "conditional" else 0,
            self.weight,
            *(_DRAFT if draft else many if self.has_many_strata else _FEW_STRATA),
            NO_LIMITS if self.problem.sample.censored is None else self.problem.sample.censored.law,
        )

    def checked(self, psi: np.ndarray, near: Evaluation | None = None, draft: bool = False) -> Evaluation:
        evaluation = self(psi, near, draft)
        return evaluation if evaluation.is_valid else self.fail(evaluation)

    def fail(self, evaluation: Evaluation) -> NoReturn:
        """Say in which strata an evaluation went wrong."""
        problem = self.problem
        results, numbers = problem.design.by_stratum(evaluation.results), problem.design.numbers
        causes = {text: results[:, layout.STATUS] == status for status, text in _FAILURES.items()}
        causes["it is not finite in {}, where the effect may be infinite"] = lazily(_is_lost, results)
        text, flags = next(((t, f) for t, f in causes.items() if f.any()), ("its derivatives overflow", numbers < 0))
        point = problem.parameters.describe(evaluation.psi[problem.parameters.among(evaluation.psi.size)])
        cause = text.format(problem.sample.strata.describe(lazily(np.sort, numbers[flags])))
        raise ConvergenceError(f"The {problem.model.name} likelihood cannot be evaluated at {point}: {cause}.")


@mapped(add, None, None, None)
def _sweep(
    problem: Problem,
    name: str,
    point: layout.Point,
    traits: list[np.ndarray] | None,
    modes: list[np.ndarray] | None,
    effects: list[np.ndarray] | None,
) -> tuple[tuple[np.ndarray, np.ndarray, int], list[np.ndarray], list[np.ndarray], list[np.ndarray]]:
    """The totals, the crossed sums and how many shards failed; and each shard's results, shares and effects."""
    design, kernel, k = problem.design, Objective(problem, name).kernel, point.psi.size
    slots = kernel.slots + (
        conditioning_slots(len(point.spans), point.counts) if point.counts else k * point.predictors
    )
    frames = frames_for(problem, name, effects) if problem.has_several_effects else []

    def run(number: int) -> tuple[tuple[np.ndarray, np.ndarray, int], np.ndarray, np.ndarray]:
        part = design.parts[number]
        results = allocate(len(part.strata), layout.SCORE + k)
        space = Space(
            guesses=results if modes is None else modes[number],
            work=allocate(part.longest, frames[0].width if frames else slots),
            vectors=allocate(kernel.vectors, k),
            moments=allocate(k, k),
            totals=allocate(k + 1, k + 1),
            results=results,
            membership=membership(point.weight, k, traits[number] if traits else None),
        )
        kernel.run(part.shard, point, space, *frames[number : number + 1])
        with np.errstate(all="ignore"):
            sums = space.totals.sum(axis=2), space.membership.crossed.sum(axis=2)
        return (*sums, int(results[:, layout.STATUS].any())), results, space.membership.shares

    sums, results, shares = zip(*run_all(run, range(len(design.parts)), design.threads, design.is_slow), strict=True)
    return add(list(sums)), list(results), list(shares), [frame.effects for frame in frames]


def _is_lost(results: np.ndarray) -> np.ndarray:
    return ~np.isfinite(results).all(axis=1)


def membership(weight: Weight, k: int, traits: np.ndarray | None) -> Membership:
    """Room for a weight's own sums over one shard."""
    if traits is None:
        return Membership(_UNUSED, _UNUSED if weight.kind == layout.CONSTANT else allocate(1, 3), _UNUSED, _UNUSED)
    shapes = (2 + 2 * k, len(traits), 2 * k * len(weight.values))
    return Membership(traits, *(allocate(rows, COMPONENTS) for rows in shapes))
