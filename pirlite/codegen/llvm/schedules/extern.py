"""The kernels that call an extern function on tensors, or native code from the code pool."""

from collections.abc import Iterator

from llvmlite import ir

from pirlite.codegen.launch import KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.emitter import scalar_type
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.values import I32, Bytes
from pirlite.dialects.code_pool import LaunchCode
from pirlite.dialects.extern import ExternCall, ExternParameter
from pirlite.runtime.dtypes import DType

_CYCLES = 10**6
"""The assumed cost of a call. It is high, so that a loop of slow calls checks for signals often."""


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


def _pooled_code(k: KernelBuilder, input_count: int, output_sizes: tuple[int, ...]) -> None:
    inputs, outputs = (
        k.buffer_list("inputs", input_count),
        k.buffer_list("outputs", len(output_sizes)),
    )
    count, address = k.sizes("count", "address")
    for buffer, size in zip(outputs, output_sizes, strict=True):
        k.zero_bytes(Bytes(k.builder, buffer.ir), count * size)
    pointers = (buffer.ir for buffer in inputs + outputs)
    k.call(address, ir.VoidType(), k.builder.trunc(count.ir, I32), *pointers)


class PooledCodeSchedule(PlainSchedule):
    def __init__(self, op: LaunchCode, compile: Compiler) -> None:
        self.code = op.native_code()
        output_sizes = tuple(each.dtype.itemsize for each in self.code.mutable)
        self.kernel = compile(_pooled_code, len(op.inputs_dtype), output_sizes)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        buffers, count = {"inputs": call.inputs, "outputs": call.outputs}, call.inputs[0].size
        yield self.kernel.launch(1, _CYCLES, **buffers, count=count, address=self.code.address)
