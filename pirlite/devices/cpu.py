"""The host: generated kernels where there are any, and NumPy for everything."""

from collections.abc import Iterator

from pirlite.devices.interface import Device
from pirlite.ir.op import Op
from pirlite.ir.types import HOST
from pirlite.kernels.registry import Backend, Kernel

NUMPY = Backend("numpy", [Kernel(Op, build=lambda op, tally: op.evaluate)])


class Cpu(Device):
    name = HOST

    def backends(self, generate: bool) -> Iterator[Backend]:
        if generate:
            from pirlite.codegen.backend import BACKEND  # loads LLVM

            yield BACKEND
        yield NUMPY
