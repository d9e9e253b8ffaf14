"""The kernel dialect: what lowering makes.

Each op that computes has a twin here, `kernel.<name>`. The twin is a subclass, so it keeps the
operands, attributes and rules, and it adds the key of the kernel that will run it.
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

# Backends of ops that launch no kernel of a device.
FEED = "feed"
"""An input or an output, which the interpreter hands over."""
VIEW = "view"
"""The result is the operand's memory, under another shape."""
ENGINE = "engine"
PRINT = "print"
"""Reads its operand wherever that is, and passes it on."""

NARROW = "int16"
"""As the dtype in the key of a product of floats: its kernel rounds them to such integers."""


class KernelKey(NamedTuple):
    backend: str
    layout: str
    dtype: str


def _as_key(value: Any) -> KernelKey:
    parts = converter_for(Sequence[str])(value)
    expect(len(parts) == 3, "[backend, layout, dtype]", list(parts))
    return KernelKey(*parts)


class KernelOp(Op):
    SOURCE: ClassVar[type[Op] | None] = None
    """The op that this is the twin of."""

    key: Annotated[Sequence[str], _as_key]


class Copy(KernelOp):
    """The place in the result's type is the destination."""

    x: Value

    def infer(self, x: TensorType) -> TensorType:
        return x

    def constant(self) -> Array | None:
        return self.x.constant


class CopyToDevice(Copy, name="kernel.memcpy_h2d"):
    """From the host."""


class CopyToHost(Copy, name="kernel.memcpy_d2h"):
    """From a device."""


class Feeding(KernelOp):
    """Brings what was fed, from wherever it is, to the place in the result's type."""

    dst_place_type: int
    """As in Paddle: 0 is the host, and 1 a device."""

    def check(self) -> None:
        expect_a_place_type(kind := self.dst_place_type)
        for tensor in tensors_in(self.result.type):
            is_there = tensor.place is not None and (tensor.place != HOST) == bool(kind)
            expect(is_there, f"a result on {'a device' if kind else 'the host'}", tensor)


class ShadowFeed(Feeding, name="kernel.shadow_feed"):
    x: Value

    def infer(self, x: TensorType) -> TensorType:
        return x


class ShadowFeedTensors(Feeding, name="kernel.shadow_feed_tensors"):
    x: Vector

    def infer(self, x: VectorType) -> VectorType:
        return x


@functools.cache
def twin_of(source: type[Op]) -> type[KernelOp]:
    expect("key" not in source.FIELDS, "no field called key, which lowering adds", "one")
    name = f"kernel.{source.name.removeprefix('pd_op.').removeprefix('custom_engine.')}"
    members = {"SOURCE": source, "name": name, "__module__": source.__module__}
    return type(f"{source.__name__}Kernel", (source, KernelOp), members)


def backend_of(op: KernelOp) -> str:
    return str(op.settings["key"][0])


def is_narrow(op: Op) -> bool:
    has_the_key = isinstance(op, KernelOp) and KernelKey(*op.key).dtype == NARROW
    return has_the_key and [x.dtype for y in op.outputs for x in tensors_in(y.type)] == [FLOAT32]


def place_of_kernel(op: Op) -> str:
    """That of its results or, if it has none, of its operands."""
    tensors = (tensor for value in op.outputs or op.inputs for tensor in tensors_in(value.type))
    return next((tensor.place for tensor in tensors), None) or HOST


def source_name(op: Op) -> str:
    """The name that the op had before lowering."""
    return op.SOURCE.name if isinstance(op, KernelOp) and op.SOURCE else op.name


def short_names(op: Op) -> list[str]:
    """Those of the ops that it stands for."""
    return [source_name(member).removeprefix("pd_op.") for member in members_of(op) or [op]]


def _twin_called(short_name: str) -> type[Op] | None:
    sources = (OPS.get(dialect + short_name) for dialect in ("pd_op.", "custom_engine.", ""))
    source = next(filter(None, sources), None)
    is_lowered = source and not issubclass(source, (KernelOp, Placing, *KEPT_AS_THEY_ARE))
    return twin_of(source) if source and is_lowered else None


DERIVED_DIALECTS["kernel"] = _twin_called
