"""`watch` fetches a program's intermediate values, and can stop at the first NaN or infinity."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pirlite.compiler import compile
from pirlite.debug.tables import Table, counted
from pirlite.debug.taps import add_tap, blocks_around, location_of, tensors_of
from pirlite.dialects.pd_op.control_flow import ControlFlow
from pirlite.dialects.pd_op.elementwise import Broadcasting
from pirlite.dialects.pd_op.tensor_arrays import ArrayOp
from pirlite.ir.location import label_of, located
from pirlite.ir.names import Journal, heading, numbered
from pirlite.ir.nested import flatten
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.value import Value
from pirlite.ir.verifier import verify
from pirlite.passes.grouping import ungroup_all
from pirlite.passes.label_prints import with_prints_labelled
from pirlite.passes.regions import inline_all
from pirlite.runtime.dtypes import Array, kind_of
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.tensor_type import TensorType, show_tensor

_SHOWN_IN_FULL = 12


def watch(
    program: Program,
    feeds: Mapping[str, Any],
    fetch: Sequence[str] = (),
    *,
    stop_at_nan: bool = False,
    **options: Any,
) -> dict[str, Array | list[Array]]:
    """Run a program once, and return intermediate values along with its outputs.

    A watched value has to be stored, so watching may change which ops fuse.

    Args:
        program: The program to run.
        feeds: An array for each input, by name.
        fetch: The values to return, by their names in `str(program)`, such as "%3".
        stop_at_nan: Whether to raise an error at the first op that makes a NaN or an infinity.
            A constant infinity, or -inf in an input or a weight, counts as a mask and is allowed.
        **options: Further arguments for `compile`.

    Returns:
        A dict of the outputs and the fetched values, by name. A value inside `if` or `while` is
        a list, with an array for each time that it was computed.

    Raises:
        PirliteError: If a name in `fetch` is unknown or is not a tensor, the program fails, or
            `stop_at_nan` finds a NaN or an infinity.

    Examples:
        >>> b = pl.Builder()
        >>> b.fetch(b.exp(b.relu(b.data("x", [2]))), "y")
        >>> pl.watch(b.program, {"x": [3, -1]}, ["%1"])["%1"].tolist()
        [3.0, 0.0]
    """
    watcher = Watcher(program, fetch, stop_at_nan)
    watched = Watched({**compile(watcher.program, **options)(feeds), **watcher.take()})
    watched._makers, watched._labels = watcher.makers, watcher.labels
    return watched


class Watched(dict[str, Array | list[Array]]):
    """A dict that a notebook shows as a table of summaries."""

    _makers: Mapping[str, str] = {}
    _labels: Mapping[str, str] = {}

    def _repr_html_(self) -> str:
        rows = (
            (name, self._makers.get(name, "output"), *_cells(x), self._labels.get(name, ""))
            for name, x in self.items()
        )
        return Table(("name", "made by", "type", "values", "label"), rows, len(self)).html()


def _cells(value: Array | list[Array]) -> tuple[str, str]:
    if not isinstance(value, list):
        array = np.asarray(value)  # it may be on a device, or have a LoD
        return show_tensor(array), summary(array)
    if not value:
        return "its block never ran", ""
    return f"{counted(len(value), 'run')}, last {show_tensor(value[-1])}", summary(value[-1])


class Watcher:
    """Instruments a copy of a program with taps. Compile and call `program`, then use `take`."""

    def __init__(self, source: Program, fetch: Sequence[str], stop_at_nan: bool) -> None:
        verify(source)
        expect(isinstance(fetch, list | tuple), "a list of names such as '%3'", repr(fetch))
        self.program = program = with_prints_labelled(source).clone()
        names = numbered(program.block)
        self.wanted = dict(_value_called(name, names) for name in fetch)
        self.makers = {
            name: x.producer.name if x.producer else "a loop value"
            for name, x in self.wanted.items()
        }
        self.labels = {name: label_of(location_of(x)) for name, x in self.wanted.items()}
        self._is_repeated = {name: blocks_around(value) for name, value in self.wanted.items()}
        self._seen: dict[str, list[Array]] = {name: [] for name in self.wanted}
        if not (fetch or stop_at_nan):
            return
        program.journal = journal = Journal()
        inline_all(program)
        ungroup_all(program)
        program.journal, tensors = None, tensors_of(program)
        for name, value in self.wanted.items():
            add_tap(program, journal.latest(value), self._seen[name].append)
        if stop_at_nan:
            guard = _Guard(names)
            for value in tensors:
                add_tap(program, value, functools.partial(guard.check, value))

    def take(self) -> dict[str, Array | list[Array]]:
        """Returns the watched values of the last call, and clears them for the next."""
        taken = {name: [np.array(array) for array in seen] for name, seen in self._seen.items()}
        for seen in self._seen.values():
            seen.clear()
        return {name: x if self._is_repeated[name] else x[0] for name, x in taken.items()}


def _value_called(given: str, names: Mapping[Value, str]) -> tuple[str, Value]:
    name = f"%{str(given).removeprefix('%')}"
    value = next((value for value, known in names.items() if known == name), None)
    if value is None:
        known = f"%0 to %{len(names) - 1}"
        raise PirliteError(f"unknown value {given!r}; the printed program has {known}")
    expect(isinstance(value.type, TensorType), f"{name} to be a tensor", value.type)
    return name, value


class _Guard:
    """Raises an error at the first op that makes a NaN or a new infinity.

    A constant infinity, or a mask of -inf, is intended, and may propagate.
    """

    def __init__(self, names: dict[Value, str]) -> None:
        self.names = names
        self.latest: dict[Value, str] = {}
        """A summary of each value's latest contents. The arrays would take too much memory."""
        self.infinite: dict[Value, Array] = {}

    def check(self, value: Value, array: Array) -> None:
        self.latest[value] = f"{show_tensor(array)}  {summary(array)}"
        self.infinite.pop(value, None)
        if kind_of(array.dtype) not in "fc" or np.isfinite(array).all():
            return
        self.infinite[value] = np.isinf(array)
        if (op := value.producer) is None:  # a loop value, which has been checked
            return
        operands = _tensors_read_by(op)
        bad, kind = np.isnan(array), "NaN"
        if not bad.any():
            bad, kind = self._new_infinities(op, operands, array), "infinity"
        if not bad.any():
            return
        at = list(map(int, np.unravel_index(np.argmax(bad), array.shape)))
        verb = f"{op.declares()} holds" if op.declares() else "it makes"
        lines = [f"{verb} the first {kind}, in {bad.sum()} of {bad.size} elements, first at {at}"]
        lines += [f"  operand {self.names[x]}: {self.latest[x]}" for x in operands]
        raise located(heading(op, self.names), "\n".join(lines), op.location)

    def _new_infinities(self, op: Op, operands: list[Value], array: Array) -> Array:
        if op.declares():
            return np.asarray(array == np.inf)
        old = [self.infinite[value] for value in operands if value in self.infinite]
        if _only_repeats_infinity(op) or (old and not isinstance(op, Broadcasting)):
            return np.zeros(array.shape, bool)
        return np.asarray(np.isinf(array) & (sum(old) == 0))


