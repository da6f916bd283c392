"""The buffers that a launch names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numba_darknet.kernels.language import Buffer, Pointer
from numba_darknet.kernels.records import Record, pointers_in
from numba_darknet.targets.base import Launch


def buffers_of(launch: Launch) -> list[Buffer]:
    memories = (pointer.memory for pointer in pointers_in(launch.job))
    return [memory for memory in memories if isinstance(memory, Buffer)]


def moved(launch: Launch, moves: Mapping[Buffer, Buffer]) -> Launch:
    """The same launch on other buffers."""
    return replace(launch, job=_moved(launch.job, moves))


def _moved(value: Any, moves: Mapping[Buffer, Buffer]) -> Any:
    if isinstance(value, Record):
        return type(value)(**{name: _moved(item, moves) for name, item in vars(value).items()})
    if isinstance(value, Pointer) and isinstance(value.memory, Buffer) and value.memory in moves:
        return replace(value, memory=moves[value.memory])
    return value
