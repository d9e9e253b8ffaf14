"""This module converts the legacy ops that make constant, range or random tensors."""

from typing import Any

from pirlite.dialects.decomposing import size_of
from pirlite.formats.paddle_legacy.operation import Operation, converts
from pirlite.ir.types import normal_axis
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32
from pirlite.runtime.errors import expect

_VALUES = "values fp32_values fp64_values fp16_values int32_values int64_values bool_values"


def listed_values(op: Operation) -> list[Any]:
    """Returns the op's constant values, from whichever typed list attribute is not empty."""
    values: list[Any] = op.argument(_VALUES, [])
    return values


def _filled(op: Operation, shape: Any) -> Any:
    value, text = op.argument("ValueTensor value", 0.0), op.get("str_value", "")
    if text and not isinstance(value, Value):  # the text is exact, and `value` only a float32
        value = int(text) if text.lstrip("-").isdigit() else float(text)
    parts = [value, *(shape if isinstance(shape, list) else [shape])]
    if any(isinstance(part, Value) for part in parts):
        return op.b.full_with_tensor(value, shape, op.dtype("dtype", FLOAT32))
    return op.b.full(shape, value, op.dtype("dtype", FLOAT32))


@converts("fill_constant")
def fill_constant(op: Operation) -> Any:
    return _filled(op, op.argument("ShapeTensor ShapeTensorList[] shape", []))


@converts("fill_constant_batch_size_like")
def fill_constant_batch_size_like(op: Operation) -> Any:
    like, shape = op.ranked("Input"), op.get("shape")
    size = size_of(op.b, like, normal_axis(op.get("input_dim_idx", 0), like.ndim))
    shape[normal_axis(op.get("output_dim_idx", 0), len(shape))] = size
    return _filled(op, shape)


@converts("assign_value")
def assign_value(op: Operation) -> Any:
    return op.b.assign_value(op.get("shape", []), op.dtype("dtype", FLOAT32), listed_values(op))


@converts("range")
def arange(op: Operation) -> Any:
    start = op.input("Start")
    return op.b.arange(start, op.input("End"), op.input("Step"), start.dtype)


@converts("uniform_random")
def uniform(op: Operation) -> Any:
    op.ignore("diag_step diag_val")
    expect(not op.get("diag_num", 0), "a diag_num of 0", op.get("diag_num", 0))
    shape, dtype = op.argument("ShapeTensor ShapeTensorList[] shape"), op.dtype("dtype", FLOAT32)
    return op.b.uniform(shape, op.get("min", -1), op.get("max", 1), dtype, op.get("seed", 0))
