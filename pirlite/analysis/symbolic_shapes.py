"""This analysis finds which unknown sizes are equal, by running shape rules on symbolic sizes."""

import contextlib
from typing import Any

import attrs

from pirlite.analysis import scalars
from pirlite.codegen.registry import takes_sizes
from pirlite.dialects.builtin import Regroup
from pirlite.dialects.extern import ExternCall
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.dialects.pd_op.fusion import FusionGroup, members_of
from pirlite.dialects.pd_op.io import Data
from pirlite.dialects.pd_op.shapes import Numel, Shape64, View
from pirlite.ir.nested import flatten
from pirlite.ir.op import Op
from pirlite.ir.sizes import SizeGraph, Undecided, is_symbolic
from pirlite.ir.types import VectorType, product, tensors_in
from pirlite.ir.value import Value
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.tensor_type import TensorType

_MOST_ELEMENTS = 64


def sizes_of(value: Value) -> tuple[int | str, ...]:
    """Returns a value's shape, with a string for each unknown size.

    Equal strings are equal sizes. Sizes with different strings may still be equal at run time.

    Args:
        value: A tensor value of a program.

    Returns:
        An integer or a string for each axis. A named size shows its name, and any other unknown
        size is "?" and a number. The numbers hold until the program is edited.

    Raises:
        PirliteError: If `value` is not a tensor, or is no longer part of a program.

    Examples:
        >>> x = pl.Builder().data("x", ["batch", "length", 8])
        >>> pl.sizes_of(x @ x.mT)
        ('batch', 'length', 'length')
    """
    expect(isinstance(value, Value), "a value", repr(value))
    program, _ = value.program, value.tensor_type
    shapes = program.symbolic_shapes = program.symbolic_shapes or SymbolicShapes()
    return tuple(map(shapes.label, shapes.of(Value(value.ssa)).shape))


@attrs.frozen(eq=False)
class _SymbolicTensor:
    type: TensorType
    """The tensor's type, with an expression for each unknown size."""
    elements: tuple[int, ...] | None = None
    """The contents, if they are a few integers that follow from shapes and constants."""


