"""Checks values against their types, because native kernels trust types to address memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pirlite.codegen.registry import Routine
from pirlite.devices.tensor import DeviceTensor
from pirlite.dialects.pd_op.tensor_arrays import Elements
from pirlite.ir.nested import flatten, map_nested
from pirlite.ir.op import Op
from pirlite.ir.types import ArrayType, Type, VectorType, covers
from pirlite.ir.verifier import unlike
from pirlite.runtime.errors import PirliteError, RuleError, expect, mismatch
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.tensor_type import TensorType, show_tensor


def type_of(item: Any) -> Type:
    if isinstance(item, tuple):
        return VectorType(TensorType(tensor.shape, tensor.dtype) for tensor in item)
    return (
        ArrayType(item.type) if isinstance(item, Elements) else TensorType(item.shape, item.dtype)
    )


def result_types(op: Op) -> list[Any]:
    """Returns the declared type of each slot that the op writes."""
    return flatten(
        x.type.elements if isinstance(x.type, VectorType) else x.type for x in op.outputs
    )


def rule_error(op: Op, cause: PirliteError) -> PirliteError:
    """Returns the op's error, which blames the inputs' sizes unless its sizes depend on data."""
    return op.error(cause) if op.SIZES_DEPEND_ON_DATA else RuleError(op.error(cause))


def condition_error(op: Op, condition: Any) -> PirliteError:
    return op.error(f"expected a single bool as the condition, found {type_of(condition)}")


def misplaced(wanted: str, found: str | None) -> PirliteError:
    return mismatch(f"operands on {wanted}", f"one on {found}; a copy is missing")


def as_declared(types: Sequence[Type], op: Op) -> list[Any]:
    """Checks inferred types against the declared ones, and returns the type of each result slot.

    Later kernels have the declared sizes compiled in.
    """
    expect(len(types) == len(op.results), f"{len(op.results)} results", len(types))
    for found, value in zip(types, op.outputs, strict=True):
        if not covers(value.type, found):
            raise unlike(value.type, found)
    return flatten(type.elements if isinstance(type, VectorType) else type for type in types)


def run_checked(op: Op, routine: Routine, operands: list[Any], types: Sequence[Any]) -> list[Any]:
    """Runs a routine, and returns its results checked against `types`, one for each slot.

    The routine may be a user's, so its arrays are read-only.
    """
    try:
        results = flatten(routine(map_nested(read_only, operands)))
    except PirliteError as error:
        raise op.error(error) from error.__cause__
    except MemoryError:
        raise
    except Exception as error:
        reraise_interruption(error)
        raise op.error(f"its kernel failed: {error!r}") from error
    if len(results) != len(types):
        raise op.error(f"its kernel gave {len(results)} tensors, but its shape rule {len(types)}")
    for result, type in zip(results, types, strict=True):
        if isinstance(result, np.ndarray | DeviceTensor):
            if not type.describes(result):
                raise op.error(f"its kernel gave {show_tensor(result)}, but its shape rule {type}")
        elif not isinstance(type, ArrayType):
            raise op.error(f"its kernel gave {result!r}, but its shape rule {type}")
    return results


def read_only(item: Any) -> Any:
    if not isinstance(item, np.ndarray) or not item.flags.writeable:
        return item
    view = item.view()
    view.flags.writeable = False
    return view
