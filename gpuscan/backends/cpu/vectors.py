"""512-bit vectors in LLVM's language, for Numba intrinsics. LLVM lowers them to what the processor has."""

from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from gpuscan.backends.trace import Kind, Traced
from gpuscan.runtime.arrays import Integers

LANES = 16
INT = ir.IntType(32)
INTS = ir.VectorType(INT, LANES)
FLOATS = ir.VectorType(ir.FloatType(), LANES)


def vector_code(returns: Any = types.void, constants: int = 0) -> Callable[[Callable[..., Any]], Any]:
    """Make `write(code, *arguments)` callable from Numba. Arrays arrive as pointers, integers as 64 bits.

    The first `constants` arguments must be known when the caller is compiled, and arrive as Python values.
    """

    def decorate(write: Callable[..., Any]) -> Any:
        def typer(_context: Any, *argument_types: Any) -> Any:
            def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
                def plain(kind: Any, value: Any) -> Any:
                    if isinstance(kind, types.Array):
                        return context.make_array(kind)(context, builder, value).data
                    return context.cast(builder, value, kind, types.int64)

                known = [kind.literal_value for kind in argument_types[:constants]]
                arguments = map(plain, argument_types[constants:], values[constants:])
                return write(Code(builder, context.codegen().magic_tuple()[2]), *known, *arguments)

            return returns(*argument_types), generate

        typer.__signature__ = signature(write)  # type: ignore[attr-defined]
        return intrinsic(prefer_literal=constants > 0)(typer)

    return decorate


