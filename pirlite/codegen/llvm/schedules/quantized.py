"""Computes the matmuls and convolutions of quantised models exactly, in integers."""

import math
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.emitter import Lanes
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.convolution import Convolver, write_convolution
from pirlite.codegen.llvm.schedules.dot_products import (
    ROUNDER,
    DotInstruction,
    as_integers,
    dot_for_bytes,
    store_levels,
)
from pirlite.codegen.llvm.schedules.epilogue import declare_epilogue
from pirlite.codegen.llvm.schedules.filters import MOST_TAPS
from pirlite.codegen.llvm.schedules.staged_gemm import (
    StagedForm,
    StagedMultiplier,
    write_product,
)
from pirlite.codegen.llvm.schedules.tap_table import ConvolutionForm
from pirlite.codegen.llvm.values import Floats, Index, Int, Vector
from pirlite.dialects.quantized import QuantizedConv2d, QuantizedProduct
from pirlite.ir.sizes import ceil_div
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, INT32, INT64, Array, DType

_TASK_ELEMENTS = 4096


@attrs.frozen
class Quantization:
    """The compile-time parameters of a quantised product."""

    dot: DotInstruction
    depth: int
    """The length of a row of the input."""
    zero_dtype: DType
    gives_floats: bool
    keeps_nan: bool


class _Quantizer:
    """Quantises input rows to integer levels, and turns the integer sums into results.

    An int16 holds its level as it is. A byte holds the level plus an offset, `origin`, whose
    contribution is subtracted from the sums.
    """

    def __init__(self, k: KernelBuilder, fixed: Quantization) -> None:
        self.k, self.fixed, self.words = k, fixed, ceil_div(fixed.depth, fixed.dot.in_a_word)
        scale, zero, self.bias, self.weight_sums = k.buffers("scale", "zero", "bias", "weight_sums")
        lanes, limits = Lanes(k, k.lanes), np.iinfo(fixed.zero_dtype)
        stored = lanes.load_one(zero.ir, fixed.zero_dtype)
        self.zero = Vector(k.builder, lanes.convert(stored, fixed.zero_dtype, FLOAT32))
        self.scale = k.broadcast(scale)
        self.least, self.most = int(limits.min) - self.zero, int(limits.max) - self.zero
        lowest_byte = -128 if fixed.dot is DotInstruction.INT8 else 0
        self.origin = (
            k.constant(0.0) if fixed.dot is DotInstruction.INT16 else lowest_byte - self.least
        )

    def round_row(self, row: Floats | None, target: Floats) -> Vector:
        """Quantises a row into `target`, or a row of padding if `row` is None.

        Returns a vector of ones, with a NaN in some lane if the row has a NaN.
        """
        k, spoiled = self.k, self.k.variable(self.k.constant(1.0))
        for at, count in k.vectors(self.fixed.depth):
            assert isinstance(count, int)
            level = k.constant(0.0)
            if row is not None:
                # The lanes past the end must not be NaN, as 0 / 0 would be.
                x = k.load(row + at, count) / self.scale
                x = k.select(k.first_lanes(count), x, level)
                spoiled.value = k.select(x != x, x, spoiled.value)
                level = k.select(x != x, -self.zero, x)
                level = k.select(level < self.least, self.least, level)
                level = k.select(level > self.most, self.most, level)
            # A tie goes to the even level, whatever the origin.
            store_levels(k, self.fixed.dot, target, at, level + ROUNDER + self.origin, count)
        return spoiled.value

    def round_rows(self, x: Floats, count: Int, target: Floats, factors: Floats) -> None:
        k = self.k
        for row in k.range(0, count):
            spoiled = self.round_row(x + row * self.fixed.depth, target + row * self.words)
            if self.fixed.keeps_nan:
                k.store(factors + row, k.totals([spoiled] * k.lanes) * (1 / k.lanes))

    def result(self, sums: Vector, factor: Floats | None, column: Index, count: Index) -> Vector:
        k, emit = self.k, self.k.builder
        total = emit.add(as_integers(sums), as_integers(k.load(self.bias + column, count)))
        if self.fixed.dot is not DotInstruction.INT16:
            weight_sums = as_integers(k.load(self.weight_sums + column, count))
            total = emit.sub(total, emit.mul(emit.fptosi(self.origin.ir, total.type), weight_sums))
        result = Vector(
            emit, (emit.sitofp if self.fixed.gives_floats else emit.bitcast)(total, k.vector_type)
        )
        return (
            result * k.broadcast(factor) if self.fixed.keeps_nan and factor is not None else result
        )


def _quantized_product(
    k: KernelBuilder, fixed: StagedForm, quantization: Quantization, epilogue: Epilogue
) -> None:
    write_product(k, fixed, epilogue, _Quantizer(k, quantization))


