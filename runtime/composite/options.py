"""The choices that ``fit`` takes for dependent data, checked before any work is done."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from ..arguments import require_choice, require_whole
from ..errors import OptionError
from ..threads import available_cores
from ..wording import listed

LIKELIHOODS = ("full", "block", "vecchia", "pairwise", "besag", "independence")
COVARIANCES = ("auto", "sandwich", "exact", "simulation", "subsampling", "model", "naive")

_APPLIES = {"cutoff": ("pairwise", "besag"), "neighbours": ("pairwise", "besag", "vecchia"), "blocks": ("block",)}


@dataclass(frozen=True)
class Options:
    likelihood: str | Mapping[str, float] = "auto"
    cutoff: float | None = None
    neighbours: int | None = None
    blocks: int | str | None = None
    weights: Any = None
    fixed: Mapping[str, float] | None = None
    start: Mapping[str, float] | None = None
    vcov: str = "auto"
    window: float | None = None
    draws: int | None = None
    seed: int = 0
    threads: int | None = None

    def __post_init__(self) -> None:
        require_choice("vcov", self.vcov, COVARIANCES)
        if not isinstance(self.likelihood, Mapping):
            require_choice("likelihood", self.likelihood, ("auto", *LIKELIHOODS))
        elif not all(name in LIKELIHOODS and _is_finite(w) for name, w in self.likelihood.items()) or not self.parts:
            raise OptionError(f"A mixture of likelihoods maps some of {listed(LIKELIHOODS)} to numbers, not all zero.")
        least = {"neighbours": 1, "draws": 20, "seed": 0, "threads": 1}
        for keyword, lowest in (least if isinstance(self.blocks, str) else least | {"blocks": 1}).items():
            if (value := getattr(self, keyword)) is not None or keyword == "seed":
                require_whole(keyword, value, lowest)
        for keyword in ("cutoff", "window"):
            if (value := getattr(self, keyword)) is not None and not (_is_finite(value) and value > 0):
                raise OptionError(f"{keyword} must be a positive distance, not {value!r}.")
        for keyword in ("fixed", "start"):
            if not isinstance(value := getattr(self, keyword), Mapping | None):
                raise OptionError(f"{keyword} must map parameters' names to values, not {value!r}.")
        if not (self.weights is None or callable(self.weights) or str(self.weights) == "cluster_size"):
            raise OptionError(f"weights must be 'cluster_size' or a function of the components, not {self.weights!r}.")
        for keyword, likelihoods in _APPLIES.items():
            if getattr(self, keyword) is not None and self.parts.keys().isdisjoint(("auto", *likelihoods)):
                raise OptionError(f"{keyword} applies only with likelihood {listed(likelihoods)}.")

    @property
    def parts(self) -> dict[str, float]:
        """Each likelihood in the sum, and its multiplier."""
        if isinstance(self.likelihood, str):
            return {self.likelihood: 1.0}
        return {name: float(weight) for name, weight in self.likelihood.items() if weight}

    @property
    def thread_count(self) -> int:
        return int(self.threads or available_cores())


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
