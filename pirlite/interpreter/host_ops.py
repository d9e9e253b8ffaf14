"""Writes one op into a host function: its shape checks, then its launches or expressions."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import attrs
import numpy as np

from pirlite.analysis import scalars
from pirlite.codegen.host.statements import (
    Allocate,
    CheckBytes,
    CheckData,
    CheckSizes,
    FillWithNormals,
    HostValue,
    Load,
    Memory,
    Run,
    Step,
)
from pirlite.codegen.launch import Buffer, CountingSchedule, KernelCall, Launch, Schedule, only_if
from pirlite.codegen.registry import takes_sizes
from pirlite.dialects.extern import ExternCall
from pirlite.dialects.pd_op.creation import Arange
from pirlite.dialects.pd_op.fusion import members_of
from pirlite.dialects.pd_op.shapes import Numel
from pirlite.dialects.pd_op.slicing import Ranges
from pirlite.interpreter.checks import result_types, type_of
from pirlite.interpreter.host_values import HostWriter, constant_value
from pirlite.interpreter.instructions import Instruction
from pirlite.interpreter.python_steps import step_of
from pirlite.ir.op import Op
from pirlite.ir.sizes import (
    LARGEST_SIZE,
    Undecided,
    any_of,
    ensured,
    is_symbolic,
    maximum,
    possible,
    select,
)
from pirlite.ir.types import same_shape, tensors_in
from pirlite.runtime.dtypes import FLOAT64, INT64, DType
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.executable import StepKind
from pirlite.runtime.limits import ALWAYS_ALLOWED_BYTES
from pirlite.runtime.stats import CallStats
from pirlite.runtime.tensor_type import HOST, TensorType
from pirlite.runtime.timeline import current_timeline


@contextmanager
def _failing_at_run_time() -> Iterator[None]:
    """Leaves an op that is sure to fail to Python, so that it fails only if a call reaches it."""
    try:
        yield
    except PirliteError:
        raise Undecided from None


class OpWriter:
    """Has a method for each way to write an op. A method that does not apply raises `Undecided`."""

    def __init__(
        self, host: HostWriter, instruction: Instruction, operands: list[HostValue]
    ) -> None:
        self.host, self.instruction, self.op = host, instruction, instruction.op
        self.bound: Op = instruction.op
        """The op with its late arguments as constants or expressions."""
        count = len(operands) - len(self.op.late_arguments)
        self.operands, self.late = operands[:count], operands[count:]
        self.scratches: dict[Memory, HostValue] = {}
        """The scratch buffers that a schedule has asked for, and that are not allocated yet."""
        host.graph.demands.clear()

    def shape(self) -> list[HostValue]:
        ((result,), (x,)) = self.infer(), self.operands
        elements = (x.size,) if isinstance(self.op, Numel) else x.shape
        return [HostValue(result.sizes, result.dtype, elements=elements)]

    def view(self) -> list[HostValue]:
        (result,), x = self.infer(), self.operands[0]
        if x.memory is None and any(map(is_symbolic, result.shape)):
            x = self.host.in_memory(x)
        return [attrs.evolve(x, shape=result.sizes)]

    @_failing_at_run_time()
    def folded(self) -> list[HostValue]:
        """Evaluates shape arithmetic on constant operands now, and returns constants."""
        arrays = list(map(_constant, self.operands + self.late))
        with np.errstate(all="ignore"):
            results = step_of(self.instruction)(arrays, CallStats())
        return [constant_value(np.array(result, order="C")) for result in results]

    @_failing_at_run_time()
    def computed(self) -> list[HostValue]:
        """Computes an op on a few integers as expressions, in the host function's registers."""
        self.operands = list(map(self.host.with_elements, self.operands))
        results = self.infer()
        if any(is_symbolic(size) for result in results for size in result.shape):
            raise Undecided
        given = [(x.shape, x.elements or ()) for x in self.operands]
        pairs = zip(results, scalars.computed(self.op, self.bound, given, results), strict=True)
        return [HostValue(x.sizes, x.dtype, elements=elements) for x, elements in pairs]

    def launched(self, schedule: Schedule, threads: int) -> list[HostValue]:
        """Allocates the op's results and writes the launches of its schedule."""
        host = self.host
        self.note_time("start")
        types = self.infer(schedule)
        inputs = list(map(host.in_memory, self.operands))
        late = list(map(host.in_memory, self.late)) if schedule.READS_LATE_TENSORS else []
        call = KernelCall(list(map(_buffer, inputs + late)), [], self.scratch, threads, self.bound)
        if isinstance(schedule, CountingSchedule):
            types, call = self.count(schedule, call, types)
        results = [HostValue(x.sizes, x.dtype, Memory(is_new=True)) for x in types]
        if schedule.DRAWS_NORMALS:
            call = call._replace(inputs=[self.normals(results[0].size)])
        call = call._replace(outputs=list(map(_buffer, results)))
        has_work = schedule.CHECKS_DATA or any_of(result.size > 0 for result in results)
        launches = _needed(only_if(has_work, schedule.launches(call)) if possible(has_work) else ())
        self.check_demands()
        for result in results:
            host.add(Allocate(result, inputs[0].memory if schedule.UPDATES_ITS_OPERAND else None))
        if not isinstance(schedule, CountingSchedule):  # its kernels have started already
            self.note_time("prepared")
        self.run(launches)
        self.note_time("end", [x.without_data() for x in inputs + results])
        if schedule.CHECKS_DATA:
            host.add(CheckData(Step("bad data", self.instruction.position, inputs + self.late)))
        return results

    @_failing_at_run_time()
    def count(
        self, schedule: CountingSchedule, call: KernelCall, types: Sequence[TensorType]
    ) -> tuple[list[TensorType], KernelCall]:
        """Writes the launches that count a data-dependent size.

        Returns the result types, with a new symbol for that size, and the call for later launches.
        """
        host, size = self.host, self.host.graph.symbol()
        launches, total, arguments = schedule.count(call)
        self.check_demands()
        while self.scratches:  # later launches read them, even if a counting launch is skipped
            host.add(Allocate(self.scratches.popitem()[1]))
        self.note_time("prepared")
        self.run(_needed(launches))
        host.add(Load([size], total.storage, INT64))
        results = [x.with_shape(size if n is None else n for n in x.shape) for x in types]
        self.check_limits(results)
        return results, call._replace(counted=arguments)

    def normals(self, size: int) -> Buffer:
        self.host.add(Allocate(value := HostValue((size,), FLOAT64, memory := Memory())))
        self.host.add(FillWithNormals(memory, size, self.op.settings["seed"]))
        return _buffer(value)

    def scratch(self, shape: tuple[int, ...], dtype: DType) -> Buffer:
        value = HostValue(shape, dtype, memory := Memory())
        self.scratches[memory] = value
        return _buffer(value)

    def run(self, launches: Sequence[Launch]) -> None:
        """Writes the launches.

        A scratch buffer is allocated just before its first launch, and is empty in a call that runs
        none of its launches.
        """
        runs = list(map(Run, launches))
        for run in runs:
            for memory in run.reads:
                if value := self.scratches.pop(memory, None):
                    is_used = any_of(x.launch.condition for x in runs if memory in x.reads)
                    shape = (select(is_used, value.size, 0),)
                    self.host.add(Allocate(attrs.evolve(value, shape=shape)))
            self.host.add(run)

    def note_time(self, moment: StepKind, tensors: Sequence[HostValue] = ()) -> None:
        if current_timeline() is not None:
            self.host.add(Step(moment, self.instruction.position, tensors))

    # The shape rule.

    @_failing_at_run_time()
    def infer(self, schedule: Schedule | None = None) -> list[TensorType]:
        """Returns the result types, and writes the run-time checks that make them true.

        A size may stay unknown only for a `CountingSchedule`.
        """
        op, host = self.op, self.host
        if schedule and schedule.READS_LATE_TENSORS:
            self.bound = op.detached(**dict.fromkeys(op.late_arguments))
        else:
            self.bind_late_arguments()
        shapes = [x.without_data() for x in self.operands]
        is_users = any(x.has_a_users_rule or isinstance(x, ExternCall) for x in members_of(op))
        sizes = (size for x in shapes + self.late for size in x.shape + (x.elements or ()))
        if is_users and any(map(is_symbolic, sizes)):
            found = [HostValue(host.sizes(x.shape), x.dtype) for x in result_types(op)]
            host.add(Step("infer", self.instruction.position, shapes + self.late, found))
            return [TensorType(x.shape, x.dtype) for x in found]
        nested = op.split_late(op.by_operand([*shapes, *self.late]))[0]
        inferred = self.bound.infer_results(list(map(type_of, nested)))
        tensors = (tensor for type in inferred for tensor in tensors_in(type))
        results = [_as_declared(*pair) for pair in zip(result_types(op), tensors, strict=True)]
        known = [x for x in results if None not in x.shape]
        expect(
            len(known) == len(results) or isinstance(schedule, CountingSchedule),
            "known sizes",
            results,
        )
        self.check_limits(known)
        return results

    def check_limits(self, results: Sequence[TensorType]) -> None:
        """Writes the checks of `expect_sane_size` for symbolic sizes, after the rule's own."""
        for result in results:
            count = math.prod(maximum(size, 1) for size in result.sizes)
            fits = all(ensured(size >= 0) for size in result.sizes) and ensured(
                count <= LARGEST_SIZE
            )
            expect(fits, "a tensor that could fit in memory", result)
        self.check_demands()
        for result in results:
            count = math.prod(result.sizes) * result.dtype.itemsize
            if possible(count > ALWAYS_ALLOWED_BYTES):
                self.host.add(CheckBytes(count, self.failure("too large")))

    def bind_late_arguments(self) -> None:
        op, values = self.op, {}
        for index, name in enumerate(op.late_arguments):
            field = op.FIELDS[name]
            try:
                values[name] = field.read(_constant(self.late[index]))
                continue
            except Undecided:
                if not takes_sizes(op, name):
                    raise
            self.late[index] = late = self.host.with_elements(self.late[index])
            elements = late.elements or ()
            expect(field.is_list or len(elements) == 1, "a single number", len(elements))
            values[name] = elements if field.is_list else elements[0]
            most = 2**62 - 1 if isinstance(op, Arange) else LARGEST_SIZE  # so no sum overflows
            for element in () if isinstance(op, Ranges) else elements:  # a range clips its bounds
                expect(ensured(element <= most) and ensured(element >= -most), "a size", element)
        self.bound = op.detached(**values) if values else op

    def check_demands(self) -> None:
        """Writes a run-time check for each condition on sizes that has been assumed so far."""
        demands = self.host.graph.demands
        if demands:
            failure = self.failure("bad sizes")
            for condition in dict.fromkeys(demands):
                self.host.add(CheckSizes(condition, failure))  # type: ignore[arg-type]
        demands.clear()

    def failure(self, kind: StepKind) -> Step:
        """Returns the step for a failed check, which reruns the rule in Python for its message."""
        shapes = [x.without_data() for x in self.operands]
        return Step(kind, self.instruction.position, shapes + self.late)


def _needed(launches: Iterable[Launch]) -> list[Launch]:
    return [x for x in launches if possible(x.condition & (x.grid > 0))]


def _buffer(value: HostValue) -> Buffer:
    return Buffer(value.memory, value.shape)


def _constant(value: HostValue) -> Any:
    if value.memory and value.memory.constant is not None and value.place == HOST:
        return value.memory.constant.reshape(list(map(int, value.shape)))
    if value.elements is None:
        raise Undecided
    return np.array(list(map(int, value.elements)), value.dtype).reshape(value.shape)


def _as_declared(declared: TensorType, found: TensorType) -> TensorType:
    """Merges an inferred type with the declared one, whose sizes later kernels have compiled in."""
    pairs = zip(declared.shape, found.shape, strict=False)
    is_covered = not any(size is None and wanted is not None for wanted, size in pairs)
    expect(declared.dtype == found.dtype and is_covered, str(declared), found)
    return found.with_shape(same_shape("a result and its type", declared.shape, found.shape))
