"""These helpers make seeded random arrays: program inputs, and values that tend to show faults."""

from collections.abc import Mapping, Sequence

import numpy as np

from pirlite.dialects.pd_op.io import named_sizes
from pirlite.ir.program import Program
from pirlite.runtime.dtypes import Array, DType, converted, kind_of
from pirlite.runtime.errors import PirliteError, expect, unknown
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.random_stream import seeded
from pirlite.runtime.tensor_type import TensorType, show_shape

_SPECIAL_FLOATS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.0, 6.0, 100.0, 1e-6)


def random_feeds(
    program: Program, shapes: Mapping[str, Sequence[int]] | None = None, seed: int = 0
) -> dict[str, Array]:
    """Make seeded random inputs for a program.

    Floats are drawn from the standard normal distribution. Other dtypes get 0 or 1.

    Args:
        program: The program to make inputs for.
        shapes: Shapes by input name, for inputs with unknown sizes. An unknown first size defaults
            to 1, and inputs that share a named size get the same size.
        seed: The seed. Equal seeds give equal arrays.

    Returns:
        An array for each input, by name.

    Raises:
        PirliteError: If `shapes` names an unknown input, or lacks a shape that is needed.

    Examples:
        >>> program = pl.load("examples/digits")
        >>> pl.random_feeds(program)["image"].shape
        (1, 1, 8, 8)
        >>> pl.random_feeds(program, {"image": [4, 1, 8, 8]})["image"].shape
        (4, 1, 8, 8)
    """
    expect(isinstance(program, Program), "a Program", type(program).__name__)
    shapes = with_named_sizes(program, shapes or {})
    return made_up(program.inputs, shapes, seed, "shapes={{{name!r}: [{sizes}]}}")


def with_named_sizes(
    program: Program, shapes: Mapping[str, Sequence[int]]
) -> dict[str, Sequence[int]]:
    """Returns `shapes`, extended by the shapes that can be inferred for the other inputs.

    An input's shape follows from its `usual_shape`, or from named sizes that it shares with the
    given inputs. An unknown first size becomes 1.
    """
    sizes = {
        name: list(op.settings["usual_shape"] or op.result.shape)
        for name, op in program.declared("input").items()
        if name not in shapes
    }
    for axes in named_sizes(program).values():
        given = (shapes[name][axis] for name, axis in axes if axis < len(shapes.get(name, ())))
        size = next(given, 1 if any(axis == 0 for _, axis in axes) else None)
        for name, axis in axes:
            if name in sizes:
                sizes[name][axis] = size
    implied = (name for name, shape in sizes.items() if None not in shape[1:])
    return {name: [1 if n is None else n for n in sizes[name]] for name in implied} | {**shapes}


def made_up(
    inputs: Mapping[str, TensorType], shapes: Mapping[str, Sequence[int]], seed: int, advice: str
) -> dict[str, Array]:
    """Returns a random array for each input.

    `advice` is a format string for the error message, and shows how to give a missing shape.
    """
    for name in shapes.keys() - inputs.keys():
        raise unknown("input", name, inputs)
    random, feeds = seeded(seed), {}
    for name, wanted in inputs.items():
        if name not in shapes and None in wanted.shape[1:]:
            sizes = ",".join("N" if size is None else str(size) for size in wanted.shape)
            raise PirliteError(
                f"input {name!r} has shape {show_shape(wanted.shape)}; "
                f"give its sizes with {advice.format(name=name, sizes=sizes)}"
            )
        shape = shapes.get(name, [1 if size is None else size for size in wanted.shape])
        try:
            is_float = kind_of(wanted.dtype) == "f"
            values = random.standard_normal(shape) if is_float else random.integers(0, 2, shape)
            feeds[name] = np.asarray(values, wanted.dtype)
        except (MemoryError, ValueError, TypeError) as error:
            reraise_interruption(error)
            raise PirliteError(f"cannot make input {name!r} of shape {shape}: {error}") from None
    return feeds


def random_array(
    random: np.random.Generator, shape: Sequence[int], dtype: DType, special_share: float
) -> Array:
    """Returns small random numbers, of which about `special_share` are special values.

    Those are NaN, infinities, zeros, boundaries of common ops, and the extremes of an integer
    dtype.
    """
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind == "c":
        parts = random_array(random, [*shape, 2], np.finfo(dtype).dtype, special_share)
        return parts.view(dtype)[..., 0]
    is_special = np.asarray(random.random(shape) < special_share)
    if kind_of(dtype) == "f":
        specials = random.choice(_SPECIAL_FLOATS, is_special.shape)
        return converted(np.where(is_special, specials, random.standard_normal(shape)), dtype)
    limits = np.iinfo(dtype)
    specials = random.choice([limits.min, limits.max, limits.max - 1, 0, 1], is_special.shape)
    return np.where(is_special, specials, random.integers(-4, 9, shape)).astype(dtype)
