"""Pickle work for another machine, which has stratalik but none of this one's files."""

import hashlib
import io
import operator
import pickle
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import cloudpickle
import platformdirs
from numba.core.dispatcher import Dispatcher

from ..compiled import CompiledModel, _imported, import_file
from ..errors import GenerationError
from ..estimation.problem import Problem
from ..remote import Remote

_importing = threading.Lock()
_modules: dict[str, Any] = {}  # those of users that this process has sent or received, by key


@dataclass(frozen=True, eq=False)
class Source:
    """A user's generated module, which a worker keeps in its own cache folder."""

    name: str
    text: str
    key: str

    def model(self, attribute: str) -> CompiledModel:
        with _importing:
            if self.key not in _modules:
                path = platformdirs.user_cache_path("stratalik") / self.key / f"{self.name}.py"
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with NamedTemporaryFile(dir=path.parent, delete=False) as draft:  # workers may share a disk
                        draft.write(self.text.encode())
                    Path(draft.name).replace(path)
                _modules[self.key] = import_file(f"{self.name}_{self.key}", str(path))
            return getattr(_modules[self.key], attribute)


@cache
def _source(module: Any, docstring: str) -> Source:
    path = Path(module.__file__)
    text = path.read_text("utf-8") if path.exists() else ""
    if not text or docstring.replace("\\", "") not in text.replace("\\", ""):
        raise GenerationError(f"{path} has changed since it was imported, so cannot go to the workers. Reload it.")
    _modules[key := hashlib.sha256(text.encode()).hexdigest()[:16]] = module
    return Source(path.stem, text, key)


class Stored:
    """What is already on the workers: a future for each piece."""

    def __init__(self, futures: Sequence[Any]) -> None:
        self.futures = futures


def _named(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def _restored(kind: type, state: dict[str, Any]) -> Any:
    made: Any = object.__new__(kind)
    vars(made).update(state)
    return made


class _Portable(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CompiledModel) and (reference := value.__reduce__())[0] is _imported:
            name, _, attribute = reference[1]
            if name.startswith("stratalik.generated."):
                return reference
            return Source.model, (_source(sys.modules[name], sys.modules[name].__doc__ or ""), attribute)
        if isinstance(value, Dispatcher) and value.__module__.startswith("stratalik."):  # a copy would compile again
            return _named, (value.__module__, value.__name__)
        return super().reducer_override(value)


class _Packer(_Portable):
    """This one also leaves out whatever is on the workers already."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.needs: dict[Stored | Source, int] = {}

    def persistent_id(self, value: Any) -> int | None:
        return self.needs.setdefault(value, len(self.needs)) if type(value) in (Stored, Source) else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Remote):
            return value.function, value.args
        is_ours = is_dataclass(value) and type(value).__module__.startswith("stratalik.")
        return (
            _fields_of(value) if is_ours and not isinstance(value, CompiledModel) else super().reducer_override(value)
        )


def _fields_of(value: Any) -> Any:
    """Without what is cached, which is about the whole data. A stand-in becomes the object that it stands for."""
    if (origin := vars(value).get("_origin")) is not None:
        return operator.getitem, ([origin], 0)
    if (type(value).__getstate__, type(value).__reduce__) != (object.__getstate__, object.__reduce__):
        return NotImplemented
    kind = type(value)
    state = {name: v for name, v in vars(value).items() if not isinstance(getattr(kind, name, None), cached_property)}
    return _restored, (kind, state | (value.by_stratum if isinstance(value, Problem) else {}))


def dumps(value: Any) -> bytes:
    _Portable(file := io.BytesIO()).dump(value)
    return file.getvalue()


def frozen(value: Any) -> list[Any]:
    """The message, and then the memory of its arrays, which is not copied."""
    buffers: list[pickle.PickleBuffer] = []
    _Portable(file := io.BytesIO(), buffer_callback=buffers.append).dump(value)
    return [file.getvalue(), *buffers]


def pack(value: Any) -> tuple[bytes, list[Stored | Source]]:
    """The message, and what it refers to."""
    (packer := _Packer(file := io.BytesIO())).dump(value)
    return file.getvalue(), list(packer.needs)


def unpack(message: bytes, needs: Sequence[Any]) -> Any:
    class Unpacker(pickle.Unpickler):
        persistent_load: Callable[[int], Any] = staticmethod(needs.__getitem__)

    return Unpacker(io.BytesIO(message)).load()
