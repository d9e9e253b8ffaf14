"""This module generates builder methods from op classes, with signatures for `help` and editors."""

import functools
import inspect
import keyword
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeAlias, cast

from pirlite.builder.in_place import add_in_place
from pirlite.dialects.builtin import Regroup, Split
from pirlite.ir.fields import REQUIRED
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import VectorType
from pirlite.ir.value import Value

P = ParamSpec("P")
OneResult: TypeAlias = Callable[Concatenate[Any, P], Value]
Results: TypeAlias = Callable[Concatenate[Any, P], list[Value]]


def results_of(program: Program, op: Op) -> list[Value]:
    """Returns the op's results, with any vector that it computes unpacked into its tensors."""
    values = []
    for value in op.outputs:
        is_packed = isinstance(value.type, VectorType) and not isinstance(op, Regroup)
        values += program.add(Split, value).outputs if is_packed else [value]
    return values


def one(kind: Callable[P, Op]) -> OneResult[P]:
    """Makes the builder method of an op with one result."""
    return _method(kind, lambda program, *args, **kwargs: program.add(*args, **kwargs).result)


def several(kind: Callable[P, Op]) -> Results[P]:
    """Makes the builder method of an op whose results are returned as a list."""

    def call(program: Program, /, *args: Any, **kwargs: Any) -> list[Value]:
        return results_of(program, program.add(*args, **kwargs))

    return _method(kind, call)


def in_place(kind: Callable[P, Op]) -> OneResult[P]:
    """Makes the builder method of an op's in-place form, such as `add_`."""
    method = _method(kind, lambda *args, **kwargs: add_in_place(*args, **kwargs).result)
    method.__doc__ = f"Like `{method.__name__}`, but writes the result into its first operand."
    method.__name__ = method.__qualname__ = f"{method.__name__}_"
    return method


def _method(kind: object, call: Callable[..., Any]) -> Callable[..., Any]:
    cls = cast(type[Op], kind)

    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return call(self.program, cls, *args, **kwargs)

    parameter = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [
        parameter(
            name + "_" * keyword.iskeyword(name),
            default=inspect.Parameter.empty if field.default is REQUIRED else field.default,
        )
        for name, field in cls.FIELDS.items()
    ]
    cast(Any, method).__signature__ = inspect.Signature([parameter("self"), *parameters])
    method.__name__ = method.__qualname__ = cls.name.partition(".")[2]
    method.__doc__ = cls.__doc__
    return method