def _quantize(k: KernelBuilder, quantization: Quantization) -> None:
    """Emits the kernel that quantises an image.

    A task is a run of pixels. The first task also writes the pixel that stands for padding.
    """
    quantizer, (x, out, zeros) = _Quantizer(k, quantization), k.buffers("x", "out", "zeros")
    pixels, task_pixels = k.sizes("pixels", "task_pixels")
    for task in k.tasks():
        with k.when(task.equals(0)):
            quantizer.round_row(None, zeros)
        for pixel in k.range(task * task_pixels, k.min((task + 1) * task_pixels, pixels)):
            quantizer.round_row(x + pixel * quantization.depth, out + pixel * quantizer.words)


def _quantized_convolution(
    k: KernelBuilder, fixed: ConvolutionForm, epilogue: Epilogue, quantization: Quantization
) -> None:
    quantizer, store = _Quantizer(k, quantization), declare_epilogue(k, epilogue)

    def store_sums(sums: Vector, row: Index, column: Index, count: Index) -> None:
        store(quantizer.result(sums, None, column, count), row, column, count)

    write_convolution(k, fixed, store_sums)


def _constants_of(op: QuantizedProduct, operands: Sequence[Value]) -> tuple[Array, Array] | None:
    """Returns the constant weights, as [height, width, inputs, outputs], and the bias, or None."""
    if (weights := operands[1].constant) is None or not weights.size:
        return None
    weights = weights.transpose(2, 3, 1, 0) if weights.ndim == 4 else weights[None, None]
    bias = np.zeros(weights.shape[3], INT32) if op.bias is None else operands[4].constant
    return None if bias is None else (weights, bias)


def _is_pointwise(op: QuantizedProduct, operands: Sequence[Value]) -> bool:
    windows = op.windows(operands[1].shape) if isinstance(op, QuantizedConv2d) else []
    return all(window.is_pointwise for window in windows)


class QuantizedSchedule(EpilogueSchedule):
    """Runs a quantised matmul or convolution.

    A convolution that is not pointwise quantises its whole image first, as its windows overlap.
    """

    def __init__(
        self, op: QuantizedProduct, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        constants = _constants_of(op, operands)
        assert constants is not None
        weights, bias = constants
        sums = weights.sum((0, 1, 2), INT32)
        self.constants = {"bias": np.ascontiguousarray(bias), "weight_sums": sums}
        dot = dot_for_bytes(compile.target, weights)
        self.fixed = fixed = Quantization(
            dot, weights.shape[2], operands[3].dtype, op.dtype == "float32", op.keeps_nan
        )
        self.product: StagedMultiplier | Convolver
        if isinstance(op, QuantizedConv2d) and not _is_pointwise(op, operands):
            self.down, self.across = down, across = op.windows(operands[1].shape)
            steps = (down.stride, across.stride), (down.dilation, across.dilation)
            self.quantize = compile(_quantize, fixed)
            self.product = Convolver(
                dot.words(weights)[None],
                *steps,
                epilogue,
                compile,
                dot,
                (_quantized_convolution, fixed),
            )
        else:
            self.product = StagedMultiplier(
                weights[0, 0], compile, (_quantized_product, fixed, epilogue), dot
            )

    @staticmethod
    def accepts(op: QuantizedProduct, operands: Sequence[Value]) -> bool:
        if (constants := _constants_of(op, operands)) is None:
            return False
        weights, bias = constants
        if isinstance(op, QuantizedConv2d) and not op.is_channels_last:
            return False
        is_usable = max(weights.shape[:2]) <= MOST_TAPS and not op.keeps_nan
        return fits_in_int32(weights, bias) and (is_usable or _is_pointwise(op, operands))

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        x, _, scale, zero, *_ = call.inputs
        arguments = {"scale": scale, "zero": zero, **self.constants}
        if isinstance(self.product, StagedMultiplier):
            yield self.product.launch(call, extras, **arguments)
            return
        words, pixels = ceil_div(self.fixed.depth, self.fixed.dot.in_a_word), math.prod(x.shape[:3])
        levels, zeros = (
            call.scratch((*x.shape[:3], words), FLOAT32),
            call.scratch((words,), FLOAT32),
        )
        task_pixels = ceil_div(_TASK_ELEMENTS, self.fixed.depth)
        yield self.quantize.launch(
            ceil_div(pixels, task_pixels),
            _TASK_ELEMENTS,
            x=x,
            out=levels,
            zeros=zeros,
            pixels=pixels,
            task_pixels=task_pixels,
            **arguments,
        )
        padding = self.down.padding(x.shape[1])[0], self.across.padding(x.shape[2])[0]
        own = call._replace(inputs=[levels])
        yield self.product.launch(own, extras, padding, zeros=zeros, **arguments)


def fits_in_int32(weights: Array, bias: Array) -> bool:
    """Whether every sum fits in int32 for any 8-bit input. Outputs are along the last axis."""
    sizes = np.abs(weights, dtype=INT32).reshape(-1, weights.shape[-1]).sum(0, INT64)
    return bool((255 * sizes + np.abs(bias, dtype=INT64)).max() < 2**31)
