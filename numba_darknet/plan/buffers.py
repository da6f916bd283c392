"""The same launch on other buffers."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from numba_darknet.kernels.language import Buffer, Pointer
from numba_darknet.kernels.records import Record
from numba_darknet.targets.base import Launch


def moved(launch: Launch, moves: Mapping[Buffer, Buffer]) -> Launch:
    values = {field.name: getattr(launch, field.name) for field in fields(launch)}
    return replace(launch, **{name: _moved(value, moves) for name, value in values.items()})


def _moved(value: Any, moves: Mapping[Buffer, Buffer]) -> Any:
    if isinstance(value, Record):
        return type(value)(**{name: _moved(item, moves) for name, item in vars(value).items()})
    if isinstance(value, Pointer) and isinstance(value.memory, Buffer) and value.memory in moves:
        return replace(value, memory=moves[value.memory])
    return value
