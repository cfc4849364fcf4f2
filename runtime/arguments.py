"""Checks of the arguments that every part of the library takes."""

import math
from typing import Any

import numpy as np

from .errors import OptionError
from .wording import listed


def require_choice(keyword: str, value: Any, choices: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise OptionError(f"{keyword} must be one of {listed(choices)}, not {value!r}.")


def require_whole(keyword: str, value: Any, least: int, most: float = math.inf) -> None:
    if not (isinstance(value, int | np.integer) and least <= value <= most):
        end = "up" if most == math.inf else f"to {most:,.0f}"
        raise OptionError(f"{keyword} must be a whole number from {least} {end}, not {value!r}.")


def whole_number(keyword: str, value: Any, least: int, most: float = math.inf) -> int:
    """For a count that may be large, so that a float such as 1e6 is taken as one."""
    require_whole(keyword, int(value) if isinstance(value, float) and value.is_integer() else value, least, most)
    return int(value)
