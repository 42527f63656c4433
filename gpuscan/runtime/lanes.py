"""32 floats as one value in compiled code, for loops that LLVM does not put into SIMD lanes by itself.

They fill several registers, so a long formula keeps the processor busy. They take +, -, * and /, also with a
number. Nothing here checks an index.
"""

import math
import operator
from collections.abc import Callable
from inspect import signature
from typing import Any, TypeAlias

import numba.extending
from llvmlite import ir
from numba.core import cgutils, types

from gpuscan.runtime.jit import intrinsic

LANES = 32
PARTS = 8
"""A sum of products is kept in so many parts, which fill one 512-bit register."""
MAX_EXPONENT = 100.0

Lanes: TypeAlias = Any

_VECTOR, _PARTS = (ir.VectorType(ir.DoubleType(), count) for count in (LANES, PARTS))
_INT = ir.IntType(64)
_FUSED = ("contract",)
_extending: Any = numba.extending


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@_extending.register_model(_LanesType)
class _LanesModel(_extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _LanesType()


def _pick(builder: Any, first: Any, second: Any, places: Any) -> Any:
    """The elements at these places of the two vectors, end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(places))(list(places)))


def _plain(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A contiguous array as a pointer, an integer as 64 bits, and a float in every lane."""
    if isinstance(kind, types.Array):
        assert kind.layout == "C"
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.int64)
    if isinstance(kind, types.Float):
        first = builder.insert_element(_VECTOR(None), value, _INT(0))
        return _pick(builder, first, first, [0] * LANES)
    return value


def _lowering(write: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, called: Any, values: Any) -> Any:
        return write(
            builder, *(_plain(context, builder, *each) for each in zip(called.args, values, strict=True))
        )

    return lower


