"""What an activation is, how kernels apply one, and how a cfg finds it by name."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from numba_darknet.kernels.language import Vec, device
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.registration import Registered, caller, check_name
from numba_darknet.kernels.source import is_device, is_ours, reads_first_argument
from numba_darknet.kernels.validation import check_signature


class Activation(Record):
    """Kernels use it through `activate` and `slope_at`, and it is compiled into them.

    `constant` is a run-time value, so linear, relu and leaky share their kernels. The two callers
    pass it on to the functions that take it.
    """

    value: Callable[..., Vec]
    slope: Callable[..., Vec]
    constant: float
    call_value: Callable[[Any, Vec], Vec]
    call_slope: Callable[[Any, Vec, Vec], Vec]

    @classmethod
    def of(
        cls, value: Callable[..., Vec], slope: Callable[..., Vec], constant: float | None = None
    ) -> "Activation":
        if constant is None:
            return cls(value, slope, 0.0, _value, _slope)
        return cls(value, slope, constant, _value_with_constant, _slope_with_constant)

    @property
    def needs_input(self) -> bool:
        """Whether training must keep the input. Most slopes follow from the output alone."""
        return reads_first_argument(self.slope)


ACTIVATIONS: Registered[Activation] = Registered("activation")


def register_activation(
    name: str, value: Callable[..., Any], slope: Callable[..., Any], constant: float | None = None
) -> None:
    """Makes `activation=name` compute `y = value(x)`, whose derivative is `slope(x, y)`.

    Both are compiled as `@device` functions. With `constant`, they get it as a last argument.
    """
    check_name(name, "register_activation")
    last = [] if constant is None else ["constant"]
    for function, role, parameters in (value, "value", ["x"]), (slope, "slope", ["x", "y"]):
        if not isinstance(function, FunctionType) or (
            is_ours(function) and not is_device(function)
        ):
            raise caller().place.error(
                f"the {role} of {name} is not a Python function that can be compiled.",
                "Write it with def or lambda, from the functions in numba_darknet.extend.",
            )
        check_signature(function, f"the {role} of {name}", *parameters, *last)
    activation = Activation.of(device(value), device(slope), constant)
    ACTIVATIONS.add(name, activation)


@device
def activate(activation: Activation, x: Vec) -> Vec:
    return activation.call_value(activation, x)


@device
def slope_at(activation: Activation, x: Vec, y: Vec) -> Vec:
    return activation.call_slope(activation, x, y)


@device
def _value(activation: Activation, x: Vec) -> Vec:
    return activation.value(x)


@device
def _slope(activation: Activation, x: Vec, y: Vec) -> Vec:
    return activation.slope(x, y)


@device
def _value_with_constant(activation: Activation, x: Vec) -> Vec:
    return activation.value(x, activation.constant)


@device
def _slope_with_constant(activation: Activation, x: Vec, y: Vec) -> Vec:
    return activation.slope(x, y, activation.constant)
