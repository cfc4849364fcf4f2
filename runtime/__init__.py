"""Fitting and inference on generated kernels. Nothing here imports SymPy or Jinja."""

from .errors import (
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

__all__ = [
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
]