class Code:
    """Writes vector instructions. It is also the `trace.Writer` of the screen's bounds."""

    def __init__(self, builder: Any, features: str) -> None:
        self.builder = builder
        self.avx512 = "+avx512f" in features
        self._byte_products = "+avx512vnni" in features

    def at(self, pointer: Any, index: Any) -> Any:
        """The pointer `index` elements on."""
        return self.builder.gep(pointer, [ir.IntType(64)(index) if isinstance(index, int) else index])

    def times(self, value: Any, factor: int) -> Any:
        return self.builder.mul(value, value.type(factor))

    def load(self, pointer: Any, index: Any = 0, kind: Any = INTS) -> Any:
        return self.builder.load(self.builder.bitcast(self.at(pointer, index), kind.as_pointer()), align=1)

    def load_first(self, pointer: Any, index: Any, count: Any) -> Any:
        """Up to LANES words, and zeros in the lanes from `count` on, whose memory is not touched."""
        builder = self.builder
        wanted = builder.icmp_signed("<", INTS(list(range(LANES))), self.splat(builder.trunc(count, INT)))
        vector = builder.bitcast(self.at(pointer, index), INTS.as_pointer())
        return self.call("llvm.masked.load.v16i32.p0", INTS, vector, INT(4), wanted, INTS(None))

    def store(self, value: Any, pointer: Any, index: Any = 0) -> None:
        self.builder.store(
            value, self.builder.bitcast(self.at(pointer, index), value.type.as_pointer()), align=1
        )

    def prefetch(self, pointer: Any, index: Any) -> None:
        """Start to load a cache line. Any address is safe."""
        reading, nearest_cache, data = INT(0), INT(3), INT(1)
        self.call("llvm.prefetch.p0", ir.VoidType(), self.at(pointer, index), reading, nearest_cache, data)

    def splat(self, value: Any, kind: Any = INTS) -> Any:
        """A vector with the value in every lane."""
        if isinstance(value, int | float):
            return kind([kind.element(value)] * kind.count)
        first = self.builder.insert_element(kind(None), value, INT(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(INT, kind.count)(None))

    def variable(self, value: Any) -> Any:
        """A value that a loop updates; LLVM keeps it in a register."""
        return cgutils.alloca_once_value(self.builder, value)

    def scalar(self, values: Any, index: Any) -> Any:
        """One float of an array, traced, in every lane."""
        return Traced(self, self.splat(self.load(values, index, FLOATS.element), FLOATS), "float")

    def sums(self, count: Any, n_terms: int, terms: Callable[[Any], Sequence[Any]]) -> list[Any]:
        """Add up each of the traced terms over a range."""
        builder = self.builder
        totals = [self.variable(FLOATS(None)) for _ in range(n_terms)]
        with cgutils.for_range(builder, count) as loop:
            for total, term in zip(totals, terms(loop.index), strict=True):
                builder.store(builder.fadd(builder.load(total), term.name), total)
        return [Traced(self, builder.load(total), "float") for total in totals]

    def lane_bits(self, condition: Any) -> Any:
        """A 64-bit integer with a bit for each lane in which the condition holds."""
        return self.builder.zext(self.builder.bitcast(condition, ir.IntType(LANES)), ir.IntType(64))

    def call(self, name: str, returns: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(returns, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def full_add(self, a: Any, b: Any, c: Any) -> tuple[Any, Any]:
        """Add three bits in each of the 512 places: the sums' low bits, and the carries."""
        if self.avx512:
            # From the sum, the carry can take the register of an addend that is no longer needed.
            low = self.call("llvm.x86.avx512.pternlog.d.512", INTS, a, b, c, INT(0x96))
            return low, self.call("llvm.x86.avx512.pternlog.d.512", INTS, b, c, low, INT(0xD4))
        odd = self.builder.xor(a, b)
        return self.builder.xor(odd, c), self.builder.or_(self.builder.and_(a, b), self.builder.and_(odd, c))

    def transpose_bits(self, vectors: Sequence[Any]) -> list[Any]:
        """Swap bit j of each n-bit field of vector i with bit i of that field of vector j, for n vectors."""
        builder, vectors = self.builder, list(vectors)
        distance = len(vectors) // 2
        while distance:
            mask = self.splat(sum(1 << bit for bit in range(32) if not bit & distance))
            others, shift = builder.not_(mask), self.splat(distance)
            for index in range(len(vectors)):
                if not index & distance:
                    low, high = vectors[index], vectors[index + distance]
                    vectors[index] = builder.or_(
                        builder.and_(low, mask), builder.and_(builder.shl(high, shift), others)
                    )
                    vectors[index + distance] = builder.or_(
                        builder.and_(builder.lshr(low, shift), mask), builder.and_(high, others)
                    )
            distance //= 2
        return vectors

    def interleave_bytes(self, four: Sequence[Any]) -> list[Any]:
        """Lanes with the same byte of each vector. Result k has the k-th four of every 16 bytes."""

        def unpack(a: Any, b: Any, bits: int) -> list[Any]:
            n, group = 512 // bits, 128 // bits
            a, b = (self.builder.bitcast(each, ir.VectorType(ir.IntType(bits), n)) for each in (a, b))
            halves = np.arange(n).reshape(-1, 2, group // 2).transpose(1, 0, 2)
            return [self._shuffle(a, b, half.reshape(-1, 1) + np.array([0, n])) for half in halves]

        twos = zip(unpack(four[0], four[1], 8), unpack(four[2], four[3], 8), strict=True)
        return [self.builder.bitcast(each, INTS) for two in twos for each in unpack(*two, 16)]

    def add_byte_products(self, total: Any, unsigned: Any, signed: Any) -> Any:
        """Add to each lane the four products of two vectors' bytes."""
        builder = self.builder
        if self._byte_products:
            return self.call("llvm.x86.avx512.vpdpbusd.512", INTS, total, unsigned, signed)
        # LLVM knows this pattern as the multiply-add of 16-bit pairs.
        shorts, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        eight = self.splat(8, shorts)
        for shift in (self.splat(0, shorts), eight):
            a, b = (builder.shl(builder.bitcast(each, shorts), shift) for each in (unsigned, signed))
            products = builder.mul(
                builder.sext(builder.lshr(a, eight), wide), builder.sext(builder.ashr(b, eight), wide)
            )
            even, odd = (
                self._shuffle(products, products, np.arange(first, 2 * LANES, 2)) for first in (0, 1)
            )
            total = builder.add(total, builder.add(even, odd))
        return total

    def _shuffle(self, a: Any, b: Any, places: Integers) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(INT, places.size)(places.ravel().tolist()))

    def constant(self, value: float) -> Any:
        return self.splat(float(np.float32(value)), FLOATS)

    def apply(self, operation: str, kind: Kind, *operands: Any) -> Any:
        builder = self.builder
        if kind == "int":
            return {"add": builder.add, "subtract": builder.sub}[operation](*operands)
        match operation:
            case "add" | "subtract" | "multiply" | "divide":
                return getattr(builder, f"f{operation[:3]}")(*operands, flags=["contract"])
            case "maximum" | "minimum":
                return builder.select(
                    builder.fcmp_ordered(">" if operation == "maximum" else "<", *operands), *operands
                )
            case "greater_equal":
                return builder.fcmp_ordered(">=", *operands)
            case "if_true":
                return builder.select(*operands, self.constant(0))
            case "to_float":
                return builder.sitofp(*operands, FLOATS)
            case "sqrt":
                return self.call("llvm.sqrt.v16f32", FLOATS, *operands)
            case "log":
                return self._log(*operands)
            case "reciprocal" if self.avx512:
                every_lane = ir.IntType(LANES)(-1)
                return self.call("llvm.x86.avx512.rcp14.ps.512", FLOATS, *operands, FLOATS(None), every_lane)
            case "reciprocal":
                return builder.fdiv(self.constant(1), *operands)
        raise NotImplementedError(operation)

    def _log(self, positive: Any) -> Any:
        """e ln 2 + 2 atanh((m - 1) / (m + 1)), with the mantissa m between the roots of 1/2 and 2."""
        builder = self.builder
        root_half = int(np.float32(0.5**0.5).view(np.int32))
        bits = builder.bitcast(positive, INTS)
        exponent = builder.ashr(builder.sub(bits, self.splat(root_half)), self.splat(23))
        m = Traced(
            self, builder.bitcast(builder.sub(bits, builder.shl(exponent, self.splat(23))), FLOATS), "float"
        )
        z = (m - 1) / (m + 1)
        w = z * z
        series = z * (2 + w * (2 / 3 + w * (2 / 5 + w * (2 / 7 + w * (2 / 9)))))
        return (Traced(self, exponent, "int").astype(np.float32) * np.log(2) + series).name
