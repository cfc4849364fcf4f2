"""Stand-ins for results that stay on the workers: the same objects, with a ``Remote`` wherever the pieces differ."""

import operator
from dataclasses import fields, is_dataclass
from numbers import Number
from typing import Any

import numpy as np
from formulaic.parser.types import Term

from ..compiled import CompiledModel
from ..data.shards import Part
from ..remote import Remote, lazily

_SMALL = (type(None), str, Number, np.generic, slice, Term, CompiledModel)
_LEFT = Ellipsis  # in an outline, for what stays behind


def _members(value: Any) -> dict[Any, Any] | None:
    """None for a leaf, which a list with an entry for each shard is too."""
    if isinstance(value, tuple | list):
        is_by_shard = value and isinstance(value[0], (np.ndarray, Part) if isinstance(value, list) else Part)
        return None if is_by_shard else dict(enumerate(value))
    if isinstance(value, _SMALL):
        return None
    if is_dataclass(value) and type(value).__module__.startswith("stratalik."):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value if isinstance(value, dict) else None


def _like(value: Any, members: dict[Any, Any]) -> Any:
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(members.values())
    if isinstance(value, dict):
        return members
    vars(made := object.__new__(type(value))).update(members)
    return made


def outline(value: Any) -> Any:
    if (members := _members(value)) is None:
        return value if isinstance(value, _SMALL) else _LEFT
    return _like(value, {key: outline(member) for key, member in members.items()})


def stand_in(outlines: list[Any], origin: Remote) -> Any:
    """From each piece's outline of what ``origin`` stands for."""
    value, members = outlines[0], [_members(other) for other in outlines]
    if value is _LEFT or any(type(other) is not type(value) for other in outlines):
        return origin
    if members[0] is None:
        return value if isinstance(value, CompiledModel) or all(other == value for other in outlines) else origin
    if any(list(other or ()) != list(members[0]) for other in members):
        return origin
    reach: Any = getattr if is_dataclass(value) else operator.getitem
    found = {key: stand_in([m[key] for m in members if m], lazily(reach, origin, key)) for key in members[0]}
    if all(found[key] is member for key, member in members[0].items()):
        return value
    made = _like(value, found)
    if is_dataclass(value):
        vars(made)["_origin"] = origin
    return made
