"""Phrases that error messages and summaries share."""

import difflib
from collections.abc import Iterable
from typing import Any

import numpy as np


def quoted(value: Any) -> str:
    return repr(value.item() if isinstance(value, np.generic) else value)


def listed(values: Iterable[Any], most: int = 8) -> str:
    """The values, quoted, with any beyond the first few counted."""
    items = list(values)
    shown = ", ".join(map(quoted, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(number: float, singular: str, plural: str | None = None) -> str:
    return f"{number:,.0f} {singular if number == 1 else plural or singular + 's'}"


def suggestion(wanted: str, known: Iterable[Any], noun: str) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = {str(name).strip().casefold(): name for name in known}
    close = difflib.get_close_matches(str(wanted).casefold(), names, n=1, cutoff=0.75)
    return f"Did you mean {names[close[0]]!r}?" if close else f"The {noun} are {listed(names.values(), 20)}."
