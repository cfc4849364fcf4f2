"""The compiler settings, stated once so that no function inherits them from a caller."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numba import njit

from ..compiler import LeanCache, LeanCompiler
from ..progress import watched

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code never allocates, so it runs without Numba's reference counts, which would cost an atomic operation for
# each array in every call.
_SETTINGS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": False,
    "nogil": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": LeanCompiler,
}


def inline(function: Function) -> Function:
    """Compile a small function into its callers, where LLVM merges the work that calls share."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_SETTINGS)(function)


def subroutine(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return njit(forceinline=False, no_cpython_wrapper=True, **_SETTINGS)(function)


def kernel(function: Function) -> Function:
    """Compile, on first use, a function that Python calls, and keep it on disk if any cache folder is writable."""
    dispatcher = njit(**_SETTINGS)(function)
    with suppress(RuntimeError):
        dispatcher._cache = LeanCache(function)
    return watched(dispatcher)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that Numba types alike whether or not the user's array is writable."""
    view = array.view()
    view.flags.writeable = False
    return view