def _instruction(returns: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make `write(builder, *arguments)` callable from Numba, without the builder."""

    def decorate(write: Callable[..., Any]) -> Any:
        def typer(_context: Any, *kinds: Any) -> Any:
            return returns(*kinds), _lowering(write)

        typer.__signature__ = signature(write)  # type: ignore[attr-defined]
        return intrinsic(typer)

    return decorate


def _add_operator(operation: Callable[..., Any], name: str) -> None:
    operands = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]
    _extending.type_callable(operation)(lambda _context: lambda a, b: _LANES if (a, b) in operands else None)
    for kinds in operands:
        _extending.lower_builtin(operation, *kinds)(
            _lowering(lambda builder, a, b: getattr(builder, name)(a, b, flags=_FUSED))
        )


_add_operator(operator.add, "fadd")
_add_operator(operator.sub, "fsub")
_add_operator(operator.mul, "fmul")
_add_operator(operator.truediv, "fdiv")


def _at(builder: Any, floats: Any, index: Any, kind: Any) -> Any:
    return builder.gep(builder.bitcast(floats, kind.as_pointer()), [index])


def _all(value: float) -> Any:
    return _VECTOR([value] * LANES)


def _greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _fold(builder: Any, values: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while half := values.type.count // 2:
        values = combine(*(_pick(builder, values, values, range(at, at + half)) for at in (0, half)))
    return builder.extract_element(values, _INT(0))


@intrinsic
def has_wide_registers(_typing_context: Any) -> Any:
    """Whether the code is compiled for AVX-512, whose registers hold eight of these values and not two."""

    def emit(context: Any, *_: Any) -> Any:
        return context.get_constant(types.boolean, "+avx512f" in context.codegen().magic_tuple()[2])

    return types.boolean(), emit


@_instruction(_LANES)
def filled(builder: Any, number: Any) -> Any:
    return number


@_instruction(_LANES)
def load(builder: Any, rows: Any, row: Any) -> Any:
    """Of rows[:, LANES]."""
    return builder.load(_at(builder, rows, row, _VECTOR), align=8)


@_instruction(types.void)
def store(builder: Any, rows: Any, row: Any, values: Any) -> None:
    builder.store(values, _at(builder, rows, row, _VECTOR), align=8)


@_instruction(_LANES)
def if_positive(builder: Any, test: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", test, _all(0.0)), then, otherwise)


@_instruction(_LANES)
def greater(builder: Any, a: Any, b: Any) -> Any:
    return _greater(builder, a, b)


@_instruction(_LANES)
def magnitude(builder: Any, values: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fabs.v32f64"), [values])


@_instruction(types.float64)
def total(builder: Any, values: Any) -> Any:
    return _fold(builder, values, builder.fadd)


@_instruction(types.float64)
def product(builder: Any, values: Any) -> Any:
    return _fold(builder, values, builder.fmul)


@_instruction(types.float64)
def largest(builder: Any, values: Any) -> Any:
    return _fold(builder, values, lambda a, b: _greater(builder, a, b))


@_instruction(_LANES)
def decay(builder: Any, values: Any) -> Any:
    """exp(-x) to 14 digits, for x from 0 up. It stays at its value for MAX_EXPONENT."""

    def times_plus(a: Any, b: Any, c: Any) -> Any:
        return builder.fadd(builder.fmul(a, b, flags=_FUSED), c, flags=_FUSED)

    x = _greater(builder, builder.fneg(values), _all(-MAX_EXPONENT))
    # Adding this rounds to a whole number, and leaves the exponent of that power of 2 in the lowest bits.
    rounder, integers = _all(1.5 * 2**52 + 1023), ir.VectorType(_INT, LANES)
    rounded = times_plus(x, _all(1 / math.log(2)), rounder)
    power = times_plus(builder.fsub(rounded, rounder), _all(-math.log(2)), x)
    terms = [_all(1 / math.factorial(degree)) for degree in range(12)]
    while len(terms) > 3:  # Estrin's scheme, whose steps do not wait for each other
        terms = [times_plus(terms[i + 1], power, terms[i]) for i in range(0, len(terms), 2)]
        power = builder.fmul(power, power)
    series = times_plus(times_plus(terms[2], power, terms[1]), power, terms[0])
    scale = builder.shl(builder.bitcast(rounded, integers), integers([52] * LANES))
    return builder.fmul(series, builder.bitcast(scale, _VECTOR))


@_instruction(types.void)
def add_products(builder: Any, sums: Any, row: Any, a: Any, b: Any) -> None:
    """Add the products of the lanes to a row of sums[:, PARTS]."""
    place = _at(builder, sums, row, _PARTS)
    parts = builder.load(place, align=8)
    for at in range(0, LANES, PARTS):
        factors = (_pick(builder, each, each, range(at, at + PARTS)) for each in (a, b))
        parts = builder.fadd(parts, builder.fmul(*factors, flags=_FUSED), flags=_FUSED)
    builder.store(parts, place, align=8)


@_instruction(types.float64)
def take_sum(builder: Any, sums: Any, row: Any) -> Any:
    """Add up a row of sums[:, PARTS], and clear it."""
    place = _at(builder, sums, row, _PARTS)
    parts = builder.load(place, align=8)
    builder.store(_PARTS(None), place, align=8)
    return _fold(builder, parts, builder.fadd)


@_instruction(types.void)
def transpose(builder: Any, floats: Any, starts: Any, rows: Any) -> None:
    """Set rows[i, lane] to floats[starts[lane] + i], for the first PARTS rows and all lanes."""
    for first in range(0, LANES, PARTS):
        places = (builder.load(builder.gep(starts, [_INT(first + lane)])) for lane in range(PARTS))
        square = [
            builder.load(_at(builder, builder.gep(floats, [at]), _INT(0), _PARTS), align=8) for at in places
        ]
        for bit in (1, 2, 4):  # swap this bit of the row's number with that of the column's
            low = [PARTS + (i ^ bit) if i & bit else i for i in range(PARTS)]
            for i in range(PARTS):
                if not i & bit:
                    both = square[i], square[i + bit]
                    square[i] = _pick(builder, *both, low)
                    square[i + bit] = _pick(builder, *both, [place + bit for place in low])
        for i, row in enumerate(square):
            builder.store(row, _at(builder, rows, _INT((i * LANES + first) // PARTS), _PARTS), align=8)
