"""What a generated module tells the runtime about its model."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from .support import Support

COMPLETE = "_complete"  # ends the names of what a module holds for ``CompiledModel.complete``
LAW, KNOWN = "_law", "_known"  # and for those of a ``Statistic``


@dataclass(frozen=True)
class Kernel:
    run: Callable[..., None]  # takes a Shard, a Point and a Space, and with several effects a Frame
    slots: int  # columns of ``Space.work`` that it uses
    vectors: int  # rows of ``Space.vectors``
    integrates: bool  # whether it runs a quadrature over the effect
    has_jacobian: bool = True  # if not, the derivative of its score is left to differences


@dataclass(frozen=True)
class RowFunction:
    run: Callable[[np.ndarray], None]
    inputs: tuple[int, ...]  # what it reads, among the columns, the channels, their plug-ins and the response
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Statistic:
    """A column that is a second observation, and tells of an effect."""

    column: str
    effect: str
    channel: int  # of that effect
    law: "CompiledModel"  # with the column as its response, and the effect's working value as its predictor
    size: str | None = None  # the column that makes it exact by being infinite, if there is one
    known: "CompiledModel | None" = None  # and the model then

    def is_exact(self, columns: Mapping[str, np.ndarray]) -> bool:
        return self.size is not None and bool(np.isinf(columns[self.size]).all())


@dataclass(frozen=True)
class CompiledModel:
    name: str
    response: Support
    parameters: Mapping[str, Support]
    columns: Mapping[str, Support]
    supplied: tuple[str, ...]  # the columns that follow those and are made here: "lag", "first", "share" and "side"
    predictor: str | None  # "effect" or "intercept", for what it holds beside the covariates; None if there is none
    effects: Mapping[str, Support]  # a stratum's own parameters outside the main predictor
    lag_parameter: str | None  # the name for the coefficient of the response's lag, if the model adds that covariate
    certain_ends: tuple[str, ...]  # a stratum whose responses are all at one of these ends has no information
    levels_off: bool  # if so, the integral over the effect diverges under a constant weight
    informative_range: tuple[float, float] | None  # a bounded count's most informative predictor, and the scale there
    exact_likelihood: str | None  # "conditional" or "marginal", if one is free of the effects
    weight: str | None  # "declared" or "invariant", if the model has one
    integrable_ends: tuple[str, ...]  # the certain ends whose strata have an integral under a declared weight
    is_entangled: bool  # whether a parameter is far from orthogonal to the effect, so that a constant weight biases it
    has_invariant_weight: bool
    is_gaussian: bool  # whether the response is normal on its working scale
    locate_response: Callable[[np.ndarray], None]
    weigh_response: Callable[[np.ndarray], None]
    functions: Mapping[str, RowFunction]
    # NAME holds the plug-in, and NAME_tied exists if the likelihood depends on one. NAME_lagged allows a lag.
    kernels: Mapping[str, Kernel]
    # What each further predictor holds beside its covariates: an "effect", which is also among ``effects``; an
    # "intercept"; or nothing, if it is a "scale" that the main predictor is divided by.
    further: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, float] = field(default_factory=dict)  # of the columns that the data need not have
    # The column for each part of the censoring ("left", "right", "event", "until") and truncation ("above", "below").
    limits: Mapping[str, str] = field(default_factory=dict)
    complete: "CompiledModel | None" = None  # the same model without those
    may_be_infinite: bool = False  # whether an effect can be, in a stratum whose responses are not constant
    further_components: int = 0  # of a mixture, which ``locate_response`` finds one at a time
    has_several_modes: bool = False  # whether a stratum's likelihood can
    roughness: str | None = None  # "bent" or "kinked", if the log-density's curvature or slope jumps
    statistic: Statistic | None = None

    @property
    def channels(self) -> int:
        """How many there are: the main predictor, the effects outside it, further predictors and the parameters."""
        return 1 + len({*self.effects, *self.further}) + len(self.parameters)

    @property
    def is_bounded(self) -> bool:
        """Whether the response has finitely many values."""
        return self.informative_range is not None

    @property
    def is_log_linear(self) -> bool:
        """Whether a count's score is y - exp(eta), which holds for any amount, and makes every mean linear in y."""
        is_count = self.response.integer and self.response.upper == np.inf
        has_more = self.parameters or self.further or self.effects or self.supplied
        is_plain = not (has_more or "conditional" in self.kernels)
        return is_count and is_plain and self.exact_likelihood == "conditional"

    @property
    def declares_lag(self) -> bool:
        """Whether the model lags the response itself, as a covariate or as a column."""
        return bool(self.lag_parameter) or "lag" in self.supplied

    @property
    def has_noise(self) -> bool:
        """Whether its statistic estimates a part of a normal variance, as in a meta-analysis."""
        return "noise" in self.functions

    @property
    def mean_is_recorded(self) -> bool:
        """Whether its mean is that of the response as recorded, as it is where the only limits are known ones."""
        return self.limits.keys() <= {"left", "right"}

    @property
    def home(self) -> tuple[Any, str]:
        """A kernel from its generated module, and its own name there."""
        function: Any = self.locate_response
        return function, "MODEL" + function.__name__.removeprefix("locate_response")

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by reference to the generated module, since copied kernels would lose their disk cache."""
        function, name = self.home
        return _imported, (function.__module__, function.py_func.__code__.co_filename, name)


def _imported(module: str, path: str, name: str = "MODEL") -> CompiledModel:
    try:
        return getattr(importlib.import_module(module), name)
    except ModuleNotFoundError:  # it was loaded from a folder that is not on this process's path
        return getattr(import_file(module, path), name)


def import_file(name: str, path: str) -> ModuleType:
    """A generated module, imported once under a name that is its alone."""
    if name not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
