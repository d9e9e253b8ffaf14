"""This analysis finds shape arithmetic: ops whose results follow from shapes and constants."""

from pirlite.dialects.builtin import Regroup
from pirlite.dialects.kernel import Copy, Feeding
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import product, tensors_in
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import kind_of
from pirlite.runtime.tensor_type import TensorType

_MOST_ELEMENTS = 64
"""The largest result that counts as shape arithmetic."""


def shape_arithmetic(program: Program) -> set[Op]:
    """Returns the program's shape arithmetic. Those ops launch no kernel."""
    found: set[Op] = set()
    constants: set[Value] = set()
    from_shapes: set[Value] = set()
    for op in program.walk():
        is_known = all(value in constants or value in from_shapes for value in op.inputs)
        has_shapes = not from_shapes.isdisjoint(op.inputs)
        if op.is_constant or (isinstance(op, Regroup) and is_known and not has_shapes):
            constants.update(op.outputs)
        elif op.READS_ONLY_SHAPES or (is_known and _is_small_arithmetic(op, has_shapes)):
            found.add(op)
            from_shapes.update(op.outputs)
    return found


def _is_small_arithmetic(op: Op, has_shapes: bool) -> bool:
    if (
        op.HAS_EFFECT
        or op.regions
        or op.SIZES_DEPEND_ON_DATA
        or op.declares()
        or isinstance(op, Copy | Feeding)
    ):
        return False
    results = [tensor for value in op.outputs for tensor in tensors_in(value.type)]
    is_counting = all(kind_of(tensor.dtype) == "i" for tensor in results)
    return all(map(_is_short, results)) and (is_counting or has_shapes)


def _is_short(tensor: TensorType) -> bool:
    size = product(tensor.shape)
    return size is not None and size <= _MOST_ELEMENTS
