"""One pass over the data: run a kernel on every shard and add up a few small arrays."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, NoReturn

import numpy as np

from ..compiled import CompiledModel, Kernel
from ..data.sample import Sample
from ..data.shards import Design
from ..errors import ConvergenceError
from ..kernels import layout
from ..parameters import Parameters
from ..simd.tables import allocate
from ..threads import run_all


class Accuracy(NamedTuple):
    """The settings of the quadrature over an effect, as in ``layout.Point``."""

    spacing: float
    drop: float
    tolerance: float


# A stratum's error is at worst about the square of the tolerance. Over many strata the errors average out.
_FEW_STRATA = Accuracy(spacing=0.45, drop=23.0, tolerance=3e-4)
_MANY_STRATA = Accuracy(spacing=0.55, drop=19.0, tolerance=3e-3)
_DRAFT = Accuracy(spacing=1.0, drop=12.0, tolerance=0.1)  # for steps taken far from the solution

_FAILURES = {
    layout.NO_MODE: "the likelihood has no maximum in the effect of {}",
    layout.DIVERGENT: "the integral over the effect diverges in {}",
    layout.UNRESOLVED: "the integral over the effect is too irregular to compute in {}",
}


@dataclass(frozen=True)
class Problem:
    """A model and the data it is to be fitted to."""

    model: CompiledModel
    sample: Sample
    design: Design
    parameters: Parameters

    @property
    def pilot(self) -> "Problem | None":
        """The same problem on a tenth of the shards, if the data are large enough for that to give a good start."""
        if self.design.strata < 10_000 or len(self.design.parts) < 20:
            return None
        return replace(self, design=replace(self.design, parts=self.design.parts[5::10]))


@dataclass(frozen=True)
class Evaluation:
    psi: np.ndarray
    loglik: float
    score: np.ndarray
    information: np.ndarray  # minus the derivative of the score
    results: list[np.ndarray] = field(repr=False)  # ``Space.results`` of each shard
    is_valid: bool


@dataclass(frozen=True)
class Objective:
    """A log-likelihood, or an estimating equation, as a function of the common parameters."""

    problem: Problem
    kernel: Kernel
    is_likelihood: bool = True  # whether the score is the gradient of ``loglik``
    plug_in: np.ndarray | None = None

    def __call__(self, psi: np.ndarray, near: Evaluation | None = None, draft: bool = False) -> Evaluation:
        """Evaluate at ``psi``, starting each search for an effect from its value in ``near``."""
        design, k = self.problem.design, psi.size
        accuracy = _DRAFT if draft else _FEW_STRATA if design.strata < 2_000 else _MANY_STRATA
        plug_in = psi if self.plug_in is None else self.plug_in
        spans = np.array([0, *range(design.covariates, k + 1)])
        moved = not np.array_equal(psi, plug_in)
        point = layout.Point(psi, plug_in, moved, spans, design.covariates, design.first_covariate, *accuracy)

        def run(number: int) -> tuple[np.ndarray, np.ndarray, bool]:
            part = design.parts[number]
            results = allocate(len(part.strata), layout.SCORE + k)
            space = layout.Space(
                guesses=results if near is None else near.results[number],
                work=allocate(part.longest, self.kernel.slots),
                vectors=allocate(self.kernel.vectors, k),
                moments=allocate(k, k),
                totals=allocate(k + 1, k + 1),
                results=results,
            )
            self.kernel.run(part.shard, point, space)
            with np.errstate(all="ignore"):
                return space.totals.sum(axis=2), results, bool(results[:, layout.STATUS].any())

        sums, results, failures = zip(*run_all(run, range(len(design.parts)), design.threads), strict=True)
        with np.errstate(all="ignore"):
            total = np.sum(sums, axis=0)
        is_valid = bool(np.isfinite(total).all()) and not any(failures)
        return Evaluation(psi, float(total[k, k]), total[k, :k], total[:k, :k], list(results), is_valid)

    def checked(self, psi: np.ndarray, near: Evaluation | None = None) -> Evaluation:
        evaluation = self(psi, near)
        return evaluation if evaluation.is_valid else self.fail(evaluation)

    def fail(self, evaluation: Evaluation) -> NoReturn:
        """Say in which strata an evaluation went wrong."""
        problem = self.problem
        results, numbers = problem.design.by_stratum(evaluation.results), problem.design.numbers
        causes = {text: results[:, layout.STATUS] == status for status, text in _FAILURES.items()}
        causes["the log-likelihood overflows in {}"] = ~np.isfinite(results).all(axis=1)
        text, flags = next(((t, f) for t, f in causes.items() if f.any()), ("its derivatives overflow", numbers < 0))
        values = zip(problem.parameters.names, problem.parameters.declared(evaluation.psi), strict=True)
        point = ", ".join(f"{name} = {value:.4g}" for name, value in values)
        cause = text.format(problem.sample.strata.describe(np.sort(numbers[flags])))
        raise ConvergenceError(f"The {problem.model.name} likelihood cannot be evaluated at {point}: {cause}.")
