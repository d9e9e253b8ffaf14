"""Computes matmuls and 1x1 convolutions in int16, for `precision="high"`.

Each row of the input and each column of the weights is scaled so that no element passes 32,767 and
its Euclidean norm does not pass 46,000. By the Cauchy-Schwarz inequality no sum then overflows.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pirlite.codegen.epilogue import Epilogue
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.dot_products import (
    ROUNDER,
    DotInstruction,
    as_integers,
    has_vnni,
    store_levels,
)
from pirlite.codegen.llvm.schedules.staged import StagedSchedule, matrix_of
from pirlite.codegen.llvm.schedules.staged_gemm import (
    StagedForm,
    StagedMultiplier,
    write_product,
)
from pirlite.codegen.llvm.values import Floats, Index, Int, Vector, splat
from pirlite.ir.op import Op
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, Array
from pirlite.runtime.target import Target

_LARGEST_LEVEL, _LARGEST_NORM = 32_760, 46_000
_MOST_DEPTH = 2**16
"""Up to this depth, rounding cannot raise a norm to the square root of 2^31, which is 46,340."""
_LEAST_STEP = 1e-34
"""The smallest quantisation step. Smaller numbers count as zeros, so no factor is subnormal."""
_LARGEST_WEIGHT = 1e20
_LEAST_SQUARED = 1e-15
"""The squares of smaller numbers may underflow."""
_LEAST_SIDE = 64
"""With less depth or fewer columns, quantising the input costs as much as it saves."""
_ONE_INTEGER_MULTIPLIER = "haswell", "broadwell", "znver1", "znver2"


class _RowScaling:
    """Quantises each input row to int16 with its own scale, and scales the sums back."""

    def __init__(self, k: KernelBuilder, fixed: StagedForm) -> None:
        self.k, self.fixed = k, fixed
        (self.column_steps,) = k.buffers("steps")
        self.largest, self.squares = (k.floats_on_stack(k.lanes * k.lanes) for _ in range(2))
        self.scales = k.floats_on_stack(k.lanes)

    def round_rows(self, x: Floats, count: Int, target: Floats, factors: Floats) -> None:
        """Quantises rows in groups of one per lane, which share the reductions and the division."""
        k, depth = self.k, self.fixed.depth
        for top in k.range(0, count, k.lanes):
            for lane in k.range(0, k.lanes):
                self.measure(x + k.min(top + lane, count - 1) * depth, lane * k.lanes)
            k.store(factors + top, steps := self.steps())
            k.store(self.scales, 1.0 / steps)
            for row in k.range(top, k.min(top + k.lanes, count)):
                scale = k.broadcast(self.scales + (row - top))
                source, levels = x + row * depth, target + row * self.fixed.words
                for at, lanes in k.vectors(depth):
                    assert isinstance(lanes, int)
                    rounded = k.fma(k.load(source + at, lanes), scale, ROUNDER)
                    store_levels(k, DotInstruction.INT16, levels, at, rounded, lanes)

    def measure(self, row: Floats, slot: Int) -> None:
        """Stores a row's largest magnitudes and sums of squares, per lane, at offset `slot`.

        Several sums are interleaved to hide the latency of each addition.
        """
        k, ways = self.k, 4
        largest = k.variable(k.constant(0.0))
        squares = [k.variable(k.constant(0.0)) for _ in range(ways)]
        for start, length in k.chunks(self.fixed.depth, ways * k.lanes):
            assert isinstance(length, int)
            for at, total in zip(range(0, length, k.lanes), squares, strict=False):
                x = k.load(row + (start + at), length - at)
                largest.value = self.larger(largest.value, self.magnitude(x))
                total.value = k.fma(x, x, total.value)
        k.store(self.largest + slot, largest.value)
        k.store(self.squares + slot, sum((x.value for x in squares[1:]), squares[0].value))

    def magnitude(self, x: Vector) -> Vector:
        bits, emit = as_integers(x), self.k.builder
        return Vector(emit, emit.bitcast(emit.and_(bits, splat(bits.type, 2**31 - 1)), x.ir.type))

    def larger(self, first: Vector, second: Vector) -> Vector:
        """Returns the larger of two magnitudes. Comparing them as integers propagates NaN."""
        k, bits = self.k, [as_integers(x) for x in (first, second)]
        chosen = k.intrinsic(f"llvm.smax.v{k.lanes}i32", bits[0].type, *bits)
        return Vector(k.builder, k.builder.bitcast(chosen, k.vector_type))

    def steps(self) -> Vector:
        """Returns each row's quantisation step, which is not finite if the row is not."""
        k, offsets = self.k, range(0, self.k.lanes**2, self.k.lanes)
        largest = k.totals([k.load(self.largest + at) for at in offsets], self.larger)
        squares = k.totals([k.load(self.squares + at) for at in offsets])
        by_norm = k.apply(lambda x: x.apply("sqrt"), squares) * (1 / _LARGEST_NORM)
        # This bound serves where the squares have left the range of floats.
        at_most = largest * (math.sqrt(self.fixed.depth) / _LARGEST_NORM)
        by_norm = k.select((largest > _LEAST_SQUARED) & (by_norm < at_most), by_norm, at_most)
        steps = self.larger(self.magnitude(by_norm), largest * (1 / _LARGEST_LEVEL))
        return self.larger(steps, k.constant(_LEAST_STEP))

    def result(self, sums: Vector, factor: Floats, column: Index, count: Index) -> Vector:
        k = self.k
        whole = Vector(k.builder, k.builder.sitofp(as_integers(sums), k.vector_type))
        return whole * k.load(self.column_steps + column, count) * k.broadcast(factor)