class SymbolicShapes:
    """Computes the symbolic shapes of values on demand, and caches them."""

    def __init__(self) -> None:
        self._graph = SizeGraph()
        self._symbols: dict[str, int] = {}
        self._known: dict[Value, list[_SymbolicTensor]] = {}
        """The tensors of each value: one, or several for a vector."""

    def of(self, value: Value) -> TensorType:
        """Returns the value's type, with an expression for each unknown size."""
        return self._tensors(value)[0].type

    def elements_of(self, value: Value) -> tuple[int, ...] | None:
        """Returns the contents of a few integers that follow from shapes and constants, or None."""
        return self._tensors(value)[0].elements if _is_a_few_integers(value) else None

    def label(self, size: Any) -> int | str:
        """Returns a size as `sizes_of` shows it."""
        if not is_symbolic(size):
            return int(size)
        return next((name for name, x in self._symbols.items() if x is size), f"?{size.number}")

    def note_successor(self, old: Value, new: Value) -> None:
        """Clears the cache if the replacement `new` has other symbolic sizes or contents."""
        if old in self._known and self._key(old) != self._key(new):
            self._known.clear()

    def _key(self, value: Value) -> list[object]:
        numbers = (x.type.shape + (x.elements or ()) for x in self._tensors(value))
        return [list(map(self.label, each)) for each in numbers]

    def _tensors(self, wanted: Value) -> list[_SymbolicTensor]:
        """Computes a value's tensors iteratively, as a program can be thousands of ops deep."""
        waiting = [wanted]
        while waiting:
            value = waiting[-1]
            op = value.producer
            if value in self._known:
                waiting.pop()
            elif op is None or not _follows_from_its_operands(op):
                self._known[value] = self._unexplained(value)
            elif missing := [x for x in op.inputs if x not in self._known]:
                waiting += missing
            else:
                self._known.update(zip(op.outputs, self._results(op), strict=True))
        return self._known[wanted]

    def _unexplained(self, value: Value) -> list[_SymbolicTensor]:
        op, types = value.producer, tensors_in(value.type)
        if isinstance(op, Data) and op.size_names:
            pairs = zip(op.size_names, value.shape, strict=True)
            types = (types[0].with_shape(self._named(name) if name else n for name, n in pairs),)
        if _is_a_few_integers(value) and (literal := value.literal) is not None:
            return [_SymbolicTensor(types[0], tuple(map(int, literal.flat)))]
        return [_SymbolicTensor(self._filled(type, type)) for type in types]

    def _named(self, name: str) -> int:
        return self._symbols.setdefault(name, self._graph.symbol())

    def _filled(self, declared: TensorType, found: TensorType) -> TensorType:
        """Takes each size from `declared`, or else from `found`, or else makes a new unknown."""
        pairs = zip(declared.shape, found.shape, strict=True)
        sizes = (other if size is None else size for size, other in pairs)
        return declared.with_shape(self._graph.symbol() if n is None else n for n in sizes)

    def _results(self, op: Op) -> list[list[_SymbolicTensor]]:
        if isinstance(op, Regroup):
            operands = op.by_operand([x for value in op.inputs for x in self._known[value]])
            return [flatten([result]) for result in op.regroup(operands)]
        try:
            bound = self._with_late_arguments(op)
            types = self._result_types(op, bound)
        except (Undecided, PirliteError):
            return list(map(self._unexplained, op.outputs))
        finally:
            self._graph.demands.clear()
        elements = iter(self._elements(op, bound, [type for each in types for type in each]))
        return [[_SymbolicTensor(type, next(elements, None)) for type in each] for each in types]

    def _with_late_arguments(self, op: Op) -> Op:
        if not op.late_arguments or isinstance(op, Broadcasting):  # its rule reads none of them
            return op
        values = {}
        for name, value in zip(op.late_arguments, op.split_late(op.inputs)[1], strict=True):
            elements = self._known[value][0].elements
            if not elements or not takes_sizes(op, name):
                raise Undecided
            values[name] = elements if op.FIELDS[name].is_list else elements[0]
        return op.detached(**values)

    def _result_types(self, op: Op, bound: Op) -> list[list[TensorType]]:
        values = op.inputs if bound is op else op.split_late(op.inputs)[0]
        given = [(x.type, [tensor.type for tensor in self._known[x]]) for x in values]
        inferred = bound.infer_results(
            [VectorType(own) if isinstance(type, VectorType) else own[0] for type, own in given]
        )
        results = []
        for value, type in zip(op.outputs, inferred, strict=True):
            pairs = list(zip(tensors_in(value.type), tensors_in(type), strict=True))
            if any(declared.rank != found.rank for declared, found in pairs):
                raise Undecided
            results.append([self._filled(*pair) for pair in pairs])
        return results

    def _elements(self, op: Op, bound: Op, results: list[TensorType]) -> list[Any]:
        operands = [x for value in op.split_late(op.inputs)[0] for x in self._known[value]]
        if isinstance(op, Shape64):
            shape = operands[0].type.shape
            return [(product(shape),) if isinstance(op, Numel) else shape]
        is_given = all(x.elements is not None for x in operands)
        if operands and is_given and all(map(_is_a_few_integers, op.outputs)):
            if isinstance(op, View):
                return [operands[0].elements]
            with contextlib.suppress(Undecided, PirliteError):
                if scalars.is_computable(op):
                    given = [(x.type.sizes, x.elements or ()) for x in operands]
                    return scalars.computed(op, bound, given, results)
        return []


def _follows_from_its_operands(op: Op) -> bool:
    """Whether the op's results have something to infer, and its shape rule can run symbolically."""
    has_unknowns = any(None in x.shape for value in op.outputs for x in tensors_in(value.type))
    if not op.inputs or not (has_unknowns or any(map(_is_a_few_integers, op.outputs))):
        return False
    if op.SIZES_DEPEND_ON_DATA or (op.regions and not isinstance(op, FusionGroup)):
        return False
    is_plain = all(isinstance(x.type, TensorType | VectorType) for x in op.inputs + op.outputs)
    is_a_users = any(x.has_a_users_rule or isinstance(x, ExternCall) for x in members_of(op))
    return is_plain and not is_a_users


def _is_a_few_integers(value: Value) -> bool:
    return all(
        x.dtype in scalars.SCALAR_DTYPES and product(x.shape) in range(_MOST_ELEMENTS + 1)
        for x in tensors_in(value.type)
    )
