"""Schedules convolutions in which each output channel reads one input channel.

Each thread computes one element.
"""

from collections.abc import Iterator, Sequence

from pirlite.codegen.c.builder import SourceBuilder
from pirlite.codegen.c.compiler import DeviceCompiler
from pirlite.codegen.c.expressions import call
from pirlite.codegen.c.schedules.convolution import PackedFilter, window_arguments
from pirlite.codegen.c.schedules.epilogue import declare_epilogue
from pirlite.codegen.epilogue import Epilogue, EpilogueSchedule
from pirlite.codegen.launch import Buffer, KernelCall, Launch
from pirlite.dialects.pd_op.convolution import Conv2d
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32

_CHANNELS_LAST = (3, 4, 2, 0, 1)


def _depthwise(k: SourceBuilder, epilogue: Epilogue) -> None:
    x, filter, store = k.input("x"), k.input("filter"), declare_epilogue(k, epilogue)
    (height, width, channels), result = k.size_list("image", 3), k.size_list("result", 3)
    taps, strides, dilations, before = (
        k.size_list(name, 2) for name in ("taps", "strides", "dilations", "before")
    )
    multiplier = k.size("multiplier")
    for item in k.items():
        image, row, column, channel = k.unravel(item, result)
        source, _ = k.unravel(channel, [multiplier])
        total = k.let(0, FLOAT32)
        for i in k.range(0, taps[0]):
            down = k.let(row * strides[0] - before[0] + i * dilations[0])
            line = k.let((image * height + down) * width * channels + source)
            for j in k.range(0, taps[1]):
                across = k.let(column * strides[1] - before[1] + j * dilations[1])
                is_inside = down.is_within(height) & across.is_within(width)
                pixel = k.let(is_inside.choose(x[line + across * channels], 0))
                weight = filter[(i * taps[1] + j) * result[2] + channel]
                k.assign(total, call("FMA", pixel, weight, total))
        store(total, item, channel)


class DeviceDepthwiseSchedule(EpilogueSchedule):
    def __init__(
        self, op: Conv2d, operands: Sequence[Value], epilogue: Epilogue, compile: DeviceCompiler
    ) -> None:
        self.op, self.filter = op, PackedFilter(op.groups, operands[1], _CHANNELS_LAST, compile)
        self.kernel = compile(_depthwise, epilogue)

    @staticmethod
    def accepts(op: Conv2d, operands: Sequence[Value]) -> bool:
        return operands[1].shape[1] == 1

    def launches(self, call: KernelCall, extras: Sequence[Buffer]) -> Iterator[Launch]:
        x, out, (filter, packing) = call.inputs[0], call.output, self.filter.prepared(call)
        yield from packing
        yield self.kernel.launch_items(
            out.size,
            x=x,
            filter=filter,
            extras=extras,
            out=out,
            image=x.shape[1:],
            result=out.shape[1:],
            taps=filter.shape,
            multiplier=out.shape[3] // x.shape[3],
            **window_arguments(self.op, call),
        )
