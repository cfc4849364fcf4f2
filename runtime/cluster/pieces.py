"""Run a function on every piece of the data, and bring back only what is small.

Each task is a function of the results of earlier ones and of nothing else. So if a worker dies, Dask computes what it
held again, and gets the same.
"""

import operator
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..errors import ClusterError, StratalikError
from ..remote import Combine, Remote, Unanswered, answering, lazily
from .outlines import outline, stand_in
from .shipping import Source, Stored, dumps, frozen, pack, unpack
from .shuffling import regrouped
from .workers import Workers


@dataclass(frozen=True)
class _Held:
    value: Any
    reply: bytes

    def __sizeof__(self) -> int:
        """Dask keeps tasks beside large inputs, and writes those to disk when a worker runs short of memory."""
        return self._size

    @cached_property
    def _size(self) -> int:
        message, *buffers = frozen(self.value)
        arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
        return len(message) + sum({array.ctypes.data: array.size for array in arrays}.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return _thawed, (self.reply, *frozen(self.value))


def _thawed(reply: bytes, message: bytes, *buffers: Any) -> _Held:
    return _Held(pickle.loads(message, buffers=buffers), reply)


@np.errstate(all="ignore")
def _work(message: bytes, *needs: Any) -> _Held | bytes:
    """The reply is an error, an unanswered question, or an entry for each of ``combines``."""
    function, args, combines, answers = unpack(message, [n.value if isinstance(n, _Held) else n for n in needs])
    reply: Any
    try:
        with answering(answers):
            value = function(*args)
        entries = list(zip(value if len(combines) > 1 else [value], combines, strict=True))
        kept = [None if combine else entry for entry, combine in entries]
        reply = [entry if combine else outline(entry) for entry, combine in entries]
    except (StratalikError, Unanswered) as error:  # returned, since Dask would log it as a failure
        kept, reply = [], error
    return dumps(reply) if all(combines) else _Held(kept, dumps(reply))


def _reply(held: _Held) -> bytes:
    return held.reply


def _sums(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return table.groupby(keys, sort=False, as_index=False).sum()


def _labelled_sums(values: np.ndarray, *keys: np.ndarray) -> pd.DataFrame:
    named = {f"key {n}": key for n, key in enumerate(keys)}
    return _sums(pd.DataFrame(values, dtype=float).rename(columns=str).assign(**named), list(named))


def _totals(table: pd.DataFrame, keys: list[str]) -> np.ndarray:
    return _sums(table, keys).drop(columns=keys).to_numpy()


def _table(held: _Held) -> pd.DataFrame:
    return held.value[0]


@dataclass(frozen=True)
class Pieces:
    workers: Workers
    count: int

    def of(self, futures: Sequence[Any]) -> Any:
        """The stand-in for some results that are on the workers, one for each piece."""
        return Remote(self, operator.getitem, ([Stored(futures)], 0))

    def map(self, function: Callable[..., Any], args: tuple[Any, ...], combines: Sequence[Combine | None] = ()) -> Any:
        """As ``remote.mapped`` describes."""
        futures, replies = self.replies(function, args, combines := combines or [None])
        for error in (reply for reply in replies if isinstance(reply, StratalikError)):
            raise error
        return self.results(futures, replies, combines)

    def replies(
        self, function: Callable[..., Any], args: tuple[Any, ...], combines: Sequence[Combine | None]
    ) -> tuple[list[Any], list[Any]]:
        """The tasks and their replies, once all have finished or one has an error."""
        answers: list[Any] = []
        while True:
            futures, replies = self._round((function, args, [bool(c) for c in combines], answers), not all(combines))
            questions = [reply.args for reply in replies if isinstance(reply, Unanswered)]
            if not questions or any(isinstance(reply, StratalikError) for reply in replies):
                return futures, replies
            if len(questions) < self.count or len({place for _, _, place in questions}) > 1:
                raise ClusterError("The pieces of the data could not be treated alike. Fit without client=.")
            _, combine, place = questions[0]
            answers.append((place, combine([value for value, _, _ in questions])))

    def results(self, futures: list[Any], replies: list[Any], combines: Sequence[Combine | None]) -> Any:
        kept, found = Stored(futures), []
        for n, (combine, *entries) in enumerate(zip(combines, *replies, strict=True)):
            found.append(combine(entries) if combine else stand_in(entries, Remote(self, operator.getitem, (kept, n))))
        return tuple(found) if len(combines) > 1 else found[0]

    def summed_by(self, values: Any, keys: Sequence[Any]) -> Any:
        """The totals of the rows that share their keys, in whichever pieces they are. Each total is in one piece."""
        futures, _ = self.replies(_labelled_sums, (values, *keys), [None])
        tables, names = self.workers.submit(_table, futures), [f"key {n}" for n in range(len(keys))]
        (blank,) = self.workers.gather(self.workers.submit(pd.DataFrame.head, tables[:1], [0]))
        return lazily(_totals, self.of(regrouped(self.workers, tables, blank, names, self.count)), names)

    def _round(self, work: tuple[Any, ...], keeps: bool) -> tuple[list[Any], list[Any]]:
        message, needs = pack(work)
        columns = [[self.workers.source(n)] * self.count if isinstance(n, Source) else n.futures for n in needs]
        futures = self.workers.submit(_work, [message] * self.count, *columns)
        replies = self.workers.gather(self.workers.submit(_reply, futures) if keeps else futures)
        return futures, list(map(pickle.loads, replies))
