"""Runs a program, and keeps every value. It can also force values, or disturb their rounding."""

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
    value: Value
    turn: int
    """How often the value was made before."""


Trace: TypeAlias = dict[Moment, Array]
"""In the order in which they were made."""


class Endless(PirliteError):
    is_located = True

    def __init__(self, made: Trace) -> None:
        super().__init__("a loop goes on for much longer than it did before")
        self.made = made


@attrs.frozen
class Kernels:
    """At `opt=0` the interpreter runs the regions of engines. Above, the engines do."""

    opt: int = 0
    place: str = HOST
    threads: int | None = None
    precision: Any = "highest"

    def run(self, program: Program, feeds: Mapping[str, Any]) -> dict[str, Array]:
        """No passes run. Random ops draw the same numbers each time."""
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
    """Each value as its op made it. The ops after it read the one in `forced`, if that has one.

    With a seed as `jitter`, floats are disturbed as other rounding might disturb them. A run that
    goes on for much longer than the one that it should be `like` is stopped.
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

    # Kernels are picked by what is known before the run, so that must stay known.
    known = {op for op in copy.walk() if op.is_constant} | shape_arithmetic(copy)
    for value in tensors_of(program):
        add = add_valve if forced and copies[value].producer not in known else add_tap
        add(copy, copies[value], functools.partial(note, value))
    if jitter is not None:
        add_jitter(copy, jitter)
    kernels.run(copy, feeds)
    return made
