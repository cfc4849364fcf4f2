"""What a generated module tells the runtime about its model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .kernels import Point, Shard, Space
from .support import Support


@dataclass(frozen=True)
class Kernel:
    run: Callable[[Shard, Point, Space], None]
    slots: int  # columns of ``Space.work`` that it uses
    vectors: int  # rows of ``Space.vectors``
    integrates: bool  # whether it runs a quadrature over the effect


@dataclass(frozen=True)
class CompiledModel:
    name: str
    response: Support
    parameters: Mapping[str, Support]
    columns: Mapping[str, Support]
    certain_ends: tuple[str, ...]  # a stratum whose responses are all at one of these ends has no information
    kernels: Mapping[str, Kernel]  # NAME holds the plug-in; NAME_tied exists if the likelihood depends on it
