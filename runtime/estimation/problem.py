"""A model and the packed data that it is to be fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..compiled import CompiledModel, Kernel
from ..data.checks import Omission
from ..data.declared_lag import lag_label
from ..data.identification import require_identified, require_information
from ..data.sample import Sample
from ..data.shards import Design, Shift, pack
from ..errors import DataError
from ..kernels import several
from ..kernels.layout import GROUP, LEVERAGE, ROW_WEIGHT, TOTAL_WEIGHT
from ..kernels.weights import add_leverages
from ..matrices import inverse
from ..parameters import Parameters
from ..remote import mapped, pooled
from ..simd.tables import allocate
from ..threads import run_all

_PILOT_FROM = 10_000  # strata
_PILOT_STRIDE = 11
_LEVERAGE_POWER = 2 / 3  # with full leverage a few strata decide the fitted weight, and short cloglog panels suffer

# With several effects, two kernels serve every method.
SEVERAL = {
    "profile": ("several_at_mode", several.PROFILE),
    "pooled": ("several_at_mode", several.PROFILE),  # with those outside the predictor held at zero
    "flat_laplace": ("several_at_mode", several.FLAT),
    "laplace": ("several_at_mode", several.LAPLACE),
    "modified": ("several_at_mode", several.MODIFIED),
    "flat": ("several_integrated", several.FLAT),
    "integrated": ("several_integrated", several.LAPLACE),
}
_TIED = ("laplace_tied", "modified_tied", "integrated_tied")


def parameters_of(model: CompiledModel, sample: Sample) -> Parameters:
    if sample.categorical:
        return sample.categorical.parameters_for(sample)
    renamed = {lag_label(sample.formula): model.lag_parameter} if model.lag_parameter else {}
    further = len(sample.covariates) - sample.predictors[0].span.stop
    return Parameters.of([renamed.get(name, name) for name in sample.covariates], model.parameters, further)


@dataclass(frozen=True)
class Problem:
    model: CompiledModel
    sample: Sample
    design: Design
    parameters: Parameters
    varying: "Problem | None" = None  # the problem without the constant strata, if this one includes them
    stride: int = 1  # one stratum in so many is in it
    pinned: Mapping[int, float] = field(default_factory=dict)  # parameters held at a boundary, counted from the last

    @classmethod
    def of(cls, model: CompiledModel, sample: Sample, threads: int) -> "Problem":
        """The problem on the strata that carry information."""
        if model.complete is not None and (sample.censored is None or sample.censored.is_idle):
            sample, model = sample.in_full_view(model.complete), model.complete
        require_information(sample)
        if sample.categorical:
            (model := sample.categorical).require_estimable(sample)
        parameters = parameters_of(model, sample)
        if not parameters.names:
            raise DataError(f"There is nothing to estimate: {model.name} has no parameter, and there is no covariate.")
        design = pack(sample, np.flatnonzero(sample.is_informative), threads)
        require_identified(sample, design)
        return cls(model, sample, design, parameters)

    @property
    def anchor(self) -> np.ndarray:
        return self.sample.y

    @property
    def by_stratum(self) -> dict[str, Any]:
        """What is cached for each stratum. On a cluster, this alone goes with the problem to each piece."""
        memo = {"effects": self.memo["effects"]} if "effects" in self.memo else {}
        return {"memo": memo} | ({"traits": self.traits} if "traits" in vars(self) else {})

    @property
    def has_several_effects(self) -> bool:
        """Or has one that is outside the predictor, which takes the same kernels."""
        return bool(self.sample.slopes or self.model.effects)

    @property
    def linear(self) -> int:
        """How many parameters, at the front, shift the main predictor: its coefficients and any cutpoints."""
        return self.parameters.leading + (self.sample.categorical.scaled if self.sample.categorical else 0)

    @property
    def origin(self) -> np.ndarray:
        """Where the search for maximum likelihood begins. Cutpoints cannot all be zero."""
        categorical = self.sample.categorical
        return categorical.start(self.sample) if categorical else np.zeros(len(self.parameters.names))

    @cached_property
    def memo(self) -> dict[str, Any]:
        """Solutions that several estimators start from."""
        return {}

    @cached_property
    def with_declared_weight(self) -> "Problem":
        sample, ends = self.sample, self.sample.ends
        columns = sample.columns | {"(share)": 1.0 / sample.sizes[sample.strata.codes]}
        kept = () if self.has_several_effects else self.model.integrable_ends  # their nodes go round a finite maximum
        sample = replace(sample, columns=columns, ends={end: ends[end] for end in ends if end not in kept})
        design = pack(sample, np.flatnonzero(sample.is_informative), self.design.threads)
        return replace(self, sample=sample, design=design, varying=self)

    @property
    def set_aside(self) -> tuple[Omission, ...]:
        return self.sample.set_aside if self.design.strata < len(self.sample.strata.labels) else ()

    def kernel(self, name: str) -> Kernel | None:
        """The kernel of that name which allows for the sample's lag, if there is one."""
        if self.sample.is_ordinary:
            return self.model.kernels.get("ordinary") if name == "profile" else None
        if self.has_several_effects:
            kernel = SEVERAL.get(name.removesuffix("_tied") if name in _TIED else name)
            return kernel and self.model.kernels[kernel[0]]
        return self.model.kernels.get(f"{name}_lagged" if self.sample.lag and name != "profile" else name)

    def reweighted(self, weights: np.ndarray) -> "Problem":
        """The same packed rows, with another weight for each stratum of the sample. Zero is allowed."""
        design = replace(self.design, parts=tuple(part.weighted(weights) for part in self.design.parts))
        varying = self.varying and self.varying.reweighted(weights)
        return replace(self, sample=replace(self.sample, weights=weights), design=design, varying=varying)

    @property  # if it were cached, the two would refer to each other and their rows would outlive the fit
    def with_constant_strata(self) -> "Problem":
        """A weight that has a finite integral can use them."""
        return self if self.varying is not None else replace(self, design=self._whole_design, varying=self)

    @cached_property
    def _whole_design(self) -> Design:
        others = pack(self.sample, self.sample.thinned(~self.sample.is_informative, self.stride), self.design.threads)
        return self.design.joined(others)

    def with_shifts(self, shifts: Sequence[Shift]) -> "Problem":
        """Every stratum, with further predictors."""
        design = pack(self.sample, np.flatnonzero(self.sample.sizes), self.design.threads, shifts)
        return replace(self, design=design, varying=self.varying or self)

    @cached_property
    def pilot(self) -> "Problem | None":
        """The same problem on a part of the strata, if they are so many that its solution is a good start."""
        if self.varying is not None:
            pilot, is_weighted = (
                self.varying.pilot,
                "(share)" in self.sample.columns and self.sample.columns["(share)"].any(),
            )
            return None if pilot is None or is_weighted else pilot.with_constant_strata
        if self.design.strata < _PILOT_FROM or (self.stride > 1 and not self.has_several_effects):
            return None
        strata = self.sample.thinned(self.sample.is_informative, stride := self.stride * _PILOT_STRIDE)
        return replace(self, design=pack(self.sample, strata, self.design.threads), stride=stride)

    def forget_pilot(self) -> None:
        """Free its rows. It is packed again if it is wanted."""
        for problem in (self, self.varying or self):
            vars(problem).pop("pilot", None)

    @cached_property
    def counts(self) -> int:
        """How many values a row's count can take, given its stratum's total."""
        totals = self.sample.totals(self.sample.y)
        return int(min(totals.max(), np.max(self.model.response.ends(self.sample.columns)["upper"]))) + 1

    @property
    def groups(self) -> int:
        """How many groups of strata have a fitted weight of their own: one for each initial value of a binary lag."""
        return 2 if self.sample.lag and self.model.response.integer else 1

    @cached_property
    @mapped()
    def traits(self) -> list[np.ndarray]:
        """Each stratum's leverage, with mean one, and its group.

        The leverage says how much the stratum's covariates tell, whatever their coding. A lag counts by its rows.
        """
        design, lag, count = self.design, self.sample.lag, self.parameters.leading
        exogenous = np.ix_(*[np.arange(count) != (lag.position if lag else -1)] * 2)
        precision = np.zeros((count, count))
        within, rows, strata = pooled((design.products[0], self.sample.sizes.sum(), design.strata))
        precision[exogenous] = inverse(within[exogenous])
        by_rows = self.stride / rows if lag or not count else 0.0

        def find(number: int) -> np.ndarray:
            shard, traits = design.parts[number].shard, allocate(len(design.parts[number].strata), 2)
            if by_rows:
                traits[:, LEVERAGE] = by_rows * np.add.reduceat(shard.rows[:, ROW_WEIGHT], shard.starts[:-1])
            add_leverages(shard, design.first_covariate, precision, traits)
            traits[:, LEVERAGE] = (
                shard.weights[:, TOTAL_WEIGHT] * np.maximum(traits[:, LEVERAGE], 0.0) ** _LEVERAGE_POWER
            )
            if lag and lag.position is not None and self.groups > 1:
                traits[:, GROUP] = shard.rows[shard.starts[:-1], design.first_covariate + lag.position]
            return traits

        found = run_all(find, range(len(design.parts)), design.threads)
        mean = pooled(sum(traits[:, LEVERAGE].sum() for traits in found)) / strata
        for traits in found:
            traits[:, LEVERAGE] /= mean
        return found
