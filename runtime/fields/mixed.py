"""The pairwise likelihood of responses that are independent given a Gaussian field."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar, cast

import numpy as np

from ..composite import scales
from ..composite.components import Components
from ..composite.declared import coefficient_starts
from ..composite.entries import entrywise
from ..composite.estimation import estimate
from ..composite.objective import DependentModel, Objective, Terms, nearby_pairs
from ..composite.options import Options
from ..composite.sites import Sites
from ..errors import ConvergenceError, OptionError
from ..inference.sampling import Law
from ..matrices import outer_sum
from ..progress import progress
from ..support import Support
from ..threads import run_all
from ..wording import counted
from .covariance import Covariance
from .operators import Root

DRAWS = 200  # of new data, for J

_RULES = (8, 12, 22, 32, 46, 68, 100)  # nodes on each axis
_LARGEST_VARIANCE = 50.0
_AGREEMENT = 1e-6  # between two rules' log-likelihoods of a pair; the finer is then far closer than that


@dataclass(frozen=True)
class MixedModel(DependentModel):
    field: Covariance
    parameters: Mapping[str, Support]  # those of the conditional law, which follow the field's
    is_gaussian: bool  # whether that law is normal, on the response's scale without bounds
    further_components: ClassVar[int] = 0  # as for a ``CompiledModel``
    curve: Callable[..., None]
    pair: Callable[..., None]
    locate_response: Callable[[np.ndarray], None]
    weigh_response: Callable[[np.ndarray], None]

    def objective(self, sites: Sites, options: Options) -> Objective:
        from .importance import ImportanceObjective

        if options.likelihood == "full":
            return ImportanceObjective(self, sites, options)
        objective = MixedObjective(
            self, sites, nearby_pairs(sites, options) if options.likelihood == "auto" else options
        )
        if larger := [group for group in objective.scheme.groups if group.size > 2]:
            raise OptionError(
                f"The {larger[0].likelihood} likelihood here has components of {larger[0].size} rows, and the "
                f"{self.name} model integrates over at most two. Give likelihood='pairwise' or 'full'."
            )
        return objective


class MixedObjective(Objective):
    model: MixedModel
    model_based = ("simulation",)
    rules: tuple[int, ...] = _RULES

    def __init__(self, model: MixedModel, sites: Sites, options: Options) -> None:
        of_field = model.field.declared(sites, model.name)
        super().__init__(model, sites, options, of_field | dict(model.parameters))
        self.field, self.supports = model.field, list(of_field.values())

    def split(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The field's parameters, and the conditional law's."""
        return theta[: len(self.supports)], theta[len(self.supports) :]

    def known(self, rows: Any) -> list[np.ndarray]:
        return [self.sites.y[rows], *(values[rows] for values in self.sites.columns.values())]

    def curve(self, eta: np.ndarray, rows: Any, own: np.ndarray) -> np.ndarray:
        """Some rows' conditional log-densities, two derivatives in the predictor, and slopes in the parameters."""
        return entrywise(self.model.curve, [eta, *self.known(rows)], own, 3 + own.size)

    def terms(self, shard: Components, theta: np.ndarray, eta: np.ndarray) -> Terms:
        logliks, scores = self._margins(shard.members, theta, eta)
        if shard.scored < shard.size:
            given = self._margins(shard.members[:, :1], theta, eta)
            logliks, scores = logliks - given[0], scores - given[1]
        # Each component is a true likelihood, so its score's outer product has its information as its mean.
        return Terms(logliks, scores, scores.T * shard.weights @ scores)

    def _margins(self, members: np.ndarray, theta: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One row is taken as half of a pair of independent copies."""
        sites, (of_field, own), is_pair = self.sites, self.split(theta), members.shape[1] == 2
        first, second = members[:, 0], members[:, -1]
        variance = self.field.variance(of_field, len(sites.coords))
        covariance = is_pair * self.field.between(of_field, sites.points[first], sites.points[second], 0.0)
        correlation = np.where(np.abs(covariance[0]) <= variance[0], covariance[0] / variance[0], np.nan)
        inputs = [np.full(len(first), np.sqrt(variance[0])), correlation, eta[first], eta[second]]
        found = self._integrated(np.array([*inputs, *self.known(first), *self.known(second)]), own)
        by_coefficient = found[1, :, None] * sites.X[first] + found[2, :, None] * sites.X[second]
        by_field = np.outer(found[3], variance[1:]) + (found[4] * covariance[1:]).T
        share = 1.0 if is_pair else 0.5
        return share * found[0], share * np.hstack([by_coefficient, by_field, found[5:].T])

    def _integrated(self, inputs: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Each pair takes finer rules until two agree."""
        found, pending = np.full((5 + own.size, inputs.shape[1]), np.inf), np.arange(inputs.shape[1])
        for count in self.rules:
            finer = entrywise(self.model.pair, list(inputs[:, pending]), own, len(found), *_rule(count))
            change, found[:, pending] = np.abs(finer[0] - found[0, pending]), finer
            if not (pending := pending[change > _AGREEMENT]).size:
                return found
        if len(self.rules) > 1 and change.max() > 1e3 * _AGREEMENT:
            found[0, pending] = np.nan
        return found

    def starts(self, held: np.ndarray) -> list[np.ndarray]:
        """The coefficients are those of independent rows, whose search also finds separation."""
        sites, model, p = self.sites, self.model, self.parameters.coefficients
        own = self.split(held[p:])[1]
        own = np.where(np.isnan(own), scales.neutral(model.parameters.values()), own)
        independent = _Independent(self, own)
        free = np.array([name not in (self.options.fixed or {}) for name in independent.parameters.names], bool)
        beta = estimate(independent, held[:p], free).at.psi
        variance = 0.7
        if not model.response.integer:  # the predictor may have the response's units
            _, slope, curvature, *_ = self.curve(sites.X @ beta + sites.offset, slice(None), own)
            variance = float(np.sum(slope**2) / np.sum(curvature**2) / 2)
        return [np.r_[beta, theta, own] for theta in self.field.starts(sites, self.supports, variance)]

    def unbounded(self, psi: np.ndarray, is_slow: bool) -> np.ndarray:
        """A field so large that a bounded response shows only its sign, or one that reaches far beyond all sites."""
        p, axes = self.parameters.coefficients, len(self.sites.coords)
        of_field, found = self.split(psi[p:])[0], np.zeros(psi.size, int)
        if self.model.response.upper != np.inf and self.field.variance(of_field, axes)[0] > _LARGEST_VARIANCE:
            found[p : p + of_field.size] = self.field.units(self.supports, axes)[1] > 0.01
        elif is_slow:
            found[p : p + of_field.size] = self.field.endless(of_field, self.sites, self.supports)
        return found

    def require_proper(self, psi: np.ndarray) -> None:
        of_field = self.split(psi[self.parameters.coefficients :])[0]
        self.field.require_definite(of_field, self.sites, f"the {self.model.name} model")

    def diagnose(self, psi: np.ndarray, has_failed: bool) -> None:
        self.require_proper(psi)
        if has_failed:
            of_field = self.split(psi[self.parameters.coefficients :])[0]
            self.field.require_dependence(of_field, self.sites, floor=float(self.model.response.integer) / 10)

    def simulate(self, psi: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return next(self.replicates(psi, 1, rng))[0]

    def replicates(self, psi: np.ndarray, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """New responses, a few data sets at a time."""
        of_field, own = self.split(psi[self.parameters.coefficients :])
        root, eta, step = self.root.at(of_field), self.predictor(psi), max(2**16 // len(self.sites), 16)
        for done in range(0, count, step):
            latent = eta + root.draw(min(step, count - done), rng).T
            columns = {name: np.tile(values, len(latent)) for name, values in self.sites.columns.items()}
            yield Law(cast(Any, self.model), columns, [latent.ravel(), *own]).sample(rng).reshape(latent.shape)

    def simulated(self, psi: np.ndarray, free: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean metric and the variance of the score, over new data."""
        rough = copy.copy(self)
        rough.rules, rough.threads, found = (10,), 1, []  # the rule's error is far below that of the draws
        with progress("Simulating scores", count) as advance:
            for batch in self.replicates(psi, count, np.random.default_rng(self.options.seed)):
                found += run_all(lambda y: rough.with_response(y)(psi), list(batch), self.threads)
                advance(len(batch))
        if not all(at.is_valid for at in found):
            raise ConvergenceError("Some data simulated from the fit have no finite score. Give vcov='subsampling'.")
        scores = np.array([at.score[free] for at in found])
        return np.mean([at.metric for at in found], axis=0)[np.ix_(free, free)], outer_sum(scores) / count

    def expected(self, psi: np.ndarray, free: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray, str, float]:
        count = self.options.draws or DRAWS
        return *self.simulated(psi, free, count), f"from {counted(count, 'simulated field')}", count

    @cached_property
    def root(self) -> Root:
        return Root(self.field, self.sites, 30, self.threads)


class _Independent(Objective):
    """The same rows with no field, as a function of the coefficients alone."""

    is_hessian = True

    def __init__(self, mixed: MixedObjective, own: np.ndarray) -> None:
        super().__init__(mixed.model, mixed.sites, Options("independence", threads=mixed.threads), {})
        self.mixed, self.own = mixed, own

    def terms(self, shard: Components, theta: np.ndarray, eta: np.ndarray) -> Terms:
        rows = shard.members[:, 0]
        X, (value, slope, curvature, *_) = self.sites.X[rows], self.mixed.curve(eta[rows], rows, self.own)
        return Terms(value, slope[:, None] * X, -X.T * curvature @ X)

    def starts(self, held: np.ndarray) -> list[np.ndarray]:
        return coefficient_starts(self.sites, self.model.response)


@cache
def _rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, and the logarithms of their weights over the normal density's constant.

    A few Gauss-Hermite nodes suit a nearly normal integrand. One that needs more has an edge near its mode and a long
    tail, which the trapezoid rule in t, with node = 2 sinh(t), follows better.
    """
    if count <= 20:
        nodes, weights = np.polynomial.hermite_e.hermegauss(count)
        return nodes, np.log(weights) + nodes**2 / 2 - math.log(2 * math.pi) / 2
    t = np.linspace(-1, 1, count) * math.asinh(count**0.75 / 2)
    return 2 * np.sinh(t), np.log(2 * np.cosh(t) * (t[1] - t[0]) / math.sqrt(2 * math.pi))
