"""The kernels that create tensors of run-time sizes: fills, normal samples and integer ranges."""

from collections.abc import Iterator

import numpy as np

from pirlite.codegen.launch import KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.emitter import Lanes
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.items import each_item, share_items
from pirlite.dialects.pd_op.creation import Arange, FullLike, FullWithTensor, as_element
from pirlite.dialects.pd_op.random import Gaussian
from pirlite.ir.sizes import ceil_div
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, DType

_TASK_ELEMENTS = 4096


def _fill(k: KernelBuilder, bits: DType) -> None:
    (out, value), (size,) = k.memories("out", "value"), k.sizes("size")
    lanes = Lanes(k, k.lanes)
    vector = lanes.load_one(value.ir, bits)
    for task in k.tasks():
        start = task * _TASK_ELEMENTS
        for at, count in k.vectors(k.min(size - start, _TASK_ELEMENTS)):
            lanes.store(lanes.element(out.ir, start + at, bits), vector, bits, count)


class FillSchedule(PlainSchedule):
    def __init__(self, op: FullWithTensor | FullLike, compile: Compiler) -> None:
        self.value = np.array(as_element(op.value, op.result.dtype))
        self.kernel = compile(_fill, np.dtype(f"int{8 * self.value.itemsize}"))

    @staticmethod
    def accepts(op: FullWithTensor | FullLike) -> bool:
        return "value" not in op.late_arguments

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        out = call.output
        tasks = ceil_div(out.size, _TASK_ELEMENTS)
        yield self.kernel.launch(tasks, 512, out=out, value=self.value, size=out.size)


def _gaussian(k: KernelBuilder, mean: float, std: float, dtype: DType) -> None:
    (out, normals), (size,) = k.memories("out", "normals"), k.sizes("size")
    lanes = Lanes(k, k.lanes)
    for task in k.tasks():
        start = task * _TASK_ELEMENTS
        for at, count in k.vectors(k.min(size - start, _TASK_ELEMENTS)):
            drawn = lanes.load(lanes.element(normals.ir, start + at, FLOAT64), FLOAT64, count)
            scaled = k.builder.fmul(drawn, lanes.constant(std, FLOAT64))
            wide = k.builder.fadd(scaled, lanes.constant(mean, FLOAT64))
            vector = wide if dtype == FLOAT64 else lanes.convert(wide, FLOAT64, dtype)
            lanes.store(lanes.element(out.ir, start + at, dtype), vector, dtype, count)


class GaussianSchedule(PlainSchedule):
    DRAWS_NORMALS = True

    def __init__(self, op: Gaussian, compile: Compiler) -> None:
        self.kernel = compile(_gaussian, op.mean, op.std, op.result.dtype)

    @staticmethod
    def accepts(op: Gaussian) -> bool:
        return op.result.dtype in (FLOAT32, FLOAT64)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        out = call.output
        tasks = ceil_div(out.size, _TASK_ELEMENTS)
        yield self.kernel.launch(tasks, 1024, out=out, normals=call.inputs[0], size=out.size)


def _arange(k: KernelBuilder, dtype: DType) -> None:
    (out,), (start, step) = k.memories("out"), k.sizes("start", "step")
    for item in each_item(k):
        out.set_integer(item, start + item * step, dtype)


class ArangeSchedule(PlainSchedule):
    def __init__(self, op: Arange, compile: Compiler) -> None:
        self.kernel = compile(_arange, op.result.dtype)

    @staticmethod
    def accepts(op: Arange) -> bool:
        """Accepts only ranges whose bounds, step and result are integers."""
        known = [x for x in (op.start, op.end, op.step) if x is not None]
        is_whole = all(abs(x) < 2**62 and x % 1 == 0 for x in known)
        return is_whole and all(x.dtype.kind in "iu" for x in op.inputs + op.outputs)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (start, _, step), out = call.op.bounds(), call.output
        tasks, cycles, items = share_items(out.size, 1)
        yield self.kernel.launch(tasks, cycles, out=out, start=start, step=step, **items)
