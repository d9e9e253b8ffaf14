"""Emits integer dot-product instructions, which accumulate narrow products in 32 bits.

Each lane holds one 32-bit word of each operand: two int16 or four bytes. So a register tile can
load and broadcast the words as if they were floats.
"""

import enum
import functools
from typing import Any

import numpy as np
from llvmlite import ir

from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.values import I32, Floats, Index, Vector, splat
from pirlite.runtime.dtypes import Array, DType
from pirlite.runtime.target import Target

ROUNDER = 1.5 * 2**23
"""Adding this to a small float32 rounds it to an integer, which then sits in the low bits."""


class DotInstruction(enum.Enum):
    """A dot-product instruction, named for its left operand. Weights are signed and as wide."""

    INT16 = enum.auto()
    INT8 = enum.auto()
    UINT8 = enum.auto()
    UINT8_IN_PAIRS = enum.auto()
    """Adds two products in 16 bits first, so it is only for weights too small to saturate."""

    @property
    def weight_dtype(self) -> DType:
        return np.dtype("int16" if self is DotInstruction.INT16 else "int8")

    @property
    def in_a_word(self) -> int:
        """The number of elements in a 32-bit word."""
        return 4 // self.weight_dtype.itemsize

    def spare_registers(self, target: Target) -> int:
        """Returns how many scratch registers the instruction needs beside its operands."""
        if self is DotInstruction.UINT8_IN_PAIRS:
            return 2
        return int(self is DotInstruction.INT16 and not has_vnni(target))

    def words(self, matrices: Array) -> Array:
        """Packs integers [..., depth, columns] into [..., words, columns], viewed as float32."""
        *batch, depth, columns = matrices.shape
        lines = np.zeros((*batch, columns, depth + -depth % self.in_a_word), self.weight_dtype)
        lines[..., :depth] = matrices.mT
        return lines.view(np.float32).mT


def has_vnni(target: Target) -> bool:
    return target.has({16: "avx512vnni", 8: "avxvnni"}.get(target.lanes, "avx512vnni"))


def has_pmadd(target: Target) -> bool:
    """Whether the target has x86's older `pmadd` instructions at its full vector width."""
    return target.is_x86 and target.has({16: "avx512bw", 8: "avx2", 4: "ssse3"}[target.lanes])


def dot_for_bytes(target: Target, weights: Array) -> DotInstruction:
    """Returns the fastest exact instruction for 8-bit inputs and weights [..., depth, columns]."""
    if weights.min(initial=0) < -128 or weights.max(initial=0) > 127:
        return DotInstruction.INT16
    if has_vnni(target):
        return DotInstruction.UINT8
    if target.has("dotprod"):
        return DotInstruction.INT8
    wide = weights.astype(np.int16)
    pairs = wide[..., :-1:2, :] + wide[..., 1::2, :]  # a mixed-sign pair is safe, and passes
    cannot_saturate = 255 * int(np.abs(pairs).max(initial=0)) < 2**15
    return (
        DotInstruction.UINT8_IN_PAIRS
        if has_pmadd(target) and cannot_saturate
        else DotInstruction.INT16
    )


def add_products(
    k: KernelBuilder, dot: DotInstruction, left: Vector, right: Vector, sums: Vector
) -> Vector:
    """Returns `sums` plus the dot product of the words of `left` and `right` in each lane."""
    emit, target, bits = k.builder, k.target, 32 * k.lanes
    narrow = ir.VectorType(ir.IntType(32 // dot.in_a_word), k.lanes * dot.in_a_word)
    x, y, total = emit.bitcast(left.ir, narrow), emit.bitcast(right.ir, narrow), as_integers(sums)
    if has_vnni(target) and dot in (DotInstruction.INT16, DotInstruction.UINT8):
        name = f"llvm.x86.avx512.{'vpdpwssd' if dot is DotInstruction.INT16 else 'vpdpbusd'}.{bits}"
        total = k.intrinsic(name, total.type, total, x, y)
    elif target.has("dotprod") and dot is DotInstruction.INT8:
        total = k.intrinsic("llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, x, y)
    elif has_pmadd(target) and dot in (DotInstruction.INT16, DotInstruction.UINT8_IN_PAIRS):
        total = emit.add(total, _pmadd(k, dot, x, y))
    else:
        total = emit.add(total, _portable(k, dot, x, y))
    return Vector(emit, emit.bitcast(total, k.vector_type))


def _pmadd(k: KernelBuilder, dot: DotInstruction, x: Any, y: Any) -> Any:
    of_bytes, of_words = {
        4: ("ssse3.pmadd.ub.sw.128", "sse2.pmadd.wd"),
        8: ("avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
        16: ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
    }[k.lanes]
    if dot is DotInstruction.UINT8_IN_PAIRS:
        pairs = ir.VectorType(ir.IntType(16), 2 * k.lanes)
        x, y = k.intrinsic(f"llvm.x86.{of_bytes}", pairs, x, y), splat(pairs, 1)
    return k.intrinsic(f"llvm.x86.{of_words}", ir.VectorType(I32, k.lanes), x, y)


def _portable(k: KernelBuilder, dot: DotInstruction, x: Any, y: Any) -> Any:
    emit, wide = k.builder, ir.VectorType(I32, x.type.count)
    widen = emit.sext if dot in (DotInstruction.INT16, DotInstruction.INT8) else emit.zext
    products = emit.mul(widen(x, wide), emit.sext(y, wide))
    picks = (range(first, wide.count, dot.in_a_word) for first in range(dot.in_a_word))
    masks = (ir.Constant(ir.VectorType(I32, k.lanes), list(each)) for each in picks)
    return functools.reduce(emit.add, (emit.shuffle_vector(products, products, x) for x in masks))


def as_integers(vector: Vector) -> Any:
    return vector.builder.bitcast(vector.ir, ir.VectorType(I32, vector.ir.type.count))


def store_levels(
    k: KernelBuilder, dot: DotInstruction, row: Floats, at: Index, rounded: Vector, count: int
) -> None:
    """Stores `count` lanes as narrow integers, in whole words.

    Each holds an integer + `ROUNDER`.
    """
    emit, count = k.builder, count + -count % dot.in_a_word
    picks = ir.Constant(ir.VectorType(I32, count), list(range(count)))
    levels = emit.shuffle_vector(integers := as_integers(rounded), integers, picks)
    narrow = ir.VectorType(ir.IntType(32 // dot.in_a_word), count)
    emit.store(emit.trunc(levels, narrow), (row + at // dot.in_a_word).ir, align=4)
