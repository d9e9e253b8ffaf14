"""Compiles and launches source from the code pool on a device."""

import functools
from typing import Any

from pirlite.codegen.registry import CompileCounter, Routine
from pirlite.devices.accelerator import Accelerator, LoadedKernel
from pirlite.devices.interface import BUFFER, Argument, KernelLaunch
from pirlite.devices.tensor import DeviceTensor
from pirlite.dialects.code_pool import LaunchCode, PooledCode
from pirlite.ir.op import Op
from pirlite.ir.sizes import ceil_div
from pirlite.ir.types import VectorType
from pirlite.runtime.tensor_type import TensorType

_MOST_THREADS = 256


def code_for(accelerator: Accelerator, op: Op) -> PooledCode | None:
    """Returns the pooled source that the op launches, in the device's language, or None."""
    language = accelerator.device.language
    return op.code_in(language) if language and isinstance(op, LaunchCode) else None


@functools.lru_cache(maxsize=256)
def _loaded(accelerator: Accelerator, code: PooledCode) -> LoadedKernel:
    assert isinstance(code.code, str)
    return accelerator.load(code.code, code.symbol)


def launcher(accelerator: Accelerator, op: Op, counter: CompileCounter) -> Routine:
    """Compiles the op's pooled source, and returns a function that launches it on operands."""
    code = code_for(accelerator, op)
    assert code
    counter.on_devices[kernel := _loaded(accelerator, code)] = None
    with accelerator.doing("tell its limits") as device:
        threads = 0 if device.language == "c" else min(device.max_block_size, _MOST_THREADS)

    def launch(operands: Any) -> list[Any]:
        (inputs,) = operands
        (type,) = op.infer_results([VectorType(TensorType(x.shape, x.dtype) for x in inputs)])
        assert isinstance(type, VectorType)
        outputs = tuple(DeviceTensor.empty(accelerator, x) for x in type.elements)
        if count := inputs[0].size:
            buffers = (Argument(BUFFER, x.buffer) for x in (*inputs, *outputs))
            blocks = ceil_div(count, threads) if threads else 1  # plain C loops by itself
            geometry = (blocks, 1, 1), (threads or 1, 1, 1), 0
            each = KernelLaunch(kernel.address, [Argument("int32", count), *buffers], *geometry)
            accelerator.launch_all([each], [kernel.name])
        return [outputs]

    return launch
