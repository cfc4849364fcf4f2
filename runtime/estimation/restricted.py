"""Likelihoods for a normal response with no strata: the full one, the restricted one (REML), and that one corrected.

The correction is for variances that are estimates. The rows are weighted by shrunken variances, and a term is added
that makes the score unbiased whatever the true ones are. It rests on an identity for s = sigma2 * gamma(k) / k: the
mean of s g(s B), with B a beta(k, 1) variable, is sigma2 times the mean of g(s).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np
from scipy import special

from ..compiled import Kernel
from ..errors import ConvergenceError, IdentificationError, OptionError
from ..higher_order.design import Outputs, Rows, gradient_of, hessian_of
from ..kernels.layout import SCORE
from ..matrices import inverse
from ..remote import pieces_of, refuse
from ..rows import Values, evaluate
from ..simd.lanes import LANES
from ..simd.tables import allocate
from ..wording import counted
from .boundary import within_range
from .estimate import Estimate
from .newton import solve
from .options import Options
from .passes import Evaluation, Objective
from .problem import Problem

_NODES, _MASSES = special.roots_laguerre(16)  # for the mean over -k log B, which is exponential
_MOST_SHRINKAGE = 5.0  # the shape that the other rows count for, when their variances look all alike
_FLAT = 1e-4  # a fall in the log-likelihood within which the starts are as good as each other

DESCRIPTIONS = {
    "profile": "maximum likelihood",
    "reml": "restricted maximum likelihood",
    "corrected": "restricted likelihood, corrected for the error in {}",
}


@dataclass(frozen=True)
class Noise:
    """A column of estimated variances. Each is gamma with some ``shape``, and adds ``loading`` times itself."""

    column: str
    values: np.ndarray
    shape: np.ndarray
    loading: np.ndarray
    repeats: np.ndarray

    @cached_property
    def _prior(self) -> tuple[float, np.ndarray]:
        """The shape and the scales of an inverse gamma law for the true variances, by the moments of their logs.

        A row with twice the degrees of freedom is expected to have half the variance.
        """
        logs = np.log(self.values) + 2 * np.log(self.shape) - special.digamma(self.shape)
        spread = np.cov(logs, fweights=self.repeats) - np.average(special.zeta(2, self.shape), weights=self.repeats)
        shape = 0.5 + 1.0 / max(float(spread), 1.0 / (_MOST_SHRINKAGE - 0.5))
        return shape, np.exp(np.average(logs, weights=self.repeats) + special.digamma(shape)) / self.shape

    def shrunken(self, factor: Values = 1.0) -> np.ndarray:
        """The variances that weight the rows, had each estimate been ``factor`` times as large."""
        shape, scales = self._prior
        return (self.shape * self.values * factor + scales) / (self.shape + shape)

    @cached_property
    def nodes(self) -> list[tuple[float, np.ndarray]]:
        return [(mass, self.shrunken(np.exp(-node / self.shape))) for node, mass in zip(_NODES, _MASSES, strict=True)]


@dataclass(frozen=True)
class Weighted:
    """The rows at one value of the parameters."""

    terms: Outputs  # of the log-likelihood, with their derivatives in the channels
    precision: Outputs
    bread: np.ndarray  # the inverse of the coefficients' information
    leverages: np.ndarray  # over the precisions


@dataclass(frozen=True)
class Gaussian(Objective):
    """Its name is that of the method. It runs on the row functions, since the restriction ties all rows together."""

    noise: Noise | None = None

    @property
    def kernel(self) -> Kernel:
        return self.problem.model.kernels["ordinary"]

    @cached_property
    def rows(self) -> Rows:
        rows = Rows.of(self.problem)
        return replace(rows, columns=rows.columns | {self.noise.column: self.noise.shrunken()}) if self.noise else rows

    @property
    def design(self) -> np.ndarray:
        return self.rows.common.values[: self.problem.parameters.leading]

    def precision_with(self, channels: list[Values], variances: np.ndarray) -> Outputs:
        assert self.noise is not None
        return evaluate(self.rows.model, "precision", self.rows.columns | {self.noise.column: variances}, channels)

    def weighted(self, psi: np.ndarray) -> Weighted:
        rows, x, channels = self.rows, self.design, self.rows.channels(psi)
        terms, precision = rows.evaluate("log_density", channels), rows.evaluate("precision", channels)
        if noise := self.noise:
            parts = [(mass * noise.values, self.precision_with(channels, values)) for mass, values in noise.nodes]
            for factor, outputs in (*parts, (-rows.columns[noise.column], precision)):
                for key, values in outputs.items():
                    terms[key] += noise.loading / 2 * factor * values
        information = x * (precision["value"] * rows.repeats) @ x.T
        bread = inverse(information) if np.isfinite(information).all() else information
        leverages = np.einsum("ij,ij->j", bread @ x, x) * (self.name != "profile")
        return Weighted(terms, precision, bread, leverages)

    def _traces(self, at: Weighted) -> np.ndarray:
        """Half of tr(M A M B), for M the bread and A and B the slopes of its inverse in two parameters."""
        x, slopes = self.design, self.rows.common.times(gradient_of(at.precision)) * self.rows.repeats
        moves = np.zeros((len(slopes), len(x), len(x)))
        for j in range(len(x), len(slopes) * (self.name != "profile")):
            moves[j] = at.bread @ (x * slopes[j]) @ x.T
        return np.einsum("iab,jba->ij", moves, moves) / 2

    def _with_restriction(self, at: Weighted) -> Outputs:
        return {key: values - at.leverages / 2 * at.precision[key] for key, values in at.terms.items()}

    @np.errstate(all="ignore")
    def one_pass(self, psi: np.ndarray, near: Evaluation | None = None, draft: bool = False) -> Evaluation:
        rows, x, at = self.rows, self.design, self.weighted(psi)
        loglik, terms = float(np.sum(at.terms["value"] * rows.repeats)), self._with_restriction(at)
        if self.name != "profile":  # the density of orthonormal contrasts
            loglik += (
                np.linalg.slogdet(2 * math.pi * at.bread)[1] / 2 + np.linalg.slogdet(x * rows.repeats @ x.T)[1] / 2
            )
        score, information = rows.common_total(gradient_of(terms)), -rows.common_block(hessian_of(terms))
        information -= self._traces(at)
        is_valid = bool(np.isfinite([loglik, *score, *information.ravel()]).all())
        return Evaluation(psi, loglik, score, information, [], is_valid, self.weight, [], np.zeros(0), [])

    def expected_information(self, at: Weighted, factors: Values = 1.0) -> np.ndarray:
        """With ``factors`` on what the rows tell of the variance."""
        x, weights = self.design, at.precision["value"]
        slopes = self.rows.common.times(gradient_of(at.precision)) / weights
        shares = self.rows.repeats * (factors - 2 * weights * at.leverages)
        information = slopes * shares @ slopes.T / 2 + self._traces(at)
        information[: len(x), : len(x)] = x * (weights * self.rows.repeats) @ x.T
        return information

    def scores(self, at: Weighted) -> np.ndarray:
        """A line for each parameter, with an entry for each row."""
        return self.rows.common.times(gradient_of(self._with_restriction(at)))

    def settled(self, found: Evaluation) -> Evaluation:
        """At the solution itself, with the expected information and with each row's score where a kernel leaves it."""
        found, at = self.checked(found.psi), self.weighted(found.psi)
        scores, information = self.scores(at) * self.rows.repeats, self.expected_information(at)
        for j in self.problem.pinned:
            scores[j], information[j], information[:, j], information[j, j] = 0.0, 0.0, 0.0, found.information[j, j]
        for part in self.problem.design.parts:
            found.results.append(table := allocate(len(part.strata), SCORE + len(scores)))
            block, lane = np.divmod(np.arange(part.strata.size)[part.places], LANES)
            table[block, SCORE:, lane] = scores[:, part.numbers].T
        return replace(found, information=information)

    def fail(self, evaluation: Evaluation) -> NoReturn:
        point = self.problem.parameters.describe(evaluation.psi)
        raise ConvergenceError(f"The {self.problem.model.name} likelihood is not finite at {point}.")


