"""How one estimator serves data in this process and data in pieces on a cluster.

Each piece holds whole strata. In this process a sample's arrays are then ``Remote`` stand-ins, which know arithmetic,
indexing by one another and totals, and refuse all else. Any other work on rows or strata goes in a ``mapped`` function.
With data in this process, everything here is a plain call.
"""

import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import reduce, wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin

from .errors import OptionError

if TYPE_CHECKING:
    from .cluster.pieces import Pieces

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")
Combine = Callable[[list[Any]], Any]  # from each piece's value to that of the whole data

_MAPPED: dict[tuple[str, str], Callable[..., Any]] = {}
_answers: ContextVar[Iterator[Any] | None] = ContextVar("answers", default=None)


@np.errstate(all="ignore")
def add(values: list[Any]) -> Any:
    """The sum, in order. Tuples are added entry by entry."""
    if isinstance(values[0], tuple):
        return tuple(add(list(entries)) for entries in zip(*values, strict=True))
    return reduce(operator.add, values)


def first(values: list[Any]) -> Any:
    return values[0]


def ends(values: list[tuple[Any, Any]]) -> tuple[Any, Any]:
    return np.min(values), np.max(values)


def union(values: list[pd.Index]) -> pd.Index:
    return values[0].append(values[1:]).unique()


def mapped(*combines: Combine | None) -> Callable[[Function], Function]:
    """Run the function on each piece, where it sees that piece's own sample, design and arrays.

    With no ``combines`` the result stays there, and with one it comes back combined. A tuple may have one for each
    entry, with None for those that stay. The function must not change its arguments, since it may be run again.
    """

    def decorate(function: Function) -> Function:
        _MAPPED[name := (function.__module__, function.__qualname__)] = function

        @wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            if (pieces := pieces_of(*args)) is None:
                return function(*args, **keywords)
            return pieces.map(_call, (name, args, keywords), combines)

        return cast(Function, call)

    return decorate


