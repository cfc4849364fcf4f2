"""How a response is hidden from view: censoring and truncation, as declared."""

import math
from dataclasses import dataclass

from ..runtime.errors import DeclarationError
from ..runtime.support import NAMED, Support
from .roles import Column

Limit = Column | float | None


@dataclass(frozen=True, kw_only=True)
class Censoring:
    """Some rows say only that the response is beyond a limit, or within an interval.

    Parameters
    ----------
    left, right
        Limits that are known in every row: a number, or a ``Column``. A response beyond one is recorded at it.
    event
        A binary ``Column``. It is 0 where the response is known only to exceed what was recorded. The limits that the
        other rows would have had are unknown, so their law is estimated, as if it were the same for all rows.
    until
        A ``Column``. The response lies between what was recorded and this, which is blank if there is no end.
    """

    left: Limit = None
    right: Limit = None
    event: Column | None = None
    until: Column | None = None


@dataclass(frozen=True, kw_only=True)
class Truncation:
    """A row is in the data only if its response is above ``left`` and below ``right``: numbers, or columns."""

    left: Limit = None
    right: Limit = None


def limit_columns(
    name: str, support: Support, censoring: Censoring | None, truncation: Truncation | None
) -> dict[str, Column]:
    """The column for each part that is declared, under the runtime's name for the part."""
    if not isinstance(censoring, Censoring | None) or not isinstance(truncation, Truncation | None):
        raise DeclarationError(f"In {name!r}, censoring= takes a Censoring(...), and truncation= a Truncation(...).")
    hidden, absent = censoring or Censoring(), truncation or Truncation()
    parts = {"event": hidden.event, "until": hidden.until, "left": hidden.left, "right": hidden.right}
    parts |= {"above": absent.left, "below": absent.right}
    columns = {part: _column(name, part, value) for part, value in parts.items() if value is not None}
    if "event" in columns and columns["event"].support != NAMED["binary"]:
        raise DeclarationError(f"The event of {name!r} must be a Column whose support is 'binary'.")
    if columns and support.integer and (support.upper != math.inf or columns.keys() & {"event", "until"}):
        raise DeclarationError(
            f"The response of {name!r} is discrete. It can be censored or truncated only if it is a count with no "
            "upper end, and only at known limits."
        )
    return columns


def _column(name: str, part: str, value: Limit) -> Column:
    if type(value) is Column:
        return value
    if part in ("event", "until") or isinstance(value, bool) or not isinstance(value, int | float) or math.isnan(value):
        wanted = "a Column" if part in ("event", "until") else "a number or a Column"
        raise DeclarationError(f"In the censoring or truncation of {name!r}, {value!r} must be {wanted}.")
    return Column({"above": "left_truncation", "below": "right_truncation"}.get(part, f"{part}_limit"), default=value)
