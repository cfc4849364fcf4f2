"""Fitting and inference on generated kernels. Nothing here imports SymPy or Jinja."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import (
    ClusterError,
    ConvergenceError,
    DataError,
    DeclarationError,
    GenerationError,
    IdentificationError,
    InfiniteEstimateError,
    OptionError,
    StratalikError,
    StratalikWarning,
)
from .results.fit import Fit

if TYPE_CHECKING:
    from .empirical.likelihood import empirical_likelihood
    from .survey import SurveyDesign

__all__ = [
    "ClusterError",
    "ConvergenceError",
    "DataError",
    "DeclarationError",
    "Fit",
    "GenerationError",
    "IdentificationError",
    "InfiniteEstimateError",
    "OptionError",
    "StratalikError",
    "StratalikWarning",
    "SurveyDesign",
    "empirical_likelihood",
]

_ON_USE = {"SurveyDesign": ".survey", "empirical_likelihood": ".empirical.likelihood"}


def __getattr__(name: str) -> Any:
    """Import these when they are asked for, which spares every other fit the time."""
    if name not in _ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ON_USE[name], __name__), name)
