"""The functions that formulas may call, as inline vector code."""

import math
from collections.abc import Callable

import attrs
from llvmlite import ir

from pirlite.codegen.kernel import KernelBuilder
from pirlite.codegen.values import I32, Condition, Vector, splat
from pirlite.dialects.formula import clamp

# ln 2 in two parts. The first has few bits, so a whole multiple of it is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
# Adding this to a small float rounds it to an integer, which then sits in the low bits.
_ROUNDER = 1.5 * 2**23
_ROUNDER_BITS = 0x4B400000


@attrs.frozen
class VectorMath:
    k: KernelBuilder

    def where(self, condition: Condition, x: Vector | float, y: Vector | float) -> Vector:
        zero = self.k.constant(0.0)
        return self.k.select(condition, zero.like(x), zero.like(y))

    def maximum(self, x: Vector, y: Vector) -> Vector:
        """NaN if either is."""
        return self.where((y > x) | (y != y), y, x)

    def sqrt(self, x: Vector) -> Vector:
        k = self.k
        return Vector(k.builder, k.intrinsic(f"llvm.sqrt.v{k.lanes}f32", k.vector_type, x.ir))

    def exp(self, x: Vector) -> Vector:
        """e^x = 2^n * e^r, where r is small enough for a short Taylor series."""
        k, emit = self.k, self.k.builder
        x = clamp(self, x, -105.0, 89.0)  # past these the result is 0 or infinity
        rounded = k.fma(x, 1 / math.log(2), _ROUNDER)
        n = rounded - _ROUNDER
        r = k.fma(n, -_LN2_LOW, k.fma(n, -_LN2_HIGH, x))
        result = k.constant(1 / math.factorial(7))
        for power in reversed(range(7)):
            result = k.fma(result, r, 1 / math.factorial(power))
        # 2^n goes in two halves, so that results near overflow and subnormal ones are right.
        ints = ir.VectorType(I32, k.lanes)
        exponent = emit.sub(emit.bitcast(rounded.ir, ints), splat(ints, _ROUNDER_BITS))
        half = emit.ashr(exponent, splat(ints, 1))
        for part in (half, emit.sub(exponent, half)):
            bits = emit.shl(emit.add(part, splat(ints, 127)), splat(ints, 23))
            result = result * Vector(emit, emit.bitcast(bits, k.vector_type))
        return result

    def across_lanes(self, x: Vector, combine: Callable[[Vector, Vector], Vector]) -> Vector:
        """Reduce the lanes pairwise. Every lane then holds the result."""
        distance = self.k.lanes
        while distance := distance // 2:
            x = combine(x, self.k.swap_lanes(x, distance))
        return x
