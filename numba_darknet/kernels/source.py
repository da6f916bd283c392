"""What can be read from a kernel's Python code without a compiler.

A kernel's cache key and its machine code both come from `references`, so they always agree.
"""

import builtins
import dis
import linecache
from collections.abc import Callable
from functools import cache
from numbers import Real
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from numba_darknet.errors import DarknetError, Place
from numba_darknet.kernels.language import DEVICE_FUNCTIONS

# A name as the code spells it: `exp` is ("exp",), and `ex.exp` is ("ex", "exp").
Name = tuple[str, ...]

GUIDE = "docs/kernels.md lists what a kernel can use."
# Python's and NumPy's functions, with the words that take their place.
_REPLACEMENTS = {
    **{name: name for name in ("exp", "log", "sqrt", "tanh", "floor", "where")},
    **dict.fromkeys(("abs", "fabs", "absolute"), "absolute"),
    **dict.fromkeys(("min", "minimum"), "minimum"),
    **dict.fromkeys(("max", "maximum"), "maximum"),
    **dict.fromkeys(("float", "float32"), "real"),
    **dict.fromkeys(("expit", "sigmoid"), "logistic"),
    "clip": "clamp",
    "int": "integer",
}
# The starts of the names of Python's instructions that a kernel cannot have.
_REFUSED = {
    ("RAISE_VARARGS", "LOAD_ASSERTION_ERROR"): "raise or assert",
    ("BUILD_LIST", "BUILD_SET", "BUILD_MAP", "BUILD_CONST_KEY_MAP"): "make a list, set or dict",
    ("BUILD_SLICE", "BINARY_SLICE", "STORE_SLICE"): "take a slice",
    ("MAKE_FUNCTION",): "define a function or a comprehension",
    ("PUSH_EXC_INFO", "BEFORE_WITH"): "use try or with",
    ("IMPORT_NAME",): "import",
    ("STORE_GLOBAL", "STORE_DEREF"): "change a variable outside itself",
    ("STORE_ATTR",): "assign to a field; index it to store a value",
    ("YIELD_VALUE",): "yield",
}


def is_ours(thing: object) -> bool:
    """Whether a function or class is the package's own, and not a plugin's."""
    return str(getattr(thing, "__module__", "")).startswith("numba_darknet.")


def is_device(value: object) -> bool:
    return isinstance(value, FunctionType) and value in DEVICE_FUNCTIONS


def place_of(function: Callable[..., Any], line: int | None = None) -> Place:
    code = function.__code__
    return Place(Path(code.co_filename), line or code.co_firstlineno)


def mistake(place: Place, cause: str, fix: str) -> DarknetError:
    """An error that also shows the line of code."""
    line = linecache.getline(str(place.origin), place.line or 0).strip()
    return place.error(f"{cause}\n    {line}" if line else cause, fix)


@cache
def reads_first_argument(function: Callable[..., Any]) -> bool:
    name = function.__code__.co_varnames[0]
    # One instruction may load two variables.
    operands = (step.argval for step in dis.get_instructions(function))
    return any(name in (one if isinstance(one, tuple) else [one]) for one in operands)


@cache
def references(function: Callable[..., Any]) -> dict[Name, Any]:
    """The constants and functions that it names outside itself, as they are at its first use.

    A plugin's function is refused here if it has what the kernel language lacks.
    """
    code, scope = function.__code__, function.__globals__
    if is_ours(function):  # reading every instruction would delay each start
        return {(name,): scope[name] for name in code.co_names if name in scope}

    cells = (cell.cell_contents for cell in function.__closure__ or ())
    scope = vars(builtins) | scope | dict(zip(code.co_freevars, cells, strict=True))
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    found = {}
    for index, step in enumerate(steps):
        place = place_of(function, step.positions and step.positions.lineno)
        _check_instruction(step, place)
        if step.opname not in ("LOAD_GLOBAL", "LOAD_DEREF") or step.argval in code.co_cellvars:
            continue
        if step.argval not in scope:
            raise mistake(place, f"{step.argval} is not defined.", "Import it, or define it.")
        name: Name = (step.argval,)
        value = scope[step.argval]
        for after in steps[index + 1 :]:
            if not isinstance(value, ModuleType) or after.opname not in (
                "LOAD_ATTR",
                "LOAD_METHOD",
            ):
                break
            if not hasattr(value, after.argval):
                raise mistake(place, f"{'.'.join(name)} has no {after.argval}.", GUIDE)
            name, value = (*name, after.argval), getattr(value, after.argval)
        _check_reference(name, value, place)
        found[name] = value
    return found


def callees(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    return [value for value in references(function).values() if is_device(value)]


@cache
def check_no_recursion(function: Callable[..., Any], *callers: Callable[..., Any]) -> None:
    if function in callers:
        cause = f"{function.__name__} calls itself, and a kernel cannot."
        raise mistake(place_of(function), cause, "Write a loop instead.")
    if not is_ours(function):
        for callee in callees(function):
            check_no_recursion(callee, function, *callers)


def _check_instruction(step: dis.Instruction, place: Place) -> None:
    if step.opname == "BINARY_OP" and step.argrepr.startswith("**"):
        fix = "Write x * x for a square, and exp(p * log(x)) for another power."
        raise mistake(place, "a kernel cannot use **.", fix)
    for starts, action in _REFUSED.items():
        if step.opname.startswith(starts):
            raise mistake(place, f"a kernel cannot {action}.", GUIDE)


def _check_reference(name: Name, value: Any, place: Place) -> None:
    named_tuple = isinstance(value, type) and issubclass(value, tuple) and value is not tuple
    word = isinstance(value, FunctionType) and is_ours(value)
    if _is_constant(value) or is_device(value) or named_tuple or word or value is range:
        return
    spelt, own_name = ".".join(name), getattr(value, "__name__", "")
    if isinstance(value, FunctionType) and len(name) == 1 and own_name not in _REPLACEMENTS:
        cause = f"{spelt} is a plain Python function, which a kernel cannot call."
        raise mistake(place, cause, f"Put @device above the definition of {spelt}.")
    if (callable(value) and not isinstance(value, type)) or own_name in _REPLACEMENTS:
        fix = GUIDE
        if own_name in _REPLACEMENTS:
            fix = f"Use {_REPLACEMENTS[own_name]} from numba_darknet.extend."
        if isinstance(value, FunctionType):
            fix += " To call a function of your own, put @device above its definition."
        raise mistake(place, f"a kernel cannot call {spelt}.", fix)
    raise mistake(
        place,
        f"{spelt} is of type {type(value).__name__}, but a kernel's constants are numbers.",
        "Name the number itself. Pass an array among the arguments, as e.constant(array).",
    )


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if isinstance(value, tuple) else isinstance(value, Real)
