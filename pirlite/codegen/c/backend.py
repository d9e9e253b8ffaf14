"""Chooses the schedule that runs each op on a device."""

from collections.abc import Callable

from pirlite.codegen.c.compiler import DeviceCompiler, Toolchain
from pirlite.codegen.c.schedules import convolution, copies, depthwise, matmul, pooling, resize
from pirlite.codegen.c.schedules.rows import DeviceRowKernel
from pirlite.codegen.epilogue import EpilogueSchedule, GroupWithEpilogue
from pirlite.codegen.formulas.members import Members, has_formula
from pirlite.codegen.fused import FusedSchedule
from pirlite.codegen.launch import Schedule
from pirlite.codegen.registry import ANY, Kernel, is_plain_float32
from pirlite.dialects.pd_op.convolution import Conv2d, Conv2dTranspose
from pirlite.dialects.pd_op.joining import Concat
from pirlite.dialects.pd_op.matmul import Matmul
from pirlite.dialects.pd_op.pooling import Pool2d
from pirlite.dialects.pd_op.resize import Resize
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.ir.op import Op

_OTHER_BUFFERS = 6
"""The most that a kernel takes besides its op's tensors: tables, and shared memory."""


def generated_kernels(toolchain: Toolchain) -> list[Kernel]:
    """Returns a device's generated kernels. The first that accepts an op runs it."""

    def can_pass(tensors: int) -> bool:
        """Whether a kernel can take so many tensors. Unlike sizes, each must be an argument."""
        return tensors + _OTHER_BUFFERS <= toolchain.most_arguments

    def can_spell(op: Op) -> bool:
        """Whether the op has a formula that needs no host function and no missing dtype."""
        if not has_formula(op):
            return False
        members = Members.of(op)
        dtypes = {value.dtype for each in members.ops for value in each.inputs + each.outputs}
        description = members.describe()
        dtypes |= {node.dtype for node in description.nodes if node.dtype.kind == "f"}
        tensors = len(description.inputs + description.outputs)
        return not description.externs and dtypes <= toolchain.dtypes and can_pass(tensors)

    def anchored(family: type[Op], anchor: type[EpilogueSchedule], layout: str = ANY) -> Kernel:
        def accepts(op: Op) -> bool:
            is_fusible = is_plain_float32(op) and GroupWithEpilogue.accepts(anchor, op)
            is_fusible = is_fusible and can_pass(len(op.inputs) + len(op.results))
            return is_fusible and all(map(can_spell, Members.of(op).ops[1:]))

        return Kernel(
            family,
            lambda op, counter: GroupWithEpilogue(
                anchor, op, DeviceCompiler(toolchain, counter), DeviceRowKernel
            ),
            layout,
            accepts=accepts,
        )

    def plain(
        family: type[Op],
        schedule: Callable[..., Schedule],
        accepts: Callable[[Op], bool],
        layout: str = ANY,
    ) -> Kernel:
        return Kernel(
            family,
            lambda op, counter: schedule(op, DeviceCompiler(toolchain, counter)),
            layout,
            accepts=lambda op: isinstance(op, family) and accepts(op),
        )

    return [
        anchored(Conv2d, depthwise.DeviceDepthwiseSchedule, "NHWC"),
        anchored(Conv2d, convolution.DeviceDenseSchedule, "NHWC"),
        anchored(Conv2dTranspose, convolution.DeviceTransposedSchedule, "NHWC"),
        anchored(Matmul, matmul.DeviceMatmulSchedule),
        anchored(Resize, resize.DeviceResizeSchedule, "NHWC"),
        plain(Op, lambda op, compile: FusedSchedule(op, compile, DeviceRowKernel), can_spell),
        plain(Pool2d, pooling.DevicePoolSchedule, is_plain_float32, "NHWC"),
        plain(Concat, copies.DeviceConcatSchedule, lambda op: True),
        plain(Transpose, copies.DeviceTransposeSchedule, lambda op: True),
    ]
