"""Traces a user's kernel function into LLVM IR, and plans the kernel's launches."""

import threading
from collections.abc import Iterator

import numpy as np

from pirlite.codegen.launch import STATUS, KernelCall, Launch, only_if
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.own.builder import OwnKernelBuilder
from pirlite.codegen.llvm.own.numbers import Number
from pirlite.codegen.llvm.own.registry import KernelMistake, OwnKernel, failure_in, own_kernel_of
from pirlite.codegen.llvm.own.tensors import KernelTensor, TracedStorage
from pirlite.codegen.llvm.own.trace import KernelTrace
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.ir.op import Op
from pirlite.ir.sizes import any_of, ceil_div, clipped
from pirlite.ir.types import tensors_in
from pirlite.runtime.dtypes import INT64
from pirlite.runtime.interruptions import reraise_interruption

_CYCLES_PER_ELEMENT, _TASK_CYCLES, _MOST_TASKS = 4, 4000, 1024
_BYTES_PER_TASK = 2**16

_fault_numbers: dict[str, int] = {}
"""The status code that a kernel reports for each fault message. Built-in kernels report 1."""
_lock = threading.Lock()


def _number_of(fault: str) -> int:
    with _lock:
        return _fault_numbers.setdefault(fault, len(_fault_numbers) + 2)


def fault_numbered(status: int) -> str:
    """Returns the fault message for a status code that a user's kernel reported."""
    with _lock:
        return list(_fault_numbers)[status - 2]


def _zeros(k: KernelBuilder) -> None:
    ((out,), (count,)) = k.memories("out"), k.sizes("bytes")
    for task in k.tasks():
        start = task * _BYTES_PER_TASK
        k.zero_bytes(out + start, k.min(count - start, _BYTES_PER_TASK))


class OwnSchedule(PlainSchedule):
    """Runs an op by its user-written kernel, after zeroing the results.

    The user's function is traced again for each op, and the caches are keyed on the IR it emits.
    """

    CHECKS_DATA = True

    def __init__(self, op: Op, compile: Compiler) -> None:
        own = own_kernel_of(op)
        assert own
        self.dtypes = [x.dtype for value in op.outputs for x in tensors_in(value.type)]
        self.zeros = compile(_zeros)
        try:
            self.kernel = compile.as_written_now(self._own_kernel, op, own)
        except Exception as error:
            reraise_interruption(error)
            raise failure_in("its kernel", error, own) from error

    def _own_kernel(self, k: KernelBuilder, op: Op, own: OwnKernel) -> None:
        trace = KernelTrace(k)
        operands, results = _tensors(trace, op, "operand"), _tensors(trace, op, "result")
        arguments = op.rule_arguments(op.by_operand(operands))
        # The op is detached, because arithmetic on its operands would add ops to the program.
        returned = own.write(OwnKernelBuilder(trace), op.detached(), *arguments, *results)
        trace.finish()
        if returned is not None:
            raise KernelMistake("it must write into its results, and return nothing", own.origin)
        for storage in (x._storage for x in results if not x._storage.is_written):
            raise KernelMistake(f"it never writes into {storage.name}", own.origin)
        self.is_parallel = trace.is_parallel
        self.faults = np.array([*map(_number_of, trace.faults), 0], INT64)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        for out, dtype in zip(call.outputs, self.dtypes, strict=True):
            count = out.size * dtype.itemsize
            cycles = clipped(count, 0, _BYTES_PER_TASK) // 16
            yield self.zeros.launch(ceil_div(count, _BYTES_PER_TASK), cycles, out=out, bytes=count)
        yield from only_if(any_of(out.size > 0 for out in call.outputs), self._launch(call))

    def _launch(self, call: KernelCall) -> Iterator[Launch]:
        """Yields the kernel's launch, with a cost estimated from the number of elements."""
        cycles = _CYCLES_PER_ELEMENT * sum(x.size for x in (*call.inputs, *call.outputs))
        tasks = clipped(cycles // _TASK_CYCLES, 1, _MOST_TASKS) if self.is_parallel else 1
        yield self.kernel.launch(
            tasks,
            cycles // tasks,
            status=STATUS,
            faults=self.faults,
            tasks=tasks,
            operands=list(call.inputs),
            operand_sizes=[size for x in call.inputs for size in x.shape],
            results=list(call.outputs),
            result_sizes=[size for x in call.outputs for size in x.shape],
        )


def _tensors(trace: KernelTrace, op: Op, role: str) -> list[KernelTensor]:
    values = op.outputs if role == "result" else op.inputs
    types = [tensor for value in values for tensor in tensors_in(value.type)]
    pointers = trace.k.buffer_list(f"{role}s", len(types))
    sizes = iter(trace.k.size_list(f"{role}_sizes", sum(type.rank for type in types)))
    tensors = []
    for index, (type, pointer) in enumerate(zip(types, pointers, strict=True)):
        pairs = zip(type.shape, sizes, strict=False)
        shape = tuple(Number(trace, x.ir, INT64) if fixed is None else fixed for fixed, x in pairs)
        storage = TracedStorage(trace, f"{role} {index}", pointer.ir, role == "result")
        tensors.append(KernelTensor(storage, shape, type.dtype))
    return tensors
