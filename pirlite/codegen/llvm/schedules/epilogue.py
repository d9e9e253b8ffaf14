"""Applies an elementwise formula to a kernel's results while those are in registers."""

from collections.abc import Callable
from typing import Any, TypeAlias

from pirlite.codegen.epilogue import Epilogue
from pirlite.codegen.llvm.emitter import Emitter, Lanes
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.values import Floats, Index, Vector
from pirlite.dialects.pd_op.fusion import Reach

Store: TypeAlias = Callable[[Vector, Index, Index, Index], None]
"""Stores a result, given (value, its row's offset in the output, first channel, lane count)."""


def declare_epilogue(
    k: KernelBuilder, epilogue: Epilogue, target: Floats | None = None, name: str = "extras"
) -> Store:
    """Declares the epilogue's arguments, and returns a function that applies it and stores.

    Results go to `target`, or by default to the kernel argument `out`.
    """
    out = k.buffers("out")[0] if target is None else target
    others = epilogue.extra_inputs
    extras = dict(zip(others, k.buffer_list(name, len(others)), strict=True))

    def store(value: Vector, row: Index, channel: Index, count: Index) -> None:
        position = row + channel

        def read(index: int) -> Any:
            if (reach := epilogue.reaches[index]) is None:
                return value.ir
            if reach is Reach.SCALAR:
                return k.broadcast(extras[index]).ir
            at = channel if reach is Reach.CHANNEL else position
            return k.load(extras[index] + at, count).ir

        result = value
        if epilogue.description:
            emit = Emitter(Lanes(k, k.lanes), epilogue.description, read, k.lanes)
            result = Vector(k.builder, emit(epilogue.description.outputs[0].node))
        k.store(out + position, result, count)

    return store
