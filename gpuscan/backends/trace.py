"""Run NumPy arithmetic on stand-ins, so that it writes itself out in another language."""

from typing import Any, Literal, NoReturn, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

Kind = Literal["int", "float", "bool"]
_UFUNCS = (
    "add",
    "subtract",
    "multiply",
    "divide",
    "maximum",
    "minimum",
    "reciprocal",
    "sqrt",
    "log",
    "greater_equal",
)
_REFUSAL = f"A bound may not branch, and may use only these of NumPy's functions: {', '.join(_UFUNCS)}"


class Writer(Protocol):
    """Writes one operation at a time, and hands back its own name for the result."""

    def constant(self, value: float) -> Any:
        """Write a float32 constant."""

    def apply(self, operation: str, kind: Kind, *operands: Any) -> Any:
        """Write a ufunc by its NumPy name, ``to_float``, or ``if_true`` (the second operand, else 0)."""


class Traced(NDArrayOperatorsMixin):
    """A value of the program being written."""

    def __init__(self, writer: Writer, name: Any, kind: Kind) -> None:
        self.writer = writer
        self.name = name
        self.kind = kind

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: "Traced | float") -> "Traced":
        if ufunc.__name__ not in _UFUNCS:
            raise TypeError(_REFUSAL)
        operands = [
            value if isinstance(value, Traced) else Traced(self.writer, self.writer.constant(value), "float")
            for value in inputs
        ]
        kinds = [operand.kind for operand in operands]
        if ufunc is np.multiply and kinds == ["bool", "float"]:
            return self._apply("if_true", "float", operands)
        if len(set(kinds)) > 1:
            raise TypeError(f"{ufunc.__name__} of {kinds} needs an explicit conversion")
        return self._apply(ufunc.__name__, "bool" if ufunc is np.greater_equal else kinds[0], operands)

    def __array__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise TypeError(_REFUSAL)

    __bool__ = __array__

    def astype(self, dtype: type[np.float32]) -> "Traced":
        """Convert to float32."""
        return self if self.kind == "float" else self._apply("to_float", "float", [self])

    def _apply(self, operation: str, kind: Kind, operands: list["Traced"]) -> "Traced":
        name = self.writer.apply(operation, kind, *(operand.name for operand in operands))
        return Traced(self.writer, name, kind)
