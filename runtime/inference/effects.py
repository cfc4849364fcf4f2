"""Each stratum's effects, where its likelihood peaks at the reported estimates, and what follows for its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..compiled import CompiledModel
from ..data.new_rows import Rows
from ..data.sample import Sample
from ..estimation.effects import channels_at, maximising_effects
from ..estimation.estimate import Estimate
from ..estimation.frames import effect_channels
from ..estimation.several_effects import stratum_effects
from ..remote import pooled
from ..rows import Values, evaluate, log_likelihood, second


@dataclass(frozen=True)
class Effects:
    estimate: Estimate

    @property
    def model(self) -> CompiledModel:
        return self.estimate.problem.model

    @property
    def sample(self) -> Sample:
        return self.estimate.problem.sample

    @property
    def anchor(self) -> np.ndarray:
        return self.sample.y

    @property
    def beta(self) -> np.ndarray:
        return self.estimate.psi[: self.estimate.problem.parameters.coefficients]

    @property
    def common(self) -> list[Values]:
        return list(self.estimate.psi[self.beta.size :])

    def effect_loadings(self, rows: Rows) -> list[tuple[int, Values]]:
        """For each effect, the channel that it is in and what it is multiplied by there."""
        owners = [] if self.sample.is_ordinary else effect_channels(self.estimate.problem)
        return list(zip(owners, [1.0, *rows.slopes.values(), 1.0, 1.0], strict=False))

    def parameter_loadings(self, rows: Rows) -> list[tuple[int, Values]]:
        """The same for each parameter."""
        declared = range(self.model.channels - len(self.common), self.model.channels)
        return [*zip(rows.owners, rows.covariates.values(), strict=True), *((a, 1.0) for a in declared)]

    def channels(self, rows: Rows, with_effects: bool = True) -> list[Values]:
        """The predictors, any declared effects and the parameters; NaN in a stratum with no estimate."""
        found = rows.channels(self.estimate.psi, len(self.model.effects), rows.size)
        for number, (channel, loading) in enumerate(self.effect_loadings(rows) if with_effects else ()):
            values = self.values[:, number]
            values = np.where(np.isinf(self.values[:, 0]), 0.0, values) if number else values  # the first decides
            found[channel] += loading * np.append(values, np.nan)[rows.strata]
        return found

    @cached_property
    def values(self) -> np.ndarray:
        """(strata, effects), in the user's own coding of the covariates. That of a constant stratum is infinite."""
        sample, values = self.sample, maximising_effects(self.estimate.problem, self.estimate.psi)
        is_constant = np.logical_or.reduce([np.zeros(len(values), bool), *sample.constant.values()])
        if sample.has_effect and (rows := is_constant[sample.strata.codes]).any():
            columns = {name: column[rows] for name, column in sample.columns.items()}
            _, *others = self.channels(Rows.of(sample), with_effects=False)
            channels = [0.0, *(other[rows] if isinstance(other, np.ndarray) else other for other in others)]
            pull = evaluate(self.model, "log_density", columns, channels, sample.y[rows])["d0"]
            heading = np.bincount(sample.strata.codes[rows], pull, len(values))[is_constant]
            values[is_constant, 0] = np.where(heading == 0, np.nan, np.copysign(np.inf, heading))
        if self.model.may_be_infinite:  # the search for such an effect stops wherever the likelihood is flat
            channels = channels_at(self.estimate.problem, self.estimate.psi, values)
            bends = evaluate(self.model, "log_density", sample.columns, channels, sample.y)["d0,0"]
            is_flat = np.abs(sample.totals(bends)) < 1e-9
            values[is_flat, 0] = np.copysign(np.inf, values[is_flat, 0] - np.nanmedian(values[:, 0]))
        return values

    @cached_property
    def fitted(self) -> list[Values]:
        """The channels of the sample's own rows."""
        return self.channels(Rows.of(self.sample))

    @cached_property
    def derivatives(self) -> dict[str, np.ndarray]:
        """Those of each row's log-density, which vanish where the effect is infinite."""
        channels, is_finite = finite(self.fitted)
        found = log_likelihood(self.model, self.sample.columns, channels, self.sample.y)
        return {name: np.where(is_finite, values, 0.0) for name, values in found.items()}

    @cached_property
    def _inverse_information(self) -> np.ndarray:
        """(strata, effects, effects); NaN where the likelihood has no peak."""
        found = np.full((*self.values.shape, self.values.shape[1]), np.nan)
        if self.estimate.problem.has_several_effects:
            several = stratum_effects(self.estimate)
            found[several.numbers] = several.covariances
        elif self.sample.has_effect:
            curvature = self.sample.totals(-self.derivatives["d0,0"])
            found[curvature > 1e-300, 0, 0] = 1.0 / curvature[curvature > 1e-300]
        return found

    @cached_property
    def drift(self) -> np.ndarray:
        """(strata, effects, parameters): the derivative of the effects in the parameters."""
        rows, crossed = Rows.of(self.sample), np.empty((*self.values.shape, self.estimate.psi.size))
        for e, (a, z) in enumerate(self.effect_loadings(rows)):
            for j, (b, x) in enumerate(self.parameter_loadings(rows)):
                crossed[:, e, j] = self.sample.totals((z * x if e else x) * second(self.derivatives, a, b))
        return np.einsum("sef,sfj->sej", self._inverse_information, crossed)

    def covariances(self, robust: bool) -> np.ndarray:
        """Of each stratum's effects, if the parameters were known."""
        return self._inverse_information * (self._dispersion if robust else 1.0)

    @cached_property
    def _dispersion(self) -> float:
        """How much more the rows' scores vary than the model says, where it has no parameter to take that up."""
        sample, found, inverse = self.sample, self.derivatives, np.nan_to_num(self._inverse_information)
        if self.model.channels > 1 or pooled(np.max(self.model.response.ends(sample.columns)["upper"]), max) == 1:
            return 1.0
        loadings = list(enumerate(z for _, z in self.effect_loadings(Rows.of(sample))))
        # Fitting the effects takes this much from the variance of the scores.
        taken = sum(
            inverse[:, e, f] @ sample.totals(z * w * found["d0,0"] ** 2) for e, z in loadings for f, w in loadings
        )
        spare = (sample.sizes - len(loadings))[sample.is_informative].sum()
        expected, seen = sample.totals(-found["d0,0"]).sum() - taken, sample.totals(found["d0"] ** 2).sum()
        spare, expected, seen = pooled((spare, expected, seen))
        return float(seen / (expected * (1.0 - self.beta.size / spare))) if spare > self.beta.size else 1.0

    def efficient_scores(self) -> np.ndarray:
        """Each row's score in the parameters, less the part that its stratum's effects absorb."""
        rows, found = Rows.of(self.sample), self.derivatives
        scores = np.stack([x * found[f"d{channel}"] for channel, x in self.parameter_loadings(rows)], axis=1)
        for number, (channel, z) in enumerate(self.effect_loadings(rows)):
            scores += (z * found[f"d{channel}"])[:, None] * np.nan_to_num(self.drift[:, number])[rows.strata]
        return scores


def finite(channels: list[Values]) -> tuple[list[Values], np.ndarray]:
    """The channels with zeros in the rows where one is not finite, and which rows are left as they were."""
    is_finite = np.logical_and.reduce([np.isfinite(values) for values in channels if np.ndim(values)])
    if is_finite.all():
        return channels, is_finite
    return [np.where(is_finite, values, 0.0) if np.ndim(values) else values for values in channels], is_finite
