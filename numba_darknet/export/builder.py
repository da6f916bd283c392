"""A list of ONNX operations and their constants, kept as plain Python until it is written."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

BATCH = 0  # in a Reshape: keep this axis, whatever its length
# A value's name, or a constant: a float becomes float32 and a list int64. "" omits an input.
Operand = str | float | list[int] | NDArray[Any]


class Operation(NamedTuple):
    kind: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]


@dataclass
class Builder:
    """`scope` starts every new name, so that a viewer shows which layer a value belongs to."""

    scope: str = ""
    operations: list[Operation] = field(default_factory=list)
    constants: dict[str, NDArray[Any]] = field(default_factory=dict)

    def __call__(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        """Appends one operation and returns the name of its result."""
        output = f"{self.scope}/{kind}_{len(self.operations)}"
        inputs = [self._named(operand) for operand in operands]
        self.operations.append(Operation(kind, inputs, output, attributes))
        return output

    def expose(self, value: str, name: str) -> None:
        self.operations.append(Operation("Identity", [value], name, {}))

    def slice(self, x: str, axis: int, start: int, end: int) -> str:
        return self("Slice", x, [start], [end], [axis])

    def cut(self, x: str, axis: int, *ends: int) -> list[str]:
        """The runs that follow each other from 0 to each of `ends`."""
        return [self.slice(x, axis, start, end) for start, end in pairwise((0, *ends))]

    def affine(self, x: str, factor: float, term: float = 0.0) -> str:
        x = x if factor == 1 else self("Mul", x, factor)
        return x if term == 0 else self("Add", x, term)

    def _named(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        name = f"{self.scope}/constant_{len(self.constants)}"
        if isinstance(operand, np.ndarray):
            self.constants[name] = operand
        else:
            kind = np.int64 if isinstance(operand, list) else np.float32
            self.constants[name] = np.array(operand, kind)
        return name
