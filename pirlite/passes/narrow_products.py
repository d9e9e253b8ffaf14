"""This step gives matmuls and convolutions the int16 kernel that `precision="high"` allows."""

from pirlite.codegen.epilogue import GroupWithEpilogue, Parts
from pirlite.codegen.llvm.backend import BACKEND
from pirlite.codegen.llvm.schedules import narrow
from pirlite.dialects.kernel import NARROW, KernelKey, KernelOp
from pirlite.dialects.pd_op.control_flow import While
from pirlite.dialects.pd_op.convolution import Conv2d
from pirlite.dialects.pd_op.fusion import anchor_in, members_of
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.runtime import target


def narrow_products(kernels: Program, processor: target.Target | None = None) -> None:
    """Switches ops of a lowered program to the int16 kernel, in place, where that is faster.

    A switched op has `NARROW` as the dtype in its kernel key.
    """
    is_faster = narrow.is_faster_in_int16(processor or target.host())
    for op in kernels.walk() if is_faster else ():
        if isinstance(op, KernelOp) and _gains(op):
            key = KernelKey(*op.key)._replace(dtype=NARROW)
            twin = type(op).assemble(
                op.fields_with(op.inputs) | {"key": key},
                blocks=[region.clone().detach_block(0) for region in op.regions],
                types=[op.result.type],
            )
            with kernels.inserting(before=op, origin=op.location):
                kernels.replace(op, kernels.insert(twin).outputs)


def _gains(op: Op) -> bool:
    """Whether the op has an int16 kernel that is expected to beat its float32 one."""
    backend, _, dtype = op.settings["key"]
    if (backend, dtype) != (BACKEND.name, "float32"):
        return False
    if not (
        isinstance(anchor := anchor_in(members_of(op)), Matmul | Conv2d) and anchor.is_built_in
    ):
        return False
    if isinstance(op.parent_op(), While) and len(anchor.inputs[0].shape) == 2:
        return False  # a decoder's step has one row for each sequence
    is_possible = GroupWithEpilogue.accepts(narrow.NarrowSchedule, op)
    return is_possible and narrow.NarrowSchedule.pays_off(anchor, Parts(members_of(op)).operands)
