"""A fit's full likelihood at its maximum, with every effect as a parameter, which is what r* is about."""

from dataclasses import dataclass, field
from functools import cached_property

from ..data.formula import variables
from ..errors import ConvergenceError, InfiniteEstimateError
from ..estimation.effects import maximising_effects
from ..estimation.estimate import Estimate, maximum_likelihood
from ..estimation.passes import Objective
from ..estimation.problem import Problem
from ..estimation.statistic import posed
from ..remote import lazily, pieces_of
from ..wording import listed
from .canonical import Canonical
from .climbing import Point, Surface, climb
from .design import Rows
from .effects import OverEffects
from .interest import Interest
from .modes import require_one_mode
from .profile import Profile

ON_A_CLUSTER = "needs all the rows in one process, so it cannot be used with client="


def obstacle(problem: Problem, robust: bool) -> str | None:
    """What in a fit rules out higher-order inference, if anything. ``robust`` says that a sandwich was asked for."""
    model, sample = problem.model, problem.sample
    lagged = {source for source, _ in sample.formula.lags.values()} & {*variables(sample.formula.response)}
    if lagged or sample.lag or model.declares_lag:
        return f"takes the rows as independent, so it cannot be used with a lag of {sample.response!r}"
    if model.limits:
        return "is not derived for censored or truncated data"
    if model.roughness:
        return f"needs a smooth likelihood, and that of the {model.name} model is in pieces"
    whole = posed(problem)
    if (statistic := whole.model.statistic) and not statistic.is_exact(whole.sample.columns):
        return f"takes one observation from a row, so it cannot be used where {statistic.column!r} is random too"
    if sample.weights is not None:
        return "needs a true likelihood, so it cannot be used with sampling weights"
    if sample.cluster is not None or robust:
        return "rests on the model being right, so it cannot be used with clusters or a sandwich"
    return ON_A_CLUSTER if pieces_of(sample) else None


@dataclass(frozen=True)
class FullLikelihood:
    estimate: Estimate
    _canonicals: dict[bool, Canonical] = field(default_factory=dict)

    @cached_property
    def rows(self) -> Rows:
        return lazily(Rows.of, self.estimate.problem)

    @cached_property
    def surface(self) -> Surface:
        held = self.estimate.held
        if not held.problem.sample.is_ordinary:
            return OverEffects(self.rows)
        return held if type(held) is Objective else Objective(held.problem, "profile")

    @cached_property
    def peak(self) -> Point:
        found, surface = self.estimate, self.surface
        if found.boundary:
            raise InfiniteEstimateError(
                f"The estimate of {listed(found.boundary)} is on the boundary of its range, and higher-order "
                "inference needs an interior maximum. Use the likelihood ratio, or fit the model's limit there."
            )
        try:
            if not isinstance(surface, OverEffects):  # an ordinary fit is evaluated at its estimate
                return climb(surface, found.solution if surface is found.held else surface(found.psi, None)).point
            psi = (found if found.method == "profile" else maximum_likelihood(found.problem)).psi
            start = surface.first(psi, self.rows.recoded(psi, maximising_effects(found.problem, psi)))
            return climb(surface, start).point
        except ConvergenceError as error:
            kind = InfiniteEstimateError if isinstance(error, InfiniteEstimateError) else ConvergenceError
            cause = str(error)[0].upper() + str(error)[1:].rstrip(".")
            raise kind(f"r* needs an interior maximum of the full likelihood. {cause}.") from None

    def profile(self, interest: Interest) -> Profile:
        return Profile(self.surface, self.peak, interest, self.estimate.problem.sample.y.size)

    def canonical(self, skovgaard: bool) -> Canonical:
        if not self._canonicals:
            require_one_mode(self.rows, self.surface, self.peak, self.estimate.problem.parameters)
        if skovgaard not in self._canonicals:
            self._canonicals[skovgaard] = Canonical(self.rows, self.peak, skovgaard)
        return self._canonicals[skovgaard]
