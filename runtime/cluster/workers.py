"""The user's Dask client, checked, and with its failures put in our terms."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from operator import length_hint
from typing import Any

from ..errors import ClusterError, OptionError, StratalikError
from .shipping import Source, dumps, pack, unpack

try:
    import dask
    import distributed
except ModuleNotFoundError as error:
    raise OptionError("A cluster needs Dask. Install it with: pip install 'stratalik[cluster]'") from error

# Data in memory go inside their tasks, so that the scheduler can send them again if a worker dies.
_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1 PB", "dataframe.convert-string": False}
_TASKS_A_THREAD = 4


def connect(address: str) -> Any:
    try:  # a client that is given a malformed address takes a minute to close, and with none starts its own cluster
        distributed.comm.get_address_host_port(address, strict=False)
        return distributed.Client(address, set_as_default=False)
    except ValueError as error:
        raise OptionError(f"{address!r} is not a scheduler's address, such as tcp://127.0.0.1:8786.") from error
    except TypeError as error:
        raise ClusterError(f"Dask's configuration lacks what it needs to reach {address!r}: {error}") from error
    except OSError as error:
        raise ClusterError(f"No Dask scheduler answers at {address!r}.") from error


def _same(value: Any) -> Any:
    return value


def _run_batch(items: bytes, message: bytes, *needs: Any) -> bytes:
    try:
        return dumps(list(map(unpack(message, needs), pickle.loads(items))))
    except StratalikError as error:
        return dumps(error)


class Workers:
    def __init__(self, client: Any) -> None:
        if not isinstance(client, distributed.Client) or client.asynchronous:
            raise OptionError(f"client must be a dask.distributed.Client that is not asynchronous, not {client!r:.80}.")
        self.client, self._sources = client, dict[Source, Any]()
        with self.working():
            self.threads = max(sum(client.nthreads().values()), 1)  # a cluster that adapts may start with none

    @contextmanager
    def working(self) -> Iterator[None]:
        if self.client.status != "running":
            raise ClusterError("The Dask client is closed. A fit that was made with it keeps only its estimates.")
        try:
            with dask.config.set(_SETTINGS):
                yield
        except distributed.KilledWorker as error:
            raise ClusterError("Workers keep dying on one task. They may need more memory.") from error
        except (CancelledError, distributed.comm.CommClosedError) as error:
            raise ClusterError("The cluster was restarted or lost, and with it the work so far.") from error

    def submit(self, function: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
        with self.working():
            return self.client.map(function, *columns, pure=False)

    def gather(self, futures: list[Any]) -> list[Any]:
        with self.working():
            return self.client.gather(futures)

    def place(self, values: Sequence[Any]) -> list[Any]:
        """Futures for values that are in this process."""
        return self.submit(_same, values)

    def source(self, module: Source) -> Any:
        if module not in self._sources:
            (self._sources[module],) = self.place([module])
        return self._sources[module]

    def run_all(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """The function's results in order. It is sent once, and items are taken only as the workers need them."""
        message, needs = pack(function)
        shared = [*self.place([message]), *(self.source(need) for need in needs if isinstance(need, Source))]
        most, waiting = _TASKS_A_THREAD * self.threads, deque[Any]()
        size, items = -(-length_hint(items) // most) or 1, iter(items)
        while True:
            while len(waiting) < most and (batch := list(islice(items, size))):
                waiting += self.submit(_run_batch, [dumps(batch)], *([future] for future in shared))
            if not waiting:
                return
            if isinstance(results := pickle.loads(self.gather([waiting.popleft()])[0]), StratalikError):
                raise results
            yield from results
