"""Checks on the work that a plugin's layer asks for, before any of it is compiled."""

from collections.abc import Callable
from numbers import Integral, Real
from types import FunctionType
from typing import Any

from numba_darknet.kernels.records import Record, declared
from numba_darknet.kernels.source import is_device, mistake, place_of
from numba_darknet.kernels.tensor import Extent


def check_signature(function: Callable[..., Any], role: str, *parameters: str) -> None:
    if function.__code__.co_argcount != len(parameters):
        raise mistake(
            place_of(function),
            f"{function.__name__} is {role}, so it is called with {len(parameters)} "
            f"argument{'s' * (len(parameters) > 1)}, but it takes {function.__code__.co_argcount}.",
            f"Give it the parameters ({', '.join(parameters)}).",
        )


def check_kernel(function: Any, role: str, *parameters: str) -> None:
    if not isinstance(function, FunctionType):
        raise TypeError(f"{role} must be a function marked @kernel, not {function!r}")
    if not is_device(function):
        cause = f"{function.__name__} is {role}, but it is a plain Python function."
        raise mistake(place_of(function), cause, "Put @kernel above its definition.")
    check_signature(function, role, *parameters)


def check_operands(arguments: object, over: object) -> None:
    if not isinstance(over, Extent):
        raise TypeError(f"work runs over an extent, such as e.output.extent, not over {over!r}")
    if not isinstance(arguments, Record):
        raise TypeError("a kernel's arguments must be a record: arguments(x=..., y=...)")
    _check_record(arguments)


def _check_record(record: Record) -> None:
    for name, kind in declared(record):
        value = getattr(record, name)
        if kind is not None:
            if not isinstance(value, Integral if kind is int else Real if kind is float else kind):
                raise TypeError(f"{name} is declared {kind.__name__}, but is {_described(value)}")
        elif isinstance(value, Record):
            _check_record(value)
        elif not (isinstance(value, int) or is_device(value)):
            raise TypeError(
                f"the argument {name} is {_described(value)}, but a kernel takes only numbers, "
                "tensors, arrays from the emitter, records and @device functions"
            )


def _described(value: object) -> str:
    if value is None:
        return "None (as e.input_delta() is when no earlier layer learns)"
    return f"of type {type(value).__name__}"