def restricted(problem: Problem, options: Options) -> Estimate:
    """For a model with no statistic."""
    if pieces_of(problem):
        refuse()
    if options.method == "corrected":
        raise OptionError(f"method='corrected' is for estimated variances, and {problem.model.name} declares none.")
    if options.start is not None:
        raise OptionError("start applies only to maximum likelihood.")
    return within_range(lambda held, _: gaussian(held, "reml"), problem, options)


def gaussian(problem: Problem, method: str, noise: Noise | None = None) -> Estimate:
    sample, count = problem.sample, problem.parameters.leading
    if "precision" not in problem.model.functions or not sample.is_ordinary or count == len(problem.parameters.names):
        raise OptionError(
            "method='reml' is for a response that is normal about its predictor, with a parameter in its variance and "
            "no stratum effect. Leave method at 'auto'."
        )
    if sample.weights is not None:
        raise OptionError("A restricted likelihood takes no sampling weights. Use method='profile'.")
    if sample.sizes.sum() <= count:
        raise IdentificationError(
            f"The variance needs more rows than the {counted(count, 'coefficient')}, and the data have "
            f"{counted(int(sample.sizes.sum()), 'row')}."
        )
    objective = Gaussian(problem, method, noise=noise)
    solution = objective.settled(solve(objective, scanned(replace(objective, noise=None))))
    named = (sample.roles.columns or {}).get(noise.column) if noise else None
    return Estimate(method, DESCRIPTIONS[method].format(named), solution, objective, True)


def scanned(objective: Gaussian) -> np.ndarray:
    """A start from a grid in each parameter of the variance, whose likelihood may have several maxima and a plateau."""
    problem, count = objective.problem, objective.problem.parameters.leading
    names, sample = problem.parameters.names, problem.sample
    reach = abs(math.log(sample.y.var() or 1.0)) + 14.0
    grid, psi = np.arange(-reach, reach, 1.0 if sample.y.size < 5_000 else 3.0), np.zeros(len(names))
    for j in range(count, len(names)):
        if j - len(names) in problem.pinned or (
            problem.parameters.is_further[j] and not names[j].endswith(":Intercept")
        ):
            continue
        tried = []
        for value in (psi[j], *grid):
            if (at := objective(np.where(np.arange(psi.size) == j, value, psi))).is_valid:
                step = inverse(at.information[:count, :count]) @ at.score[:count]
                psi = at.psi + np.pad(step, (0, psi.size - count))
                tried.append((at.loglik + step @ at.score[:count] / 2, abs(at.information[j, j]), psi))
        best = max((height for height, _, _ in tried[1:]), default=-np.inf)
        psi = max((t for t in tried[1:] if t[0] > best - _FLAT), key=lambda t: t[1], default=(0, 0, psi))[2]
    return psi
