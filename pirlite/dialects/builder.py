"""Builds a program, one op at a time."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, cast

from numpy.typing import ArrayLike, DTypeLike

from pirlite.dialects import builtin
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.pd_op import (
    activations,
    arithmetic,
    convolution,
    creation,
    io,
    matmul,
    normalization,
    pooling,
    resize,
    shapes,
)
from pirlite.ir.errors import expect
from pirlite.ir.fields import REQUIRED
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import Size
from pirlite.ir.value import Value

P = ParamSpec("P")


def _method(kind: Callable[P, Op]) -> Callable[Concatenate["Builder", P], Value]:
    """A method with the op's own signature, both for type checkers and for `help`."""
    cls = cast(type[Op], kind)

    def method(self: "Builder", /, *args: Any, **kwargs: Any) -> Value:
        return self.program.add(cls, *args, **kwargs).result

    parameter = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [
        parameter(name) if field.default is REQUIRED else parameter(name, default=field.default)
        for name, field in cls.FIELDS.items()
    ]
    cast(Any, method).__signature__ = inspect.Signature([parameter("self"), *parameters])
    method.__name__ = method.__qualname__ = cls.name.partition(".")[2]
    method.__doc__ = cls.__doc__
    return method


class Builder:
    """A method for each op. Values also have + - * / and @."""

    def __init__(self, program: Program | None = None) -> None:
        expect(isinstance(program, Program | None), "a Program to add to", type(program).__name__)
        self.program = program or Program()

    def data(self, name: str, shape: Sequence[Size], dtype: DTypeLike = "float32") -> Value:
        """An input. A size of None is known only at run time."""
        return self.program.add(io.Data, name, shape, dtype).result

    def parameter(self, name: str, weights: ArrayLike) -> Value:
        """A weight. The program keeps a copy of the array."""
        return self.program.add_parameter(name, weights)

    def fetch(self, x: Value, name: str) -> None:
        """Make a value an output."""
        self.program.add(io.Fetch, x, name)

    def shadow_output(self, x: Value, output_name: str) -> None:
        """Name a value in the interpreter's scope."""
        self.program.add(builtin.ShadowOutput, x, output_name)

    def split(self, vector: Value) -> list[Value]:
        """The tensors of a vector value."""
        return self.program.add(builtin.Split, vector).outputs

    def concat(self, x: Value | Sequence[Value], axis: int = 0) -> Value:
        """Join a list of tensors, or those of a vector value."""
        return self.program.add(shapes.Concat, x, axis).result

    def engine(
        self,
        name: str,
        inputs: Value | Sequence[Value],
        *,
        input_names: Sequence[str],
        output_names: Sequence[str],
        output_shapes: Sequence[Sequence[Size]],
        output_dtypes: Sequence[DTypeLike],
    ) -> Value:
        """Hand tensors to a registered engine. The result is a vector value."""
        outputs = output_names, output_shapes, output_dtypes
        return self.program.add(EngineOp, name, inputs, input_names, *outputs).result

    combine = _method(builtin.Combine)
    slice = _method(builtin.Slice)

    full = _method(creation.Full)
    full_int_array = _method(creation.FullIntArray)

    add = _method(arithmetic.Add)
    assign = _method(arithmetic.Assign)
    divide = _method(arithmetic.Divide)
    exp = _method(arithmetic.Exp)
    maximum = _method(arithmetic.Maximum)
    minimum = _method(arithmetic.Minimum)
    multiply = _method(arithmetic.Multiply)
    scale = _method(arithmetic.Scale)
    sqrt = _method(arithmetic.Sqrt)
    subtract = _method(arithmetic.Subtract)

    dropout = _method(activations.Dropout)
    hardsigmoid = _method(activations.HardSigmoid)
    hardswish = _method(activations.HardSwish)
    relu = _method(activations.Relu)
    relu6 = _method(activations.Relu6)
    sigmoid = _method(activations.Sigmoid)
    silu = _method(activations.Silu)
    swish = _method(activations.Swish)

    conv2d = _method(convolution.Conv2d)
    conv2d_transpose = _method(convolution.Conv2dTranspose)
    depthwise_conv2d = _method(convolution.DepthwiseConv2d)
    depthwise_conv2d_transpose = _method(convolution.DepthwiseConv2dTranspose)
    matmul = _method(matmul.Matmul)
    nearest_interp = _method(resize.NearestInterp)
    pool2d = _method(pooling.Pool2d)

    batch_norm = _method(normalization.BatchNorm)
    softmax = _method(normalization.Softmax)

    flatten = _method(shapes.Flatten)
    reshape = _method(shapes.Reshape)
    shape64 = _method(shapes.Shape64)
    transpose = _method(shapes.Transpose)