def _narrow_product(k: KernelBuilder, fixed: StagedForm, epilogue: Epilogue) -> None:
    write_product(k, fixed, epilogue, _RowScaling(k, fixed))


def is_faster_in_int16(target: Target) -> bool:
    """Whether int16 products beat float32 products on the target.

    Without VNNI a product takes two instructions, and AVX-512 has no third port for them.
    """
    has_three_ports = target.lanes == 8 and target.cpu not in _ONE_INTEGER_MULTIPLIER
    return has_vnni(target) or (target.has("avx2") and has_three_ports)


class NarrowSchedule(StagedSchedule):
    """Runs a staged product in int16, with the weights quantised per column."""

    def multiplier_for(
        self, matrix: Array, epilogue: Epilogue, compile: Compiler, **settings: Any
    ) -> StagedMultiplier:
        norms = np.sqrt(np.einsum("dc,dc->c", matrix, matrix, dtype=FLOAT64))
        steps = np.maximum(np.abs(matrix).max(0) / _LARGEST_LEVEL, norms / _LARGEST_NORM)
        self.constants["steps"] = steps = np.maximum(steps, _LEAST_STEP).astype(FLOAT32)
        with np.errstate(under="ignore"):
            levels = np.rint(matrix / steps)
        return StagedMultiplier(
            levels, compile, (_narrow_product, epilogue), DotInstruction.INT16, **settings
        )

    @staticmethod
    def accepts(op: Op, operands: Sequence[Value]) -> bool:
        matrix = matrix_of(op, operands)
        if matrix is None or len(matrix) > _MOST_DEPTH:
            return False
        return bool(np.abs(matrix).max() < _LARGEST_WEIGHT)

    @staticmethod
    def pays_off(op: Op, operands: Sequence[Value]) -> bool:
        """Whether int16 is worthwhile: not for small matrices, or one row per image or sequence."""
        matrix, shape = matrix_of(op, operands), op.inputs[0].shape
        is_pooled = len(shape) == 1 or set(shape[1:-1] or shape[:1]) == {1}
        return matrix is not None and min(matrix.shape) >= _LEAST_SIDE and not is_pooled
