"""Applies an elementwise formula to a kernel's results as they are stored."""

from collections.abc import Callable
from typing import TypeAlias

from pirlite.codegen.c.builder import SourceBuilder
from pirlite.codegen.c.emitter import SourceEmitter
from pirlite.codegen.c.expressions import Expression, Index
from pirlite.codegen.epilogue import Epilogue
from pirlite.dialects.pd_op.fusion import Reach

Store: TypeAlias = Callable[[Expression, Expression, Expression], None]
"""Stores a result. It takes the value, its position in the output, and its channel."""


def declare_epilogue(k: SourceBuilder, epilogue: Epilogue) -> Store:
    """Declare the arguments `extras` and `out`, and give the function that stores results."""
    others = epilogue.extra_inputs
    extras = {index: k.input("extras", index=number) for number, index in enumerate(others)}
    out = k.output("out")

    def store(value: Expression, position: Expression, channel: Expression) -> None:
        at = k.let(position)
        places: dict[Reach, Index] = {Reach.SCALAR: 0, Reach.CHANNEL: channel, Reach.FULL: at}

        def read(index: int) -> Expression:
            reach = epilogue.reaches[index]
            return extras[index][places[reach]] if reach else value

        formula = epilogue.description
        out[at] = SourceEmitter(k, formula, read)(formula.outputs[0].node) if formula else value

    return store
