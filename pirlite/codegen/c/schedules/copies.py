"""Schedules transposition and concatenation in any dtype. A thread copies one element."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pirlite.codegen.arithmetic import dot
from pirlite.codegen.c.builder import SourceBuilder
from pirlite.codegen.c.compiler import DeviceCompiler
from pirlite.codegen.launch import Buffer, KernelCall, Launch, Schedule
from pirlite.codegen.strides import broadcast_strides, merge_axes
from pirlite.dialects.pd_op.image import permuted
from pirlite.dialects.pd_op.joining import Concat
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.runtime.dtypes import DType


def _copy(k: SourceBuilder, bits: DType, rank: int) -> None:
    x, out, start = k.input("x", bits), k.output("out", bits), k.size("start")
    shape, reads, writes = (k.size_list(name, rank) for name in ("shape", "reads", "writes"))
    for item in k.items():
        coordinates = k.unravel(item, shape[1:])
        out[start + dot(coordinates, writes)] = x[dot(coordinates, reads)]


def _bits_of(dtype: DType) -> DType:
    return np.dtype(f"int{8 * dtype.itemsize}")


class Transposer:
    def __init__(self, dtype: DType, rank: int, compile: DeviceCompiler) -> None:
        self.rank = max(rank, 2)
        self.kernel = compile(_copy, _bits_of(dtype), self.rank)

    def launch(self, x: Buffer, order: Sequence[int], out: Buffer) -> Launch:
        rank = len(order)
        strides = [
            permuted(broadcast_strides(x.shape, rank), order),
            broadcast_strides(out.shape, rank),
        ]
        shape, (reads, writes) = merge_axes(out.shape, strides, self.rank)
        walk = {"shape": shape, "reads": reads, "writes": writes}
        return self.kernel.launch_items(out.size, x=x, out=out, start=0, **walk)


class DeviceTransposeSchedule(Schedule):
    def __init__(self, op: Transpose, compile: DeviceCompiler) -> None:
        self.order, self.transposer = op.order, Transposer(op.x.dtype, len(op.order), compile)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        yield self.transposer.launch(call.inputs[0], self.order, call.output)


class DeviceConcatSchedule(Schedule):
    """Concatenates with one launch for each part."""

    def __init__(self, op: Concat, compile: DeviceCompiler) -> None:
        self.axis, self.kernel = op.axis, compile(_copy, _bits_of(op.result.dtype), 2)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        out, start = call.output, 0
        rows, whole = math.prod(out.shape[: self.axis]), math.prod(out.shape[self.axis :])
        for x in (part for part in call.inputs if part.size):
            width = x.size // rows
            walk = {"shape": (rows, width), "reads": (width, 1), "writes": (whole, 1)}
            yield self.kernel.launch_items(x.size, x=x, out=out, start=start, **walk)
            start += width
