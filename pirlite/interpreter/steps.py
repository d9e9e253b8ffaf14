"""Defines steps: functions that run one op in Python, on a call's concrete tensors."""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from pirlite.devices.backends import NUMPY
from pirlite.devices.registry import find_accelerator
from pirlite.devices.tensor import moved, place_of
from pirlite.dialects.kernel import Feeding, KernelOp, backend_of
from pirlite.interpreter.binding import Binding
from pirlite.interpreter.checks import (
    as_declared,
    misplaced,
    rule_error,
    run_checked,
    type_of,
)
from pirlite.interpreter.engine_call import EngineCall
from pirlite.ir.fields import Role
from pirlite.ir.op import Op
from pirlite.ir.types import ArrayType
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.stats import CallStats, Stats
from pirlite.runtime.tensor_type import HOST

Step: TypeAlias = Callable[[Sequence[Any], CallStats], Sequence[Any]]
"""Takes a tensor for each slot that the op reads, and gives one for each that it writes."""
_Work: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]

SHAPE = operator.attrgetter("shape")
_MOST_RECENT = 256
_ONE_COPY = Stats(copies=1)


def step_for(op: Op, binding: Binding) -> Step:
    if isinstance(op, Feeding):
        return functools.partial(_feed, binding.writes_at)
    if isinstance(binding.kernel, EngineCall):
        return functools.partial(_call_engine, binding.kernel, binding.stats)
    return OpStep(op, binding).run


def _feed(place: str, operands: Sequence[Any], stats: CallStats) -> list[Any]:
    """Moves the operands to `place`. Tensors already there, and empty ones, need no copy."""
    for tensor in operands:
        if place_of(tensor) != place and tensor.size:
            for _ in {place_of(tensor), place} - {HOST}:
                stats.count(_ONE_COPY)
    accelerator = find_accelerator(place)
    return [moved(tensor, accelerator) for tensor in operands]


def _call_engine(engine: EngineCall, cost: Stats, operands: Sequence[Any], stats: CallStats) -> Any:
    stats.count(cost)
    return engine(operands)


def apply_rule(op: Op, tensors: Sequence[Any]) -> tuple[Op, list[Any], list[Any]]:
    """Runs the op's shape rule on concrete tensors.

    Returns the op with its late arguments as constants, the types of its other operands, and the
    types of its results.
    """
    operands, late = op.split_late(op.by_operand(tensors))
    types = list(map(type_of, operands))
    try:
        bound = op.with_late_values(list(map(np.asarray, late))) if late else op
        results = as_declared(bound.infer_results(types), op)
        for type in () if op.SIZES_DEPEND_ON_DATA else results:
            expect(None not in type.shape, "known sizes, or SIZES_DEPEND_ON_DATA = True", type)
    except PirliteError as error:
        raise rule_error(op, error) from None
    return bound, types, results


class OpStep:
    """Runs a view, a NumPy kernel, a device's own kernel, a copy or a `print`.

    The shape rule's results are cached by the operands' shapes and the late arguments.
    """

    def __init__(self, op: Op, binding: Binding) -> None:
        self.op, self.binding = op, binding
        self._late = len(op.late_arguments)
        self._has_arrays = any(isinstance(value.type, ArrayType) for value in op.inputs)
        self._recent: dict[Hashable, tuple[_Work, Stats | None]] = {}

    def run(self, operands: Sequence[Any], stats: CallStats) -> Sequence[Any]:
        key = tuple(map(type_of if self._has_arrays else SHAPE, operands))
        if self._late:
            key += tuple(np.asarray(x).tobytes() for x in operands[-self._late :])
        if (found := self._recent.get(key)) is None:
            if len(self._recent) >= _MOST_RECENT:
                self._recent.clear()
            found = self._recent[key] = self._prepare(operands)
        if found[1]:
            stats.count(found[1])
        return found[0](operands)

    def _prepare(self, tensors: Sequence[Any]) -> tuple[_Work, Stats | None]:
        op, binding, count = self.op, self.binding, len(tensors) - self._late
        for tensor in () if op.READS_ONLY_SHAPES else tensors[:count]:
            if place_of(tensor) != binding.reads_at:
                raise rule_error(op, misplaced(binding.reads_at, place_of(tensor)))
        bound, types, results = apply_rule(op, tensors)
        if binding.kernel is None or bound.views(types):
            return lambda operands: [operands[0].reshape(results[0].shape)], None
        # Of the routines, only the reference kernel takes late arguments.
        routine: Any = binding.kernel if bound is op else bound.evaluate

        def checked(operands: Sequence[Any]) -> list[Any]:
            return run_checked(op, routine, op.split_late(op.by_operand(operands))[0], results)

        if self._late or not _suits_a_shortcut(op, results):
            return checked, binding.stats
        kernel, shape, dtype = bound.kernel_for(types), results[0].shape, results[0].dtype

        def quick(operands: Sequence[Any]) -> list[Any]:
            try:
                result = kernel(*operands)
                if type(result) is np.ndarray and result.dtype is dtype and result.shape == shape:
                    return [result]
            except Exception as error:  # `checked` runs the kernel again, and reports the failure
                reraise_interruption(error)
            return checked(operands)

        return quick, binding.stats


def _suits_a_shortcut(op: Op, results: Sequence[Any]) -> bool:
    """Whether the op is a pure, built-in NumPy kernel from plain tensors to one tensor.

    Such a kernel needs fewer checks.
    """
    fields = [field for field in op.FIELDS.values() if field.is_operand]
    is_plain = len(op.inputs) == len(fields) and all(x.role is Role.OPERAND for x in fields)
    is_plain &= all(hasattr(value.type, "shape") for value in op.inputs)
    is_numpy = isinstance(op, KernelOp) and backend_of(op) == NUMPY.name
    # NumPy gives a scalar, not an array, for a result without axes.
    is_one_array = len(results) == 1 and bool(getattr(results[0], "shape", ()))
    return is_plain and is_numpy and is_one_array and op.is_built_in and not op.HAS_EFFECT
