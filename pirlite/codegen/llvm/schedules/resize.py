"""The kernel of nearest-neighbour resize in NHWC, which takes an epilogue."""

from collections.abc import Iterator, Sequence

from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.epilogue import declare_epilogue
from pirlite.codegen.llvm.schedules.position_tables import PositionTable, resize_formula
from pirlite.dialects.pd_op.resize import NearestInterp
from pirlite.ir.sizes import ceil_div
from pirlite.ir.value import Value
from pirlite.runtime.tensor_type import Size


def _nearest(k: KernelBuilder, fixed_channels: Size, epilogue: Epilogue) -> None:
    """Emits the kernel. A task is an output row."""
    (x,) = k.buffers("x")
    store = declare_epilogue(k, epilogue)
    down, across = k.tables("down", "across")
    height, width, out_height, out_width = k.sizes("height", "width", "out_height", "out_width")
    channels = k.size("channels", fixed_channels)

    for task in k.tasks():
        image, row = k.unravel(task, [out_height])
        line = x + (image * height + down[row]) * width * channels
        for column in k.range(0, out_width):
            source, start = line + across[column] * channels, (task * out_width + column) * channels
            for channel, count in k.vectors(channels):
                store(k.load(source + channel, count), start, channel, count)


class NearestSchedule(EpilogueSchedule):
    def __init__(
        self, op: NearestInterp, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None:
        self.op, self.compile, self.lanes = op, compile, compile.target.lanes
        self.kernel = compile(_nearest, operands[0].shape[3], epilogue)

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        (x,), out = call.inputs, call.output
        batch, height, width, channels = x.shape
        _, out_height, out_width, _ = out.shape
        is_copy = (height == out_height) & (width == out_width)
        down, across = (
            PositionTable.of(
                resize_formula(self.op, axis, 2), (*sizes, is_copy), call, self.compile
            )
            for axis, sizes in enumerate([(height, out_height), (width, out_width)])
        )
        yield from (down.fill, across.fill)
        yield self.kernel.launch(
            batch * out_height,
            out_width * ceil_div(channels, self.lanes) * 3,
            x=x,
            out=out,
            extras=extras,
            down=down.offsets,
            across=across.offsets,
            height=height,
            width=width,
            out_height=out_height,
            out_width=out_width,
            channels=channels,
        )
