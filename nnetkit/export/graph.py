"""Collects ONNX operators. A value is the name of a tensor."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

FLOAT, INT64, DOUBLE = 1, 7, 11  # ONNX's element types
_END = 2**62

Operand = str | int | float | list[int] | np.ndarray
Shapes = dict[str, Sequence[int | str]]


class Operator(NamedTuple):
    kind: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Body(NamedTuple):
    """A graph as an attribute of an operator. It may use the constants of the outer graph."""

    operators: list[Operator]
    inputs: Shapes
    outputs: Shapes


class OnnxGraph:
    """`graph("Add", a, b)` adds an operator, and returns the name of its result."""

    def __init__(self, outer: OnnxGraph | None = None) -> None:
        self.operators: list[Operator] = []
        self.constants: dict[str, np.ndarray] = outer.constants if outer else {}
        self._numbers: count[int] = outer._numbers if outer else count()
        self._constant_names: dict[object, str] = outer._constant_names if outer else {}

    def name(self, hint: str) -> str:
        return f"{hint}_{next(self._numbers)}"

    def constant(self, value: Operand) -> str:
        """Floats become float32, and integers int64."""
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" and array.size else np.int64)
        key = (array.dtype.kind, array.shape, array.tobytes())
        if key not in self._constant_names:
            self._constant_names[key] = self.name("constant")
            self.constants[self._constant_names[key]] = array
        return self._constant_names[key]

    def __call__(self, kind: str, *operands: Operand, named: str = "", **attributes: Any) -> str:
        output = named or self.name(kind)
        self.operators.append(Operator(kind, [*map(self.constant, operands)], [output], attributes))
        return output

    def fold(self, kind: str, operands: Sequence[str]) -> str:
        """Combine any number of operands with an operator that takes two."""
        result = operands[0]
        for operand in operands[1:]:
            result = self(kind, result, operand)
        return result

    def concat(self, values: Sequence[str], axis: int = 1) -> str:
        return values[0] if len(values) == 1 else self("Concat", *values, axis=axis)

    def rows(self, value: str, start: int, end: int = 0, step: int = 1) -> str:
        """`end` counts back from the last row, and 0 takes them all."""
        if (start, end, step) == (0, 0, 1):
            return value
        return self("Slice", value, [start], [end or _END], [0], [step])

    def cols(self, value: str, start: int, count: int) -> str:
        return self("Slice", value, [start], [start + count], [-1])

    def scaled(self, value: str, factor: float) -> str:
        return value if factor == 1 else self("Mul", value, float(factor))

    def column(self, vector: str) -> str:
        """Integers or truth values as one column of floats."""
        return self("Unsqueeze", self("Cast", vector, to=FLOAT), [1])

    def where(self, mask: str, chosen: Operand, otherwise: Operand = 0.0) -> str:
        return self("Where", self("Greater", mask, 0.0), chosen, otherwise)

    def height(self, value: str) -> str:
        return self("Gather", self("Shape", value), 0)

    def needed_for(self, outputs: Iterable[str]) -> tuple[list[Operator], set[str]]:
        """The operators that lead to the outputs, and every value that they use."""
        used, kept = set(outputs), []
        for operator in reversed(self.operators):
            if not used.isdisjoint(operator.outputs):
                kept.append(operator)
                inner = getattr(operator.attributes.get("body"), "operators", [])
                used.update(name for each in (operator, *inner) for name in each.inputs)
        return kept[::-1], used
