"""The kernel dialect holds the ops that lowering produces.

Each op that computes has a lowered twin here, `kernel.<name>`. The twin is a subclass of the source
op, so it keeps the operands, attributes and rules. It adds the key of the kernel that will run it.
"""

import functools
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

from pirlite.dialects.builtin import Parameter, Regroup, SetParameter, ShadowOutput
from pirlite.dialects.cf import Yield
from pirlite.dialects.pd_op.control_flow import ControlFlow
from pirlite.dialects.pd_op.fusion import members_of
from pirlite.dialects.pd_op.io import Placing, expect_a_place_type
from pirlite.ir.attributes import converter_for
from pirlite.ir.fields import Vector
from pirlite.ir.op import Op
from pirlite.ir.registry import DERIVED_DIALECTS, OPS
from pirlite.ir.types import VectorType, tensors_in
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, Array
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import HOST, TensorType

KEPT_AS_THEY_ARE = (Regroup, Parameter, SetParameter, ShadowOutput, Yield, ControlFlow)

# The backends in the keys of ops that launch no device kernel.
FEED = "feed"
"""The op is an input or an output, which the interpreter passes in or out."""
VIEW = "view"
"""The op's result is its operand's memory, under another shape."""
ENGINE = "engine"
PRINT = "print"
"""The op reads its operand at whatever place it is, and passes it on."""

NARROW = "int16"
"""The key's dtype for a float matmul or convolution whose kernel rounds its operands to int16."""


class KernelKey(NamedTuple):
    """Selects the kernel that runs a lowered op."""

    backend: str
    layout: str
    dtype: str


def _as_key(value: Any) -> KernelKey:
    parts = converter_for(Sequence[str])(value)
    expect(len(parts) == 3, "[backend, layout, dtype]", list(parts))
    return KernelKey(*parts)


class KernelOp(Op):
    """Base of lowered ops. `key` holds the fields of a `KernelKey`."""

    SOURCE: ClassVar[type[Op] | None] = None
    """The op class that this class is the lowered twin of, if any."""

    key: Annotated[Sequence[str], _as_key]


class Copy(KernelOp):
    """Base of ops that copy a tensor to the place in the result's type."""

    x: Value

    def infer(self, x: TensorType) -> TensorType:
        return x

    def constant(self) -> Array | None:
        return self.x.constant


class CopyToDevice(Copy, name="kernel.memcpy_h2d"):
    """Copies a tensor from the host to a device."""


class CopyToHost(Copy, name="kernel.memcpy_d2h"):
    """Copies a tensor from a device to the host."""


class Feeding(KernelOp):
    """Base of ops that move a fed input, wherever it is, to the place in the result's type."""

    dst_place_type: int
    """As in Paddle: 0 is the host, and 1 a device."""

    def check(self) -> None:
        expect_a_place_type(kind := self.dst_place_type)
        for tensor in tensors_in(self.result.type):
            is_there = tensor.place is not None and (tensor.place != HOST) == bool(kind)
            expect(is_there, f"a result on {'a device' if kind else 'the host'}", tensor)


class ShadowFeed(Feeding, name="kernel.shadow_feed"):
    """Moves a fed tensor to the place in the result's type."""

    x: Value

    def infer(self, x: TensorType) -> TensorType:
        return x


class ShadowFeedTensors(Feeding, name="kernel.shadow_feed_tensors"):
    """Moves each of a vector of fed tensors to the place in the result's type."""

    x: Vector

    def infer(self, x: VectorType) -> VectorType:
        return x


@functools.cache
def twin_of(source: type[Op]) -> type[KernelOp]:
    """Returns the class of the lowered form of an op, which is created on first use."""
    expect("key" not in source.FIELDS, "no field called key, which lowering adds", "one")
    name = f"kernel.{source.name.removeprefix('pd_op.').removeprefix('custom_engine.')}"
    members = {"SOURCE": source, "name": name, "__module__": source.__module__}
    return type(f"{source.__name__}Kernel", (source, KernelOp), members)


def backend_of(op: KernelOp) -> str:
    return str(op.settings["key"][0])


def is_narrow(op: Op) -> bool:
    """Whether the op is a float32 matmul or convolution that is computed in int16."""
    has_the_key = isinstance(op, KernelOp) and KernelKey(*op.key).dtype == NARROW
    return has_the_key and [x.dtype for y in op.outputs for x in tensors_in(y.type)] == [FLOAT32]


def place_of_kernel(op: Op) -> str:
    """Returns the place of the op's results or, if it has none, of its operands."""
    tensors = (tensor for value in op.outputs or op.inputs for tensor in tensors_in(value.type))
    return next((tensor.place for tensor in tensors), None) or HOST


def source_name(op: Op) -> str:
    """Returns the name that the op had before lowering."""
    return op.SOURCE.name if isinstance(op, KernelOp) and op.SOURCE else op.name


def short_names(op: Op) -> list[str]:
    """Returns the source names, without "pd_op.", of the op or of the ops in its body."""
    return [source_name(member).removeprefix("pd_op.") for member in members_of(op) or [op]]


def _twin_called(short_name: str) -> type[Op] | None:
    sources = (OPS.get(dialect + short_name) for dialect in ("pd_op.", "custom_engine.", ""))
    source = next(filter(None, sources), None)
    is_lowered = source and not issubclass(source, (KernelOp, Placing, *KEPT_AS_THEY_ARE))
    return twin_of(source) if source and is_lowered else None


DERIVED_DIALECTS["kernel"] = _twin_called
