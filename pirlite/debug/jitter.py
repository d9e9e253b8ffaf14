"""Jitter perturbs floats as different rounding might, to show which values are sensitive to it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pirlite.debug.taps import add_operand_valve, add_valve
from pirlite.dialects.formula import NUMPY_MATH
from pirlite.dialects.pd_op.convolution import Conv2d
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.value import Value
from pirlite.passes.grouping import ungroup_all
from pirlite.passes.regions import inline_all
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, Array, converted, name_of, widened
from pirlite.runtime.tensor_type import TensorType

_STEPS = {"float64": 2.0**-47, "float32": 2.0**-18, "float16": 2.0**-10, "bfloat16": 2.0**-7}
"""The relative size of a perturbation: above real rounding errors, and below the tolerances."""
_TILE_SIDE = 4
_INEXACT_FUNCTIONS = {"exp", "expm1", "log", "log1p", "tanh", "erf", "power"}
_EXACT_FAMILIES = {
    *("creation", "gathering", "joining", "logic", "padding"),
    *("rearranging", "shapes", "shuffles", "slicing", "sorting"),
}
_EXACT_OPS = {
    *("floor", "ceil", "trunc", "round", "floor_divide", "sign", "abs", "assign", "cast"),
    *("relu", "relu6", "hardtanh", "clip", "maximum", "minimum", "fmax", "fmin"),
    *("max", "min", "amax", "amin", "nearest_interp"),
}


def add_jitter(program: Program, seed: int) -> None:
    """Edits a program so that it perturbs the results of its inexact float ops.

    Seeds 2n and 2n + 1 perturb in opposite directions, so one of them pushes a value that lies on a
    threshold across it.
    """
    inline_all(program)
    ungroup_all(program)
    math = _JitteryMath(seed)
    for op in program.walk():
        if _is_exact(op) or not all(map(_is_float, op.outputs)):
            continue
        for value in op.outputs:
            add_valve(program, value, math.disturbed)
        if isinstance(op, Conv2d) and _may_go_by_tiles(op):
            add_valve(program, op.result, functools.partial(math.mixed_in_tiles, op))
        if not isinstance(op, Broadcasting):  # a sum's rounding acts like perturbed terms
            for index, value in enumerate(op.split_late(op.inputs)[0]):
                if _is_float(value):
                    add_operand_valve(program, op, index, math.disturbed)
        elif op.is_built_in and not op.late_arguments and all(map(_is_float, op.inputs)):
            _compute_with(math, program, op)


def _is_exact(op: Op) -> bool:
    """Whether the op has no rounding that could vary: it moves, selects or truncates numbers."""
    if op.HAS_EFFECT or op.regions or op.is_constant or op.declares():
        return True
    family, name = type(op).__module__.rpartition(".")[2], op.name.removeprefix("pd_op.")
    is_maximum = op.settings.get("pooling_type") == "max"
    return op.is_built_in and (family in _EXACT_FAMILIES or name in _EXACT_OPS or is_maximum)


def _may_go_by_tiles(op: Conv2d) -> bool:
    """Whether the convolution may run by Winograd's method: float32, one group, and not 1x1."""
    x, filter = op.inputs
    return x.dtype == FLOAT32 and op.groups == 1 and filter.shape[2:] != (1, 1)


def _compute_with(math: "_JitteryMath", program: Program, op: Broadcasting) -> None:
    """Makes an elementwise op recompute its formula with perturbed math functions.

    Cancellation in a formula such as x - tanh(x) loses far more than the result's last digit.
    """
    operands: dict[int, Array] = {}

    def note(index: int, array: Array) -> Array:
        operands[index] = widened(array)
        return array

    def again(result: Array) -> Array:
        return np.asarray(op.traced(math, [operands[i] for i in sorted(operands)]), result.dtype)

    for index in range(len(op.inputs)):
        add_operand_valve(program, op, index, functools.partial(note, index))
    add_valve(program, op.result, again)


class _JitteryMath:
    """Stands in for `NUMPY_MATH`, and perturbs the results of its inexact functions."""

    def __init__(self, seed: int) -> None:
        self.random, self.direction = np.random.default_rng(seed // 2), (-1) ** seed

    def disturbed(self, array: Array) -> Array:
        return converted(array.astype(FLOAT64) * (1 + self._steps(array)), array.dtype)

    def mixed_in_tiles(self, op: Conv2d, image: Array) -> Array:
        """Imitates Winograd's rounding error, which spreads across a tile.

        Each pixel is perturbed in proportion to the largest pixel that may share its tile, and
        becomes NaN if such a pixel is not finite.
        """
        largest = np.abs(image)
        for axis, dilation in enumerate(op.dilations, 1 if op.is_channels_last else 2):
            lines = np.moveaxis(largest, axis, 0)
            for _ in range(_TILE_SIDE - 1):
                pairs = np.maximum(lines[:-dilation], lines[dilation:])
                lines[:-dilation] = pairs
                lines[dilation:] = np.maximum(lines[dilation:], pairs)
        largest[np.isinf(largest)] = np.nan
        return converted(image + largest * self._steps(image), image.dtype)

    def _steps(self, array: Array) -> Array:
        """Returns relative perturbations. Their sizes vary, or two ops' would often cancel."""
        sizes = self.random.uniform(0.55, 1, array.shape) * _STEPS[name_of(array.dtype)]
        return np.asarray(self.direction * self.random.choice([-1, 1], array.shape) * sizes)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(NUMPY_MATH, name)
        if name not in _INEXACT_FUNCTIONS:
            return function
        return lambda *operands: self.disturbed(np.asarray(function(*operands)))


def _is_float(value: Value) -> bool:
    return isinstance(value.type, TensorType) and name_of(value.dtype) in _STEPS
