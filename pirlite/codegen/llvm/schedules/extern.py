"""One call of an extern function that takes tensors."""

from collections.abc import Iterator

from llvmlite import ir

from pirlite.codegen.launch import KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.emitter import scalar_type
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.values import Bytes
from pirlite.dialects.extern import ExternCall, ExternParameter
from pirlite.runtime.dtypes import DType

_CYCLES = 10**6
"""It may be slow, so a loop that calls it looks for signals often."""


def _extern(
    k: KernelBuilder, arguments: tuple[ExternParameter, ...], returns: DType | None, count: int
) -> None:
    inputs, outputs = k.buffer_list("inputs", len(arguments)), k.buffer_list("outputs", count)
    sizes, (address,) = k.size_list("bytes", count), k.sizes("address")
    emit = k.builder
    passed = [
        buffer.ir if parameter.is_tensor else emit.load(buffer.ir, typ=scalar_type(parameter.dtype))
        for parameter, buffer in zip(arguments, inputs, strict=True)
    ]
    if returns:
        emit.store(k.call(address, scalar_type(returns), *passed), outputs[0].ir)
        return
    for buffer, size in zip(outputs, sizes, strict=True):
        k.zero_bytes(Bytes(emit, buffer.ir), size)
    k.call(address, ir.VoidType(), *passed, *(buffer.ir for buffer in outputs))


class ExternSchedule(PlainSchedule):
    def __init__(self, op: ExternCall, compile: Compiler) -> None:
        self.extern, self.dtypes = op.extern, [value.dtype for value in op.outputs]
        self.kernel = compile(_extern, op.extern.arguments, op.extern.returns, len(self.dtypes))

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        sizes = [
            x.size * dtype.itemsize for x, dtype in zip(call.outputs, self.dtypes, strict=True)
        ]
        buffers = {"inputs": call.inputs, "outputs": call.outputs}
        yield self.kernel.launch(1, _CYCLES, **buffers, bytes=sizes, address=self.extern.address)
