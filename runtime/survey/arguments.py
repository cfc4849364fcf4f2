"""Arguments that name the columns of a design."""

from collections.abc import Iterable
from typing import Any

from ..errors import OptionError


def column_names(keyword: str, value: Any, needed: bool = False) -> tuple[str, ...]:
    names = (
        () if value is None else (value,) if isinstance(value, str) or not isinstance(value, Iterable) else (*value,)
    )
    if not all(isinstance(name, str) for name in names) or (needed and not names):
        raise OptionError(f"{keyword} must be a column's name, or a list of them, not a {type(value).__name__}.")
    if len(set(names)) < len(names):
        raise OptionError(f"{keyword} must be given as names of columns, each of them once.")
    return names
