"""``stratalik fit --scheduler``: the connection, and the data that the workers read for themselves."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from ..runtime.errors import OptionError
from .reading import ReadOptions


@contextmanager
def client_keyword(address: str | None, fitter: ModuleType) -> Iterator[dict[str, Any]]:
    """What ``fit`` takes for the scheduler at this address, if there is one."""
    if address is None:
        yield {}
        return
    if "client" not in inspect.signature(fitter.fit).parameters:
        raise OptionError(f"--scheduler does not apply to the {fitter.MODEL.name} model.")
    from ..runtime.cluster.workers import connect

    with connect(address) as client:
        yield {"client": client}


def is_read_by_workers(data: str, keywords: dict[str, Any], options: ReadOptions) -> bool:
    """Parquet is, unless the workers are only to refit replicates. Any other file is read here and sent."""
    is_parquet = data.lower().endswith((".parquet", ".pq")) or "://" in data or (data != "-" and Path(data).is_dir())
    if not (is_parquet and "client" in keywords) or "design" in keywords or keywords.get("plug_in") == "bootstrap":
        return False
    if options != ReadOptions():
        raise OptionError("With --scheduler, Parquet columns are taken as they are stored, so leave out file options.")
    return True
