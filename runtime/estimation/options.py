"""The choices that ``fit`` takes, checked before any work is done."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.sample import Sample
from ..errors import OptionError
from ..threads import available_cores
from ..wording import listed

METHODS = ("auto", "integrated", "modified", "profile")
PLUG_INS = ("fixed_point", "mle")
WEIGHTS = ("auto", "constant")
INTEGRATIONS = ("auto", "quadrature", "laplace")
COVARIANCES = ("auto", "model", "sandwich")

ENOUGH_GROUPS = 30  # below this a sandwich is itself too noisy to be the default


def require_choice(keyword: str, value: Any, choices: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise OptionError(f"{keyword} must be one of {listed(choices)}, not {value!r}.")


@dataclass(frozen=True)
class Options:
    method: str = "auto"
    plug_in: Any = "fixed_point"
    weight_function: Any = "auto"
    integration: str = "auto"
    vcov: str = "auto"
    threads: int | None = None

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)
        require_choice("integration", self.integration, INTEGRATIONS)
        require_choice("vcov", self.vcov, COVARIANCES)
        require_choice("weight_function", self.weight_function, WEIGHTS)
        if isinstance(self.plug_in, str):
            require_choice("plug_in", self.plug_in, PLUG_INS)
        if self.threads is not None and not (isinstance(self.threads, int | np.integer) and self.threads >= 1):
            raise OptionError(f"threads must be a whole number from 1 up, not {self.threads!r}.")
        for keyword, default, methods in (
            ("plug_in", "fixed_point", ("integrated", "modified")),
            ("integration", "auto", ("integrated",)),
            ("weight_function", "auto", ("integrated",)),
        ):
            value = getattr(self, keyword)
            if self.method not in methods and not (isinstance(value, str) and value == default):
                raise OptionError(
                    f"{keyword} applies only with method {listed(methods)}, and method is {self.method!r}."
                )

    def wants_sandwich(self, sample: Sample) -> bool:
        if sample.cluster is not None and self.vcov == "model":
            raise OptionError("cluster= gives a sandwich covariance, so it cannot go with vcov='model'.")
        by_default = self.vcov == self.method == "auto" and sample.repeated >= ENOUGH_GROUPS
        return by_default or self.vcov == "sandwich" or sample.cluster is not None

    @property
    def thread_count(self) -> int:
        return int(self.threads or available_cores())
