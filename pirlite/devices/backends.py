"""Lists the backends, which are sets of kernels, that can run ops at each place."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from pirlite.codegen.llvm.own.registry import own_kernel_of
from pirlite.codegen.registry import Backend, Kernel
from pirlite.devices.accelerator import Accelerator
from pirlite.devices.pooled_code import code_for, launcher
from pirlite.devices.registry import find_accelerator
from pirlite.devices.tensor import DeviceTensor
from pirlite.dialects.code_pool import LaunchCode
from pirlite.dialects.kernel import source_name
from pirlite.dialects.pd_op.io import Placing
from pirlite.ir.nested import map_nested
from pirlite.ir.op import Op
from pirlite.ir.types import VectorType
from pirlite.runtime.dtypes import as_dtype
from pirlite.runtime.tensor_type import TensorType

NUMPY = Backend(
    "numpy", [Kernel(Op, build=lambda op, counter: op.evaluate, takes_late_arguments=True)]
)


def backends_at(place: str, generate: bool) -> Iterator[Backend]:
    """Yields a place's backends, best first. Without `generate`, none of them generates code."""
    if accelerator := find_accelerator(place):
        own = Kernel(
            Op,
            build=lambda op, counter: functools.partial(
                _run_own, accelerator, op, _own(accelerator, op)
            ),
            accepts=lambda op: _own(accelerator, op) is not None,
        )
        pooled = Kernel(
            LaunchCode,
            build=functools.partial(launcher, accelerator),
            accepts=lambda op: code_for(accelerator, op) is not None,
        )
        generated = _generated(accelerator) if generate else ()
        yield Backend(accelerator.name, [pooled, own, *generated])
        return
    if generate:
        from pirlite.codegen.llvm.backend import BACKEND  # loads LLVM

        yield BACKEND
    yield NUMPY


@functools.lru_cache(maxsize=64)
def _generated(accelerator: Accelerator) -> list[Kernel]:
    from pirlite.codegen.c.backend import generated_kernels
    from pirlite.codegen.c.compiler import Toolchain

    with accelerator.doing("tell its limits") as device:  # each of a type's devices has its own
        if device.language is None:
            return []
        toolchain = Toolchain(
            device.language,
            device.max_block_size,
            device.max_argument_bytes,
            frozenset(map(as_dtype, device.dtypes)),
            accelerator.load,
        )
    return generated_kernels(toolchain)


def claims(place: str, op: Op) -> bool:
    """Whether the device or the user has a kernel for the op, which must then stay whole."""
    if (accelerator := find_accelerator(place)) is None:
        return own_kernel_of(op) is not None
    if isinstance(op, Placing):  # only the host can do without it
        return True
    return code_for(accelerator, op) is not None or _own(accelerator, op) is not None


def _own(accelerator: Accelerator, op: Op) -> Any:
    """Returns the device's own kernel for the op, or None.

    Results are allocated before a kernel runs, so their sizes must not depend on data.
    """
    if op.SIZES_DEPEND_ON_DATA or isinstance(op, LaunchCode):  # a device expects a group's body
        return None
    with accelerator.doing(f"choose a kernel for {source_name(op)}") as device:
        return device.kernel_for(source_name(op), op)


def _run_own(accelerator: Accelerator, op: Op, kernel: Any, operands: Sequence[Any]) -> list[Any]:
    given = map_nested(lambda x: TensorType(x.shape, x.dtype), operands)
    types = op.infer_results([VectorType(x) if isinstance(x, tuple) else x for x in given])
    nested = (x.elements if isinstance(x, VectorType) else x for x in types)
    results = map_nested(functools.partial(DeviceTensor.empty, accelerator), nested)
    with accelerator.doing(f"run its kernel for {source_name(op)}"):
        kernel(list(operands), results, accelerator.stream)
    accelerator.note_running([source_name(op)])
    return results
