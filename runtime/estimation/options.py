"""The choices that ``fit`` takes, checked before any work is done."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..arguments import require_choice, require_whole
from ..data.sample import Sample
from ..errors import OptionError
from ..threads import available_cores
from ..wording import listed

METHODS = ("auto", "conditional", "projected", "integrated", "orthogonal", "modified", "profile", "reml", "corrected")
PLUG_INS = ("fixed_point", "mle", "two_step", "bootstrap", "orthogonal")
WEIGHTS = ("auto", "constant", "fitted", "declared", "invariant")
INTEGRATIONS = ("auto", "exact", "quadrature", "laplace")
COVARIANCES = ("auto", "model", "sandwich")

ENOUGH_GROUPS = 30  # below this a sandwich is itself too noisy to be the default

# Each of these keywords, unless left at its default, needs one of these methods.
_APPLIES = {
    "plug_in": ("fixed_point", ("auto", "integrated", "modified")),
    "integration": ("auto", ("auto", "integrated", "orthogonal")),
    "weight_function": ("auto", ("auto", "projected", "integrated")),
}


@dataclass(frozen=True)
class Options:
    method: str = "auto"
    plug_in: Any = "fixed_point"
    weight_function: Any = "auto"
    integration: str = "auto"
    vcov: str = "auto"
    selected: bool | None = None
    threads: int | None = None
    start: Any = None
    client: Any = None

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)
        require_choice("integration", self.integration, INTEGRATIONS)
        require_choice("vcov", self.vcov, COVARIANCES)
        for keyword, choices in (("plug_in", PLUG_INS), ("weight_function", WEIGHTS)):
            if isinstance(getattr(self, keyword), str):
                require_choice(keyword, getattr(self, keyword), choices)
        if self.threads is not None:
            require_whole("threads", self.threads, 1)
        if not isinstance(self.selected, bool | np.bool_ | None):
            raise OptionError(f"selected must be True, False or None, not {self.selected!r}.")
        for keyword, (_, methods) in _APPLIES.items():
            if self.sets(keyword) and self.method not in methods:
                raise OptionError(f"{keyword} applies only with method {listed(methods[1:])}, not {self.method!r}.")
        if self.weight_is("declared", "invariant") and (self.method == "projected" or self.sets("plug_in")):
            raise OptionError(f"The {self.weight_function} weight needs method='integrated', and takes no plug-in.")
        if self.selected and not self.weight_is("auto", "constant"):
            raise OptionError(
                "A sample selected on the outcome needs the constant weight, so leave weight_function out."
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"client": None}

    def sets(self, keyword: str) -> bool:
        value = getattr(self, keyword)
        return not (isinstance(value, str) and value == _APPLIES[keyword][0])

    def weight_is(self, *names: str) -> bool:
        return isinstance(self.weight_function, str) and self.weight_function in names

    def wants_sandwich(self, sample: Sample) -> bool:
        if sample.cluster is not None and self.vcov == "model":
            raise OptionError("cluster= gives a sandwich covariance, so it cannot go with vcov='model'.")
        if sample.weights is not None and self.vcov == "model":
            raise OptionError("sampling_weights= needs a sandwich covariance, so it cannot go with vcov='model'.")
        suits = self.method in ("auto", "projected") or self.weight_is("fitted")
        by_default = self.vcov == "auto" and suits and sample.repeated >= ENOUGH_GROUPS
        return by_default or self.vcov == "sandwich" or sample.cluster is not None or sample.weights is not None

    @property
    def thread_count(self) -> int:
        return int(self.threads or available_cores())


def named_options(methods: Any, common: Mapping[str, Any]) -> dict[str, Options]:
    """Options by label, from a method's name, several names, or a dict from labels to keywords of ``fit``."""
    if not isinstance(methods, Mapping):
        is_several = isinstance(methods, Iterable) and not isinstance(methods, str)
        methods = {str(name): {"method": name} for name in (methods if is_several else [methods])}
    known = [field.name for field in fields(Options) if field.name != "client"]
    for keywords in (common, *methods.values()):
        if not isinstance(keywords, Mapping) or keywords.keys() - known:
            raise OptionError(f"A method is given by keywords among {listed(known)}, not by {keywords!r}.")
    if not methods:
        raise OptionError("methods must name at least one method.")
    return {str(label): Options(**{**common, **keywords}) for label, keywords in methods.items()}
