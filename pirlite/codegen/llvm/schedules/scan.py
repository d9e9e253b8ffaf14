"""The kernel of `cumsum` and `cumprod`. Like the reference, it accumulates in order, in 64 bits."""

from collections.abc import Iterator

from pirlite.codegen.launch import KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.elements import COMBINE, Running, Vectors
from pirlite.codegen.llvm.schedules.lines import Lines, Strips
from pirlite.dialects.pd_op.reductions import CumProd, CumSum, accumulator
from pirlite.runtime.dtypes import DType


def _scan(k: KernelBuilder, width: int, dtype: DType, kind: str, is_exclusive: bool) -> None:
    (x, out), (first, step) = k.memories("x", "out"), k.sizes("first", "step")
    strips, v, wide = Strips(k, width), Vectors(k, width), accumulator(dtype)
    for outer, offset in strips:
        start = (outer * strips.length + first) * strips.inner + offset
        # Only -0.0 changes nothing when it is added, but a sum of nothing is 0.0.
        total = Running(k, v.constant(-0.0 if kind == "add" else 1, wide))
        before = Running(k, v.constant(0 if kind == "add" else 1, wide))
        for turn in k.range(0, strips.length):
            at = start + turn * step
            element = v.apply(lambda x: x.to(wide), v.load(x, at, dtype))
            total.value = v.apply(COMBINE[kind], total.value, element)
            v.store(out, at, before.value if is_exclusive else total.value, dtype)
            before.value = total.value


class ScanSchedule(PlainSchedule):
    def __init__(self, op: CumSum | CumProd, compile: Compiler) -> None:
        self.compile = compile
        self.fixed = op.x.dtype, "add" if isinstance(op, CumSum) else "mul", op.exclusive

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (x,), op, shape = call.inputs, call.op, call.output.shape or (1,)
        axis = (op.axis if isinstance(op, CumSum) else op.dim) % len(shape)
        lines = Lines.of(shape, axis, axis + 1)
        first, step = (lines.length - 1, -lines.inner) if op.reverse else (0, lines.inner)
        return lines.launches(
            lambda width: self.compile(_scan, width, *self.fixed),
            x=x,
            out=call.output,
            first=first,
            step=step,
        )