def _only_repeats_infinity(op: Op) -> bool:
    """Whether the op's infinities come from an attribute, or from a block or a tensor array.

    The contents of blocks and tensor arrays have been checked already.
    """
    numbers = (x for x in flatten(op.settings.values()) if isinstance(x, float))
    return isinstance(op, ControlFlow | ArrayOp) or any(map(math.isinf, numbers))


def _tensors_read_by(op: Op) -> list[Value]:
    """Returns the op's tensor operands, including those packed into vectors."""
    tensors = []
    for value in op.inputs:
        if isinstance(value.type, TensorType):
            tensors.append(value)
        elif value.producer:
            tensors += _tensors_read_by(value.producer)
    return tensors


def summary(array: Array) -> str:
    """Describes an array in a line: its elements if few, or else their min, mean and max."""
    if array.size <= _SHOWN_IN_FULL:
        shown = (f"{x:.6g}" if isinstance(x, float) else str(x) for x in array.ravel().tolist())
        return f"[{', '.join(shown)}]"
    if array.dtype.kind == "c":
        return f"magnitudes: {summary(np.abs(array))}"
    finite = array[np.isfinite(array)].astype(np.float64)
    with np.errstate(all="ignore"):
        figures = ("min", "mean", "max") if finite.size else ()
        parts = [f"{name} {getattr(finite, name)():.6g}" for name in figures]
    if finite.size < array.size:
        parts.append(f"{array.size - finite.size} NaN or infinite")
    return ", ".join(parts)
