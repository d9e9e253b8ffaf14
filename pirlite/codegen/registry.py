"""Defines the kernel registry, which finds a backend's kernel by op, layout and dtype."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import attrs

from pirlite.codegen.launch import KernelCode, Schedule
from pirlite.dialects.kernel import KernelKey
from pirlite.dialects.pd_op.creation import Arange
from pirlite.dialects.pd_op.fusion import members_of
from pirlite.dialects.pd_op.image import ImageOp
from pirlite.ir.fields import Holds
from pirlite.ir.op import Op
from pirlite.ir.types import tensors_in
from pirlite.runtime.dtypes import FLOAT32

ANY = "any"

Routine: TypeAlias = Callable[[Sequence[Any]], list[Any]]
"""A kernel that Python calls: operands in, results out."""


@attrs.define
class CompileCounter:
    """Counts the kernels that were compiled for one program, and not found in a cache."""

    compiled: int = 0
    kernels: dict[Any, Any] = attrs.Factory(dict)
    """The program's CPU kernels. Other programs share them for as long as this is kept."""
    on_devices: dict[KernelCode, None] = attrs.Factory(dict)
    """The device kernels that the program has asked for, in order."""
    workers: Any = None
    """The threads that compile kernels while the program is being built."""
    target: Any = None
    """The `Target` of the CPU's kernels, if that is not this machine's."""


@attrs.frozen
class Kernel:
    """An entry of a backend: which ops it accepts, and how to build their routine or schedule."""

    family: type[Op]
    """The class of the ops that it runs. A fusion group is matched by its first op."""
    build: Callable[[Op, CompileCounter], Routine | Schedule]
    layout: str = ANY
    dtype: str = ANY
    accepts: Callable[[Op], bool] = lambda op: True
    takes_late_arguments: bool = False
    """Whether it accepts arguments computed at run time. A schedule finds them in its call's op."""


@attrs.define
class Backend:
    """A named list of kernels, of which the first that accepts an op runs it."""

    name: str
    kernels: list[Kernel] = attrs.Factory(list)

    def find(self, op: Op) -> Kernel | None:
        key, first, is_late = key_of(op, self.name), members_of(op)[0], bool(op.late_arguments)
        for kernel in self.kernels:
            fits = kernel.layout in (ANY, key.layout) and kernel.dtype in (ANY, key.dtype)
            fits &= kernel.takes_late_arguments or not is_late
            fits &= kernel.family is Op or first.is_built_in  # a subclass may compute otherwise
            if fits and isinstance(first, kernel.family) and kernel.accepts(op):
                return kernel
        return None


def key_of(op: Op, backend: str) -> KernelKey:
    """Returns the op's kernel key, from its `data_format` and the dtype of its first tensor."""
    settings = next(iter(members_of(op)), op).settings
    tensors = [tensor for value in op.inputs + op.outputs for tensor in tensors_in(value.type)]
    dtype = tensors[0].dtype.name if tensors else ANY
    return KernelKey(backend, settings.get("data_format", ANY), dtype)


def takes_sizes(op: Op, name: str) -> bool:
    """Whether the host function can hand that late argument to a schedule, as expressions."""
    field, value = op.FIELDS[name], op.by_field(op.inputs)[name]
    is_counting = (field.is_integer and field.holds is not Holds.AXES) or isinstance(op, Arange)
    return is_counting and value.dtype.kind in "iu" and None not in value.shape


def takes_late_tensors(op: Op) -> bool:
    """Whether a kernel may read the op's late arguments from memory, as it must to get floats."""
    return isinstance(op, Arange) and op.result.dtype.kind == "f"


def is_plain_float32(op: Op) -> bool:
    """Whether the op suits most generated kernels: float32, 2-D images, and one result."""
    first = members_of(op)[0]
    is_flat = not isinstance(first, ImageOp) or len(first.x.shape) == 4
    return is_flat and len(op.results) == 1 and reads_float32(op)


def reads_float32(op: Op) -> bool:
    operands, _ = op.split_late(op.inputs)
    return all(tensor.dtype == FLOAT32 for value in operands for tensor in tensors_in(value.type))
