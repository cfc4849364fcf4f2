"""The modified profile likelihood where the expectation over a lagged response's paths has no exact recursion.

The covariance C of the effect's score with its score at the plug-in is a mean over paths drawn once, with a fixed seed,
at the plug-in. Two identities take out most of the noise. A row's score is uncorrelated with later rows' scores at the
plug-in, so those are left out. And at the plug-in C is the mean observed information, which replaces it there.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import ConvergenceError, OptionError
from ..kernels.layout import LOGLIK, SCORE
from ..matrices import inverse
from ..rows import evaluate
from ..simulation.paths import draw_paths, generations, generator, lagged_rows
from .effects import channels_at, maximising_effects
from .estimate import Estimate
from .newton import solve
from .options import Options
from .passes import Evaluation, Objective
from .plug_ins import SOURCES, first_plug_in
from .problem import Problem

_PATHS = (32, 200)  # for each stratum, as many as keep the rows drawn to _ROWS_DRAWN
_ROWS_DRAWN, MOST_ROWS = 1_000_000, 500_000
_SETTLED, _MOST_ROUNDS = 0.25, 12  # in standard errors; the draws' own noise keeps the fixed point from being exact


@dataclass(frozen=True)
class Simulated(Objective):
    @property
    def has_jacobian(self) -> bool:
        return False

    @cached_property
    def _paths(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The responses drawn, the sum of the scores at the plug-in up to each, and what C is adjusted by."""
        assert self.plug_in is not None
        problem, sample, effects = self.problem, self.problem.sample, maximising_effects(self.problem, self.plug_in)
        count, channels = (
            int(np.clip(_ROWS_DRAWN // sample.y.size, *_PATHS)),
            channels_at(problem, self.plug_in, effects),
        )
        y = draw_paths(problem.model, sample, self.plug_in, channels, generator(0), count)
        rows, _ = self._rows(self.plug_in, effects, y)
        sums, previous = rows["d0"].copy(), sample.lag.previous if sample.lag else np.empty(0, int)
        for generation in generations(sample)[1:]:
            sums[:, generation] += sums[:, previous[generation]]
        return y, sums, self._totals(-rows["d0,0"] - rows["d0"] * sums)

    def _rows(self, psi: np.ndarray, effects: np.ndarray, y: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The log-density's derivatives on some paths, and their lags."""
        problem = self.problem
        columns, channels, lags = lagged_rows(problem.sample, psi, channels_at(problem, psi, effects), y)
        rows = evaluate(problem.model, "log_density", columns, channels, y.ravel())
        return {name: values.reshape(y.shape) for name, values in rows.items() if name.startswith("d0")}, lags

    def _totals(self, values: np.ndarray) -> np.ndarray:
        return self.problem.sample.totals(values.mean(axis=0))[self.problem.design.numbers]

    def _slopes(self, rows: dict[str, np.ndarray], lags: np.ndarray, factor: np.ndarray | float) -> np.ndarray:
        """The derivatives of the total of factor * score, in the effect and then in each parameter."""
        sample, curvature = self.problem.sample, factor * rows["d0,0"]
        lag, mean = sample.lag.name if sample.lag else None, curvature.mean(axis=0, keepdims=True)
        terms, model = [mean], self.problem.model
        for a, (name, x) in zip(sample.owners, sample.covariates.items(), strict=True):
            terms.append(curvature * lags if name == lag else (factor * rows[f"d0,{a}"] if a else mean) * x)
        terms += [factor * rows[f"d0,{a}"] for a in range(1 + len(model.further), model.channels)]
        return np.array([self._totals(term) for term in terms])

    def one_pass(self, psi: np.ndarray, near: Evaluation | None = None, draft: bool = False) -> Evaluation:
        at, problem = super().one_pass(psi, near, draft), self.problem
        if not at.is_valid:
            return at
        (y, sums, adjustment), effects = self._paths, maximising_effects(problem, psi)
        with np.errstate(all="ignore"):
            observed, (rows, lags) = (
                self._slopes(*self._rows(psi, effects, problem.sample.y[None]), 1.0),
                self._rows(psi, effects, y),
            )
            covariance, slopes = self._totals(rows["d0"] * sums) + adjustment, self._slopes(rows, lags, sums)
            terms = -np.vstack([np.log(covariance), (slopes[1:] - slopes[0] * observed[1:] / observed[0]) / covariance])
        terms *= 1.0 if problem.sample.weights is None else problem.sample.weights[problem.design.numbers]
        first = 0
        for part, results in zip(problem.design.parts, at.results, strict=True):
            lanes, mine = np.arange(part.strata.size)[part.places], terms[:, first : first + part.numbers.size]
            block, lane = np.divmod(lanes, part.strata.shape[1])
            results[block, LOGLIK, lane] += mine[0]
            results[block, SCORE:, lane] += mine[1:].T
            first += part.numbers.size
        total = terms.sum(axis=1)
        return replace(
            at, loglik=at.loglik + total[0], score=at.score + total[1:], is_valid=bool(np.isfinite(total).all())
        )


def simulated_modified(problem: Problem, options: Options) -> Estimate:
    if problem.sample.y.size > MOST_ROWS:
        raise OptionError(
            f"Simulating over paths is limited to {MOST_ROWS:,} rows, and there are {problem.sample.y.size:,}."
        )
    source, plug_in = first_plug_in(problem, options)
    rounds = {"fixed_point": _MOST_ROUNDS, "two_step": 2}.get(source, 1)
    for number in range(rounds):
        solution = solve(held := Simulated(problem, "adjusted", plug_in), plug_in)
        moves, plug_in = np.abs(solution.psi - plug_in) / np.sqrt(np.diag(inverse(solution.information))), solution.psi
        if number == rounds - 1 if source != "fixed_point" else moves.max() < _SETTLED:
            words = SOURCES.get(source, "the plug-in near its fixed point")
            return Estimate(
                "modified", f"modified profile likelihood by simulation, with {words}", solution, held, True
            )
    raise ConvergenceError("The plug-in of the simulated likelihood did not settle. Pass plug_in='two_step'.")
