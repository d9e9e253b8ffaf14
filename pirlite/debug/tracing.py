"""`trace` runs a program and keeps every value. It can also override values, or perturb them."""

import functools
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from pirlite.analysis.shape_arithmetic import shape_arithmetic
from pirlite.compiler import compile
from pirlite.debug.jitter import add_jitter
from pirlite.debug.taps import add_tap, add_valve, copy_with_map, tensors_of
from pirlite.interpreter.printing import prints_muted
from pirlite.ir.program import Program
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.random_stream import repeatable_draws
from pirlite.runtime.tensor_type import HOST, TensorType

_MOST_GROWTH, _SPARE_VALUES = 30, 2000


class Moment(NamedTuple):
    """One computation of a value. In a loop, a value has a moment for each iteration."""

    value: Value
    turn: int
    """How many times the value had been computed before in this run."""


Trace: TypeAlias = dict[Moment, Array]
"""The arrays of one run, in the order in which they were computed."""


class Endless(PirliteError):
    """Raised when a run goes on much longer than expected. `made` is the trace so far."""

    is_located = True

    def __init__(self, made: Trace) -> None:
        super().__init__("a loop goes on for much longer than it did before")
        self.made = made


@attrs.frozen
class Kernels:
    """The options of `compile` that decide which kernels run a program.

    At `opt=0` the interpreter runs the regions of engines. At higher levels, the engines do.
    """

    opt: int = 0
    place: str = HOST
    threads: int | None = None
    precision: Any = "highest"

    def run(self, program: Program, feeds: Mapping[str, Any]) -> dict[str, Array]:
        """Compiles without passes, and runs once. Random ops draw the same numbers each time."""
        compiled = compile(
            program, self.opt, self.place, self.threads, passes=[], precision=self.precision
        )
        with prints_muted(), repeatable_draws():
            return {name: np.asarray(array) for name, array in compiled(feeds).items()}


REFERENCE = Kernels()


def trace(
    program: Program,
    feeds: Mapping[str, Any],
    kernels: Kernels = REFERENCE,
    *,
    forced: Trace | None = None,
    jitter: int | None = None,
    like: Trace | None = None,
) -> Trace:
    """Runs a program, and returns every tensor as its op computed it.

    Where `forced` has an array for a value, the value's users read that array instead. With a seed
    as `jitter`, floats are perturbed as different rounding might perturb them. A run that computes
    far more values than the trace `like` holds is stopped with `Endless`.
    """
    copy, copies = copy_with_map(program)
    made: Trace = {}
    turns = Counter[Value]()

    def note(value: Value, array: Array) -> Array:
        moment = Moment(value, turns[value])
        made[moment], turns[value] = array, moment.turn + 1
        if like is not None and len(made) > _SPARE_VALUES + _MOST_GROWTH * len(like):
            raise Endless(made)
        given = forced.get(moment, array) if forced else array
        return given if TensorType.of(given) == TensorType.of(array) else array

    # Kernel choice depends on constants and shape arithmetic, so no valve may hide those.
    known = {op for op in copy.walk() if op.is_constant} | shape_arithmetic(copy)
    for value in tensors_of(program):
        add = add_valve if forced and copies[value].producer not in known else add_tap
        add(copy, copies[value], functools.partial(note, value))
    if jitter is not None:
        add_jitter(copy, jitter)
    kernels.run(copy, feeds)
    return made
