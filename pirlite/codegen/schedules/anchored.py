"""Kernels that apply an elementwise formula to their results while those are in registers."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from pirlite.codegen.formula import Formula, Parts
from pirlite.codegen.kernel import KernelBuilder
from pirlite.codegen.math import VectorMath
from pirlite.codegen.pool import Compiler
from pirlite.codegen.schedules.elementwise import Mapper
from pirlite.codegen.values import Index, Vector
from pirlite.dialects.pd_op.fusion import Reach, reach_of
from pirlite.ir.op import Op
from pirlite.ir.types import TensorType
from pirlite.ir.value import Value
from pirlite.kernels.launch import Buffer, Call, Launch, Schedule

Store: TypeAlias = Callable[[Vector, Index, Index, Index], None]
"""(value, where its row starts in the output, its first channel, its lane count)."""


@attrs.frozen
class Epilogue:
    formula: Formula = attrs.Factory(Formula)
    reaches: tuple[Reach, ...] = ()
    """For each input of the formula after the anchor's result."""

    def declare(self, k: KernelBuilder) -> Store:
        """Declare the arguments `out` and `extras`, and give the function that stores results."""
        (out,) = k.buffers("out")
        extras = k.buffer_list("extras", len(self.reaches))

        def store(value: Vector, row: Index, channel: Index, count: Index) -> None:
            position, inputs = row + channel, [value]
            for extra, reach in zip(extras, self.reaches, strict=True):
                if reach is Reach.SCALAR:
                    inputs.append(k.broadcast(extra))
                else:
                    at = channel if reach is Reach.CHANNEL else position
                    inputs.append(k.load(extra + at, count))
            k.store(out + position, self.formula.apply(VectorMath(k), inputs), count)

        return store


class Anchor(ABC):
    """The schedule of the op that an epilogue follows.

    It gets its operands apart from the op: inside a group the op's own are only block arguments.
    """

    @abstractmethod
    def __init__(
        self, op: Any, operands: Sequence[Value], epilogue: Epilogue, compile: Compiler
    ) -> None: ...

    @staticmethod
    def accepts(op: Any, operands: Sequence[Value]) -> bool:
        return True

    @abstractmethod
    def launches(self, call: Call, extras: Sequence[Buffer]) -> Iterable[Launch]: ...


class Fused(Schedule):
    def __init__(self, kind: type[Anchor], op: Op, compile: Compiler) -> None:
        self.kind, self.op, self.compile = kind, op, compile
        self.parts = Parts.of(op)
        self.anchor, self.operands, reaches = _take_apart(op, self.parts)
        self.reaches = tuple(filter(None, reaches))
        epilogue = Epilogue(self.parts.formula, self.reaches)
        self.fused = kind(self.anchor, self.operands, epilogue, compile)

    @staticmethod
    def accepts(kind: type[Anchor], op: Op) -> bool:
        anchor, operands, reaches = _take_apart(op, Parts.of(op))
        is_fusible = anchor is op or anchor.takes_epilogue()
        return is_fusible and all(reaches) and kind.accepts(anchor, operands)

    def launches(self, call: Call) -> Iterator[Launch]:
        inputs = [call.inputs[index] for index in self.parts.anchor_operands]
        extras = [call.inputs[index] for index in self.parts.formula_operands]
        types = [TensorType(input.shape, np.dtype("float32")) for input in inputs]
        (result,) = self.anchor.infer_results(types)
        assert isinstance(result, TensorType)
        pairs = zip(extras, self.reaches, strict=True)
        if result.shape == call.output.shape and all(
            r.fits(x.shape, result.sizes) for x, r in pairs
        ):
            yield from self.fused.launches(attrs.evolve(call, inputs=inputs), extras)
            return
        # A size that was unknown has turned out to be 1, and broadcasts: the two parts run apart.
        bare, mapper = self._unfused
        between = call.scratch(result.sizes)
        yield from bare.launches(Call(inputs, between, call.scratch), [])
        yield mapper.launch([between, *extras], call.output)

    @functools.cached_property
    def _unfused(self) -> tuple[Anchor, Mapper]:
        extras = [self.op.inputs[index].shape for index in self.parts.formula_operands]
        mapper = Mapper(self.parts.formula, [self.anchor.result.shape, *extras], self.compile)
        return self.kind(self.anchor, self.operands, Epilogue(), self.compile), mapper


def _take_apart(op: Op, parts: Parts) -> tuple[Op, list[Value], list[Reach | None]]:
    assert parts.anchor
    inputs, shape = op.inputs, parts.anchor.result.shape
    reaches = [reach_of(inputs[index].shape, shape) for index in parts.formula_operands]
    return parts.anchor, [inputs[index] for index in parts.anchor_operands], reaches
