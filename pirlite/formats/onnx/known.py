"""This module tracks constants and symbolic sizes while an ONNX model is imported.

Exporters compute shapes with long chains of ops. A converter asks for the entries of such a shape,
and gets integers, or values that come straight from the inputs' sizes. The chain is then dead code.
"""

import contextlib
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from pirlite.analysis.symbolic_shapes import SymbolicShapes
from pirlite.builder.builder import Builder
from pirlite.dialects.builtin import Combine
from pirlite.ir.nested import flatten
from pirlite.ir.sizes import bounds, is_symbolic
from pirlite.ir.types import product
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import BOOL, INT32, INT64, Array, as_dtype, is_half
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.tensor_type import TensorType

Entry: TypeAlias = Any
"""A Python integer or an int64 scalar value. Both support Python's arithmetic operators."""

_MOST_FOLDED, _MOST_READ = 64, 4096
"""The limits on the element counts of a constant-folded result and of its operands."""
_MOST_ENTRIES = 2**16


def is_number(entry: Entry, number: int) -> bool:
    return isinstance(entry, int) and entry == number


def are_constant(entries: Sequence[Entry]) -> bool:
    return all(isinstance(entry, int) for entry in entries)


class Known:
    """Folds constants and resolves sizes for the converters, adding ops where it must."""

    def __init__(self, b: Builder) -> None:
        self.b: Any = b
        self.repeated_nodes = 0
        """How many nodes have been converted once more, for another branch of an `If`."""
        self._shapes = SymbolicShapes()
        self._constants: dict[Value, Array | None] = {}
        self._scalars: dict[Any, Value] = {}
        """For a size expression, the first value that held it."""
        self._names: dict[int, tuple[Array, str]] = {}
        self._parameters: dict[int, tuple[Array, Value]] = {}
        """Both tables are keyed by an array's `id`, so they also keep the array alive."""

    # Constants.

    def name(self, array: Array, name: str) -> None:
        """Records the name that the array gets if it becomes a weight."""
        self._names[id(array)] = array, name

    def value(self, array: Array) -> Value:
        """Adds the array to the program as a value.

        Small integer arrays and unnamed scalars become inline constants. The rest become weights.
        """
        b, dtype, name = self.b, as_dtype(array.dtype), self._names.get(id(array), (0, ""))[1]
        result: Value
        if array.size <= _MOST_FOLDED and dtype in (BOOL, INT32, INT64) and array.ndim:
            result = b.assign_value(array.shape, dtype, array.ravel().tolist())
        elif not array.ndim and (dtype in (BOOL, INT32, INT64) or not name):
            result = b.full([], array.item(), dtype)
        elif id(array) in self._parameters and self._is_visible(self._parameters[id(array)][1]):
            result = self._parameters[id(array)][1]
        else:
            is_free = name and name not in b.program.weights
            result = b.parameter(name, array) if is_free else b.program.add_constant(array)
            self._parameters[id(array)] = array, result
        return result

    def constant(self, value: Value | None) -> Array | None:
        """Returns the value's contents if they follow from constants and fixed sizes, or None."""
        if value is None:
            return None
        if value.producer and value.producer.is_constant:
            return value.constant
        if value not in self._constants:
            self._constants[value] = self._computed(value)
        return self._constants[value]

    def number(self, value: Value | None) -> Any:
        """Returns the Python number in a constant of one element, and otherwise None."""
        constant = self.constant(value)
        return None if constant is None or constant.size != 1 else constant.item()

    def _computed(self, value: Value) -> Array | None:
        op, type = value.producer, value.type
        if not (
            op and isinstance(type, TensorType) and product(type.shape) in range(_MOST_FOLDED + 1)
        ):
            return None
        elements = self._shapes.elements_of(value) if type.dtype in (BOOL, INT32, INT64) else None
        if elements is not None:
            is_open = any(map(is_symbolic, elements))
            return None if is_open else np.array(elements, type.dtype).reshape(type.sizes)
        if op.HAS_EFFECT or op.regions or op.late_arguments or len(op.results) != 1:
            return None
        parts = [
            tuple(x.producer.values) if isinstance(x.producer, Combine) else x for x in op.inputs
        ]
        arrays = list(map(self._operand, flatten(parts)))
        if any(array is None for array in arrays):
            return None
        with contextlib.suppress(PirliteError):  # the op may never run
            return np.array(op.evaluate(op.by_operand(arrays))[0], order="C")
        return None

    def _operand(self, value: Value) -> Array | None:
        """Returns an operand's contents for folding, or None.

        Weights of a narrow dtype are not folded, so that they stay narrow.
        """
        if not isinstance(value.type, TensorType) or product(value.shape) not in range(_MOST_READ):
            return None
        is_weight = value.producer is not None and value.producer.declares() is not None
        is_narrow = is_weight and value.dtype.itemsize < 4 and value.shape not in ((), (1,))
        return None if is_narrow else self.constant(value)

    # Sizes.

    def entries(self, value: Value) -> list[Entry]:
        """Returns the elements of an integer tensor of known length, as constants if possible."""
        count = product(value.shape)
        expect(count is not None, "a list of known length, since ranks must be fixed", value.type)
        expect(count in range(_MOST_ENTRIES), f"fewer than {_MOST_ENTRIES} entries", count)
        if (constant := self.constant(value)) is not None:
            return list(map(int, constant.flat))
        flat = value.flatten() if value.ndim > 1 else value
        flat = flat if flat.dtype == INT64 else flat.astype(INT64)
        elements = self._shapes.elements_of(value) or [None] * (count or 0)
        return [self._entry(element, flat, at) for at, element in enumerate(elements)]

    def simplified(self, value: Value) -> Value | Array:
        """Folds a constant to an array, or rebuilds a list of sizes directly from its sources."""
        is_computed = value.producer and not value.producer.is_constant and not is_half(value.dtype)
        if is_computed and (constant := self.constant(value)) is not None:
            return constant
        is_a_list = is_computed and value.dtype == INT64 and value.ndim < 2
        if not (is_a_list and self._shapes.elements_of(value)):
            return value
        entries = self.entries(value)
        return self.listed(entries) if value.ndim else self.scalar(entries[0])

    def entry(self, value: Value) -> Entry:
        entries = self.entries(value)
        expect(len(entries) == 1, "a single number", value.type)
        return entries[0]

    def size(self, x: Value, axis: int) -> Entry:
        """Returns the size of an axis, as an integer if it is static."""
        if (size := x.shape[axis]) is not None:
            return size
        element = self._shapes.of(x).shape[axis]
        return self._entry(element, self.b.shape64(x), axis % x.ndim)

    def sizes(self, x: Value) -> list[Entry]:
        return [self.size(x, axis) for axis in range(x.ndim)]

    def _entry(self, element: Any, listed: Value, at: int) -> Entry:
        if element is None:
            return listed[at] if listed.ndim else listed
        if not is_symbolic(element):
            return int(element)
        if element not in self._scalars or not self._is_visible(self._scalars[element]):
            self._scalars[element] = self._entry(None, listed, at)
        return self._scalars[element]

    def is_size(self, entry: Entry, x: Value, axis: int) -> bool:
        """Whether `entry` is provably the size of `x` along `axis`."""
        size = self._shapes.of(x).shape[axis]
        if isinstance(entry, int):
            return not is_symbolic(size) and size == entry
        return (self._shapes.elements_of(entry) or (None,))[0] is size

    def is_never_negative(self, value: Value) -> bool:
        elements = self._shapes.elements_of(value)
        return elements is not None and all(bounds(element)[0] >= 0 for element in elements)

    def listed(self, entries: Sequence[Entry]) -> Value:
        """Stacks entries into an int64 vector."""
        if are_constant(entries):
            return self.value(np.array(entries, INT64))
        stacked: Value = self.b.stack(list(entries))
        return stacked

    def choose(self, condition: Any, chosen: Entry, otherwise: Entry) -> Entry:
        """Selects between two entries, at import time if the condition is a Python bool."""
        if isinstance(condition, bool):
            return chosen if condition else otherwise
        return self.b.where(condition, self.scalar(chosen), otherwise)

    def most(self, first: Entry, second: Entry) -> Entry:
        """Returns the larger of two entries."""
        return (
            max(first, second) if are_constant([first, second]) else self.b.maximum(first, second)
        )

    def scalar(self, entry: Entry, dtype: Any = INT64) -> Value:
        if isinstance(entry, Value):
            return entry if entry.dtype == dtype else entry.astype(dtype)
        result: Value = self.b.full([], entry, dtype)
        return result

    def _is_visible(self, value: Value) -> bool:
        """Whether the value is in scope: not in another block, or erased by a loop's retrace."""
        with contextlib.suppress(PirliteError):
            return self.b.program.current(value) is value
        return False