def _call(name: tuple[str, str], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    import_module(name[0])
    return _MAPPED[name](*args, **keywords)


def lazily(function: Callable[..., Value], *args: Any) -> Value:
    """For cheap work, which a piece repeats whenever it needs the result. Nothing is sent until then."""
    pieces = pieces_of(*args)
    return function(*args) if pieces is None else cast(Value, Remote(pieces, function, args))


def pieces_of(*values: Any) -> "Pieces | None":
    """Those that any of the values is spread over. An object's ``anchor`` is an array that is remote if it is."""
    for value in values:
        if isinstance(value := value.anchor if hasattr(type(value), "anchor") else value, Remote):
            return value.pieces
    return None


class Unanswered(BaseException):
    """Stops a piece at a call of ``pooled``. It holds the value, how to combine it, and where the call is."""


def pooled(value: Value, combine: Combine = add) -> Value:
    """Inside a mapped function, what ``value`` is for the whole data. Every piece must make the same calls.

    The function stops here on every piece, and is run again once the answer is known. So no worker waits on another.
    """
    if (answers := _answers.get()) is None:
        return value
    place = (caller := sys._getframe(1)).f_code.co_name, caller.f_lineno
    for asked_at, answer in answers:
        assert asked_at == place, "a value that depends on pooled() must not be cached on a piece"
        return answer
    raise Unanswered(value, combine, place)


def in_a_piece() -> bool:
    return _answers.get() is not None


@contextmanager
def answering(answers: Sequence[Any]) -> Iterator[None]:
    token = _answers.set(iter(answers))
    try:
        yield
    finally:
        _answers.reset(token)


def refuse(*_: Any, **__: Any) -> NoReturn:
    raise OptionError(
        "That needs all the rows in one process, and with client= they stay on the workers. Fit without client=, on a "
        "part of the strata if they are too many."
    )


@mapped(list)
def _reduced(values: Any, how: str, axis: int | None) -> Any:
    return getattr(np, how)(values, axis=axis) if np.size(values) or how not in ("min", "max") else None


@mapped(list)
def _each(value: Any) -> Any:
    return value


def combined(value: Value, combine: Combine) -> Value:
    """In this process, from what a mapped function left on the pieces."""
    return combine(_each(value)) if isinstance(value, Remote) else value


def gathered(values: Any, places: Callable[[], Any] | None = None) -> Any:
    """Labels or a table, in this process. Those from a cluster are put in order of ``places``, or labels sorted."""
    if not isinstance(values, Remote):
        return values
    if places is not None:
        return pd.concat(_each(values)).iloc[np.argsort(np.concatenate(_each(places())))]
    found, *others = _each(values)
    with suppress(TypeError):  # they may be of mixed types
        return found.append(others).sort_values()
    return found.append(others)


def spread_over(client: Any, function: Callable[[Any], Value], items: Iterable[Any]) -> Iterator[Value]:
    """As ``map``, for independent jobs such as replicates. They run on the cluster, if there is a client."""
    if client is None:
        return map(function, items)
    from .cluster.workers import Workers

    return Workers(client).run_all(function, items)


def _reduction(how: str, over_pieces: str) -> Callable[..., Any]:
    def method(self: "Remote", axis: int | None = None) -> Any:
        found = refuse() if axis else [value for value in _reduced(self, how, axis) if value is not None]
        return getattr(np, over_pieces)(found, axis=0)

    return method


class Remote(NDArrayOperatorsMixin):
    """What ``function(*args)`` gives on each piece. For an array, the first axis runs over rows or strata."""

    def __init__(self, pieces: "Pieces", function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.pieces, self.function, self.args = pieces, function, args

    sum, any, all = _reduction("sum", "sum"), _reduction("any", "any"), _reduction("all", "all")
    min, max, _count = _reduction("min", "min"), _reduction("max", "max"), _reduction("size", "sum")

    @property
    def size(self) -> int:
        return int(self._count())

    def __len__(self) -> int:
        return int(self._count(0))

    def mean(self) -> float:
        return self.sum() / self.size

    def std(self) -> float:
        return np.sqrt(((self - self.mean()) ** 2).mean())

    @property
    def index(self) -> "Remote":
        return lazily(getattr, self, "index")

    def __getitem__(self, key: Any) -> "Remote":
        rows = key[0] if isinstance(key, tuple) else key
        is_by_piece = isinstance(rows, Remote) or (isinstance(rows, slice) and rows == slice(None))
        return Remote(self.pieces, operator.getitem, (self, key)) if is_by_piece else refuse()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        is_remote = [isinstance(value, Remote) for value in inputs]
        if method != "__call__" or keywords.keys() - {"out"} or not isinstance(keywords.get("out", [self])[0], Remote):
            refuse()
        if ufunc is np.matmul and is_remote[0]:
            return lazily(ufunc, *inputs).sum() if is_remote[1] else lazily(ufunc, *inputs)
        if not all(flag or np.ndim(value) == 0 for flag, value in zip(is_remote, inputs, strict=True)):
            refuse()
        return lazily(ufunc, *inputs)

    def __array_function__(self, function: Callable[..., Any], _: Any, args: tuple[Any, ...], keywords: Any) -> Any:
        if function in (np.sum, np.any, np.all, np.min, np.max, np.mean):
            return getattr(self, function.__name__)(*args[1:], **keywords)
        return lazily(function, *args) if function in (np.flatnonzero, np.ones_like) and not keywords else refuse()

    def __getattr__(self, name: str) -> Any:
        return refuse() if not name.startswith("_") else object.__getattribute__(self, name)

    __array__ = __iter__ = __bool__ = __float__ = __index__ = __contains__ = __setitem__ = refuse

    def __reduce__(self) -> NoReturn:
        raise OptionError("A fit whose rows are on a cluster cannot be pickled. Write it with save().")
