"""This module builds an ONNX graph. Python's operators on an `OnnxValue` (a "term") add nodes."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import attrs
import numpy as np

from pirlite.ir.types import Type
from pirlite.runtime.dtypes import BOOL, INT32, INT64, Array, DType, converted
from pirlite.runtime.tensor_type import Shape, TensorType

LAST = 2**63 - 1


class OnnxNode(NamedTuple):
    kind: str
    inputs: list["OnnxValue | None"]
    outputs: list["OnnxValue"]
    attributes: dict[str, Any]


@attrs.define
class Body:
    """The inputs, nodes and outputs of the main graph or of a subgraph."""

    inputs: list[tuple["OnnxValue", Type]] = attrs.Factory(list)
    nodes: list[OnnxNode] = attrs.Factory(list)
    outputs: list[tuple["OnnxValue", Type]] = attrs.Factory(list)


def _operator(kind: str, on_bools: str = "", *, swapped: bool = False) -> Any:
    def apply(self: "OnnxValue", other: Any) -> "OnnxValue":
        x, y = (self.like(other), self) if swapped else (self, self.like(other))
        if x.dtype == BOOL and not on_bools:
            x, y = x.astype(INT32), y.astype(INT32)
        is_test = kind.startswith(("Less", "Greater", "Equal"))
        return self.g(on_bools if x.dtype == BOOL else kind, x, y, to=BOOL if is_test else None)

    return apply


@attrs.define(eq=False)
class OnnxValue:
    """A named value in the graph being built, with NumPy-like methods that add nodes."""

    g: "OnnxGraph"
    name: str
    dtype: DType
    shape: Shape = ()
    """The static shape, which is set only for an op's operands and for lists of sizes."""
    narrower: "OnnxValue | None" = None
    """The value that this one was widened from, if the cast was lossless."""

    __array_ufunc__ = None

    def like(self, other: Any) -> "OnnxValue":
        """Turns a number into a constant of this value's dtype. An `OnnxValue` is unchanged."""
        return (
            other if isinstance(other, OnnxValue) else self.g.constant(converted(other, self.dtype))
        )

    def astype(self, dtype: Any) -> "OnnxValue":
        if self.dtype == dtype:
            return self
        # ONNX Runtime removes a cast there and back, even if a loop's body reads its result.
        if self.narrower is not None and self.narrower.dtype == dtype:
            return attrs.evolve(self.narrower, shape=self.shape)
        cast = self.g("Cast", self, to=np.dtype(dtype))
        is_wider = np.can_cast(self.dtype, dtype) and self.dtype.itemsize < cast.dtype.itemsize
        return attrs.evolve(cast, shape=self.shape, narrower=self if is_wider else None)

    def reshape(self, *sizes: Any) -> "OnnxValue":
        return self.g("Reshape", self, self.g.ints(*sizes), allowzero=1)

    def unsqueeze(self, *axes: int) -> "OnnxValue":
        return self.g("Unsqueeze", self, list(axes)) if axes else self

    def squeeze(self, *axes: int) -> "OnnxValue":
        return self.g("Squeeze", self, list(axes)) if axes else self

    def transpose(self, *order: int) -> "OnnxValue":
        if list(order) == sorted(order):
            return self
        shape = tuple(self.shape[axis] for axis in order) if len(self.shape) == len(order) else ()
        return attrs.evolve(self.g("Transpose", self, perm=order), shape=shape)

    def take(self, indices: Any, axis: int = 0) -> "OnnxValue":
        return self.g(
            "Gather",
            self,
            indices if isinstance(indices, OnnxValue) else np.array(indices),
            axis=axis,
        )

    def part(self, start: Any, end: Any, axis: int = 0) -> "OnnxValue":
        """Slices `start:end` along an axis."""
        return self.g("Slice", self, self.g.ints(start), self.g.ints(end), [axis])

    def padded(self, rank: int, axes: Sequence[int], sides: Any, value: Any = None) -> "OnnxValue":
        """Pads `axes` by `sides`, which lists the widths before and then those after.

        The node lists every axis, because ONNX Runtime's optimiser overlooks `Pad`'s `axes`.
        """
        picks = [
            axes.index(axis) + start if axis in axes else -1
            for start in (0, len(axes))
            for axis in range(rank)
        ]
        return self.g("Pad", self, self.g.ints(sides, 0).take(picks), value)

    def expand(self, *sizes: Any) -> "OnnxValue":
        return self.g("Expand", self, self.g.ints(*sizes))

    def sizes(self, start: int = 0, end: int = 2**31) -> "OnnxValue":
        """Returns the run-time shape, or the slice `start:end` of it."""
        return attrs.evolve(self.g("Shape", self, start=start, end=end, to=INT64), shape=(None,))

    def size(self, axis: int) -> "OnnxValue":
        """Returns the size of an axis as an int64 tensor of shape [1]."""
        if self.shape and (known := self.shape[axis]) is not None:
            return self.g.ints(known)
        return self.sizes(axis, axis + 1 or 2**31)

    @property
    def rank(self) -> int:
        return len(self.shape)

    __add__ = __radd__ = _operator("Add", "Or")
    __mul__ = __rmul__ = _operator("Mul", "And")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swapped=True)
    __floordiv__ = _operator("Div")  # correct only for non-negative integers
    __mod__ = _operator("Mod")
    __and__ = __rand__ = _operator("BitwiseAnd", "And")
    __or__ = __ror__ = _operator("BitwiseOr", "Or")
    __xor__ = __rxor__ = _operator("BitwiseXor", "Xor")
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __eq__ = _operator("Equal", "Equal")

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    def __neg__(self) -> "OnnxValue":
        return self.g("Neg", self)

    def __invert__(self) -> "OnnxValue":
        return self.g("Not" if self.dtype == BOOL else "BitwiseNot", self)

    def __bool__(self) -> bool:
        raise TypeError("its value is known only at run time")


