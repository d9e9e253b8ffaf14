"""This module supports ops that are defined once, in terms of other ops."""

import functools
from typing import Any

import numpy as np

from pirlite.ir.attributes import Constant
from pirlite.ir.fields import Holds
from pirlite.ir.nested import map_nested
from pirlite.ir.op import Op
from pirlite.ir.registry import op_called
from pirlite.ir.types import VectorType
from pirlite.runtime.dtypes import is_half
from pirlite.runtime.tensor_type import TensorType

Tensor = Any
"""A `Value` while a program is built, or an array while a reference kernel runs."""


class Composed(Op):
    """Base of ops whose decomposition and reference kernel both come from `composed`."""

    def composed(self, b: Any, *operands: Any, **_: Any) -> Tensor | list[Tensor] | None:
        """Computes the results with other ops, through the methods of `b`.

        `b` is a builder when the operands are values, and an `AtOnce` when they are arrays. 16-bit
        floats arrive as float32. The method may return None if a size that it needs is unknown.
        """
        raise NotImplementedError

    def decomposition(self, b: Any, *operands: Any, **_: Any) -> Any:
        def widened(x: Tensor | None) -> Tensor | None:
            return b.cast(x, "float32") if x is not None and is_half(x.dtype) else x

        results = self.composed(b, *map_nested(widened, operands))
        if results is None:
            return None
        types = self.infer(*map(_type_of, operands))
        pairs = zip(_listed(results), _listed(types), strict=True)
        return [x if x.dtype == type.dtype else b.cast(x, type.dtype) for x, type in pairs]

    def reference(self, *operands: Any, **_: Any) -> Any:
        return self.decomposition(AtOnce(), *operands)


class AtOnce:
    """An eager stand-in for a builder: each method runs an op's reference kernel on arrays."""

    def __getattr__(self, name: str) -> Any:
        return functools.partial(_run, op_called(name))


def _run(cls: type[Op], /, *args: Any, **kwargs: Any) -> Any:
    given = cls.bind(args, kwargs)
    fields = [cls.FIELDS[name] for name in given]
    settings = {x.name: Constant(x.convert(given[x.name])) for x in fields if x.convert}
    tensors = (given[x.name] for x in fields if x.is_operand and x.holds is Holds.TENSOR)
    dtype = next((x.dtype for x in tensors if hasattr(x, "dtype")), None)

    def operand(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(item)
        return item if item is None else np.asarray(item, getattr(item, "dtype", dtype))

    operands = [operand(given[x.name]) for x in fields if x.is_operand]
    return cls.create(properties=settings).reference(*operands)


def _type_of(operand: Any) -> Any:
    if isinstance(operand, tuple):
        return VectorType(map(_type_of, operand))
    return None if operand is None else TensorType(operand.shape, operand.dtype)


def _listed(results: Any) -> list[Any]:
    return results if isinstance(results, list) else [results]


def as_float(b: Any, size: Any, like: Tensor) -> Tensor:
    """Converts a result of `size_of` to a float that can be combined with the tensor `like`."""
    return float(size) if isinstance(size, int) else b.cast(size, like.dtype)


def positions(b: Any, size: Any, like: Tensor) -> Tensor:
    """Returns `arange(size)` in the dtype of the tensor `like`."""
    return b.cast(b.arange(0, size), like.dtype)
