"""Checks a plugin's layer class, and points the errors in its methods at the plugin's own line."""

import traceback
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

from numba_darknet.errors import DarknetError, Place
from numba_darknet.graph.layer import Layer, Param, Shape
from numba_darknet.graph.options import unreadable_keys
from numba_darknet.kernels.registration import caller, module_of
from numba_darknet.kernels.source import mistake

_METHODS = "sources", "shape", "params", "flops", "emit_forward", "emit_backward"


def adopt(layer: type[Layer]) -> None:
    origin = caller()
    taken = {*dir(Layer), "section", "index"}
    for name in {field.name for field in fields(layer)} - {field.name for field in fields(Layer)}:
        if name in taken:
            cause = f"{layer.__name__} cannot have a field {name}, since Layer uses that name."
            raise origin.place.error(cause, f"Call the field {name}_. Its key is still {name}.")
    for key in unreadable_keys(layer):
        raise origin.place.error(
            f"the key {key} of {layer.__name__} has a type that a cfg cannot hold.",
            "Use int, float, bool, str, tuple[int, ...] or tuple[float, ...].",
        )
    for name in _METHODS:
        setattr(layer, name, _guarded(getattr(layer, name), name, origin.place))


def _guarded(method: Callable[..., Any], name: str, fallback: Place) -> Callable[..., Any]:
    @wraps(method)
    def guarded(layer: Layer, *arguments: Any) -> Any:
        try:
            return _checked(name, method(layer, *arguments))
        except (DarknetError, MemoryError):
            raise
        except Exception as error:
            modules = {base.__module__ for base in type(layer).__mro__} - {"builtins"}
            own = [
                Place(Path(frame.f_code.co_filename), line)
                for frame, line in traceback.walk_tb(error.__traceback__)
                if module_of(frame) in modules and not module_of(frame).startswith("numba_darknet.")
            ]
            cause = f"{type(error).__name__} in {name}: {str(error).rstrip('.')}."
            fix = f"It arose for the {layer.title}."
            raise mistake(own[-1] if own else fallback, cause, fix) from error

    return guarded


def _checked(name: str, result: Any) -> Any:
    if name == "shape":
        if not (isinstance(result, tuple) and len(result) == 3 and _whole(result)):
            raise TypeError(f"it must return Shape(c, h, w) of integers, not {result!r}")
        return Shape(*result)
    if name == "params":
        if not (isinstance(result, list | tuple) and all(isinstance(p, Param) for p in result)):
            raise TypeError(f"it must return a list of Param, not {result!r}")
        for param in result:
            if not (isinstance(param.shape, tuple) and _whole(param.shape) and param.size > 0):
                raise TypeError(f"the shape of {param.name} must be a tuple of sizes, like (x.c,)")
        if len({param.name for param in result}) < len(result):
            raise ValueError("two parameters have the same name")
    return result


def _whole(numbers: tuple[Any, ...]) -> bool:
    return all(isinstance(number, int) for number in numbers)