class OnnxGraph:
    """An ONNX graph under construction. Calling it adds a node to the current body."""

    def __init__(self, taken: Collection[str]) -> None:
        self.body = Body()
        self.constants: dict[str, Array] = {}
        self.size_names: dict[str, Sequence[str]] = {}
        """The symbolic names of each input's sizes."""
        self._small: dict[Any, OnnxValue] = {}
        self._names = (name for n in itertools.count() if (name := f"v{n}") not in taken)

    def term(self, dtype: DType, shape: Shape = ()) -> OnnxValue:
        """Returns a value with a fresh name, without adding a node."""
        return OnnxValue(self, next(self._names), dtype, shape)

    def __call__(
        self, kind: str, *inputs: Any, to: DType | None = None, **attributes: Any
    ) -> OnnxValue:
        """Adds a node with one result, whose dtype is `to` or else that of the first input."""
        attributes |= {"to": to} if kind == "Cast" else {}
        return self.several(kind, inputs, [to], **attributes)[0]

    def several(
        self, kind: str, inputs: Sequence[Any], dtypes: Sequence[DType | None], /, **attributes: Any
    ) -> list[OnnxValue]:
        """Adds a node with a result for each of `dtypes`. List inputs become int64 constants."""
        terms = [x if x is None or isinstance(x, OnnxValue) else self._literal(x) for x in inputs]
        first = next((term.dtype for term in terms if term is not None), INT64)
        outputs = [self.term(dtype or first) for dtype in dtypes]
        self.body.nodes.append(OnnxNode(kind, terms, outputs, attributes))
        return outputs

    def _literal(self, given: Any) -> OnnxValue:
        return self.constant(given if isinstance(given, np.ndarray) else np.array(given, INT64))

    def constant(self, array: Array) -> OnnxValue:
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= 8 else object()
        if key not in self._small:
            self._small[key] = term = self.term(array.dtype, array.shape)
            self.constants[term.name] = array
        return attrs.evolve(self._small[key])

    def ints(self, *parts: Any) -> OnnxValue:
        """Concatenates numbers, lists and values into one int64 vector."""
        if not any(isinstance(part, OnnxValue) for part in parts):
            return self._literal([n for part in parts for n in np.ravel(np.array(part, INT64))])
        lists = [
            self._listed(x.astype(INT64)) if isinstance(x, OnnxValue) else self.ints(x)
            for x in parts
        ]
        return self.concat(lists, 0)

    def _listed(self, x: OnnxValue) -> OnnxValue:
        return x if x.rank == 1 else self("Reshape", x, [-1])

    def scalar(self, number: Any, dtype: DType = INT64) -> OnnxValue:
        if isinstance(number, OnnxValue):
            return number.reshape().astype(dtype)
        return self.constant(converted(number, dtype))

    def concat(self, parts: Sequence[OnnxValue], axis: int) -> OnnxValue:
        return self("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]

    def range(self, count: Any) -> OnnxValue:
        return self("Range", self.scalar(0), self.scalar(count), self.scalar(1))

    def where(self, condition: OnnxValue, x: Any, y: Any) -> OnnxValue:
        model = x if isinstance(x, OnnxValue) else y
        x, y = model.like(x), model.like(y)
        if model.dtype == BOOL:  # ONNX Runtime has no Where for bools
            chosen: OnnxValue = (condition & x) | (~condition & y)
            return chosen
        return self("Where", condition, x, y, to=model.dtype)

    def reduce(self, kind: str, x: OnnxValue, axes: Sequence[int], keep: bool = False) -> OnnxValue:
        return self(f"Reduce{kind}", x, list(axes), keepdims=int(keep)) if axes else x

    # Control flow.

    @contextmanager
    def inside(self, types: Sequence[Type] = ()) -> Iterator[tuple[Body, list[OnnxValue]]]:
        """Sends new nodes to a new subgraph with inputs of `types`. Yields it and its inputs."""
        outer, self.body = self.body, Body([(self.typed(type), type) for type in types])
        try:
            yield self.body, [term for term, _ in self.body.inputs]
        finally:
            self.body = outer

    def typed(self, type: Any) -> OnnxValue:
        tensor = getattr(type, "element", type)
        return self.term(tensor.dtype, tensor.shape)

    def give(self, terms: Sequence[OnnxValue], types: Sequence[Type]) -> None:
        """Sets the current body's outputs, adding the separate node that each one needs."""
        self.body.outputs = [
            (self("Identity", x), type) for x, type in zip(terms, types, strict=True)
        ]

    def if_(
        self,
        condition: OnnxValue,
        branches: Sequence[Callable[[], Sequence[OnnxValue]]],
        types: Sequence[Type],
    ) -> list[OnnxValue]:
        bodies = {}
        for name, branch in zip(("then_branch", "else_branch"), branches, strict=True):
            with self.inside() as (bodies[name], _):
                self.give(branch(), types)
        dtypes = [self.typed(type).dtype for type in types]
        return self.several("If", [condition.reshape()], dtypes, **bodies)

    def loop(
        self,
        count: OnnxValue | None,
        condition: OnnxValue | None,
        values: Sequence[OnnxValue],
        types: Sequence[Type],
        step: Callable[[OnnxValue, list[OnnxValue]], tuple[OnnxValue | None, Sequence[OnnxValue]]],
    ) -> list[OnnxValue]:
        """Adds a `Loop`, and returns the final loop values.

        `step` maps the iteration number and the values to the next condition and values.
        """
        flag = TensorType((), BOOL)
        with self.inside([TensorType((), INT64), flag, *types]) as (body, (turn, holds, *given)):
            following, results = step(turn, given)
            self.give(
                [holds if following is None else following.reshape(), *results], [flag, *types]
            )
        start = self.scalar(True if condition is None else condition, BOOL)
        inputs = [None if count is None else count.reshape(), start, *values]
        return self.several("Loop", inputs, [value.dtype for value in values], body=body)
