"""Runs consecutive generated kernels on a device, as one table of launches."""

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from pirlite.analysis.lifetimes import lifetimes_of, share_blocks
from pirlite.codegen.launch import Buffer, KernelCall, Launch, Schedule
from pirlite.devices.accelerator import Accelerator
from pirlite.devices.table import DeviceTable
from pirlite.devices.tensor import DeviceTensor, Storage, place_of
from pirlite.dialects.kernel import short_names
from pirlite.interpreter.checks import misplaced, rule_error
from pirlite.interpreter.instructions import DeviceRun, Instruction
from pirlite.interpreter.steps import SHAPE, apply_rule
from pirlite.runtime.dtypes import DType
from pirlite.runtime.stats import CallStats, Stats
from pirlite.runtime.tensor_type import TensorType

_MOST_TABLES = 128


class _Placed(NamedTuple):
    """A tensor and its storage, which views share.

    A storage is numbered by the slot of the tensor that was made in it.
    """

    storage: int
    shape: tuple[int, ...]
    dtype: DType


class _OpLaunches(NamedTuple):
    """The launches of one op."""

    launches: Sequence[Launch]
    names: Sequence[str]
    written: Mapping[int, TensorType]
    """The types of the op's results and scratch buffers, by storage."""
    storages: list[int]
    """Every storage that the launches read or write."""


class _Scheduled(NamedTuple):
    """The launches and the memory plan of a step, for one set of operand shapes."""

    table: DeviceTable
    made: Mapping[int, TensorType]
    """The types of the storages that outlive the step."""
    block_sizes: Sequence[int]
    """The sizes of the blocks that the temporary storages share."""
    results: Sequence[_Placed]
    stats: Stats


class DeviceStep:
    """The step that runs a `DeviceRun`.

    A device's schedules need concrete sizes, so the launch tables of the latest operand shapes are
    cached.
    """

    def __init__(self, run: DeviceRun, accelerator: Accelerator) -> None:
        self.run, self.accelerator = run, accelerator
        self._tables: dict[Hashable, _Scheduled] = {}

    def __call__(self, operands: Sequence[Any], stats: CallStats) -> list[DeviceTensor]:
        return self.prepare(operands, stats)()

    def prepare(
        self, operands: Sequence[Any], stats: CallStats
    ) -> Callable[[], list[DeviceTensor]]:
        """Allocates the results, packs the arguments, and returns the function that launches."""
        accelerator, key = self.accelerator, tuple(map(SHAPE, operands))
        if (scheduled := self._tables.get(key)) is None:
            # No lock: two threads may make the same table, and either will do.
            scheduled = self._tables[key] = self._schedule(operands)
            for oldest in list(self._tables)[:-_MOST_TABLES]:
                self._tables.pop(oldest, None)
        made = [DeviceTensor.empty(accelerator, type) for type in scheduled.made.values()]
        tensors = dict(zip([*self.run.reads, *scheduled.made], [*operands, *made], strict=True))
        storages: list[Storage] = [tensor.storage for tensor in (*operands, *made)]
        storages += map(accelerator.allocate, scheduled.block_sizes)
        found = (tensors.get(x.storage) or self.run.constants[x.storage] for x in scheduled.results)
        results = [x.reshape(y.shape) for x, y in zip(found, scheduled.results, strict=True)]
        stats.count(scheduled.stats)

        bound = scheduled.table.bind(storages)

        def launch() -> list[DeviceTensor]:
            scheduled.table.run(bound)
            storages.clear()  # only now may the pool lend them again
            return results

        return launch

    def _schedule(self, operands: Sequence[Any]) -> _Scheduled:
        run, stats, spare = self.run, Stats(), itertools.count(-1, -1)
        given = {**dict(zip(run.reads, operands, strict=True)), **run.constants}
        placed = {slot: _Placed(slot, x.shape, x.dtype) for slot, x in given.items()}
        work: list[_OpLaunches] = []
        for instruction in run.instructions:
            for place in (place_of(given[slot]) for slot in instruction.reads if slot in given):
                if place != self.accelerator.name:
                    raise rule_error(instruction.op, misplaced(self.accelerator.name, place))
            if item := self._work_of(instruction, placed, spare):
                work.append(item)
                stats.add(instruction.binding.stats)
                stats.launches += len(item.launches)

        results = [placed[slot] for slot in run.writes]
        leaving = {result.storage for result in results}
        made = {at: x for item in work for at, x in item.written.items() if at in leaving}
        bases = {storage: base for base, storage in enumerate([*run.reads, *made])}
        blocks, sizes = share_blocks(lifetimes_of(enumerate(work), leaving))
        bases |= {storage: len(run.reads) + len(made) + block for storage, block in blocks.items()}

        def locate(buffer: Buffer) -> int | Storage:
            constant = run.constants.get(buffer.storage)
            return bases[buffer.storage] if constant is None else constant.storage

        launches = [launch for item in work for launch in item.launches]
        names = [name for item in work for name in item.names]
        table = DeviceTable(self.accelerator, launches, names, locate)
        return _Scheduled(table, made, sizes, results, stats)

    def _work_of(
        self, instruction: Instruction, placed: dict[int, _Placed], spare: Any
    ) -> _OpLaunches | None:
        """Returns an instruction's launches, or None for a view. Its results go into `placed`."""
        op, schedule = instruction.op, instruction.binding.kernel
        operands = [placed[slot] for slot in instruction.reads]
        _, types, results = apply_rule(op, [TensorType(x.shape, x.dtype) for x in operands])
        written = dict(zip(instruction.writes, results, strict=True))
        is_view = schedule is None or op.views(types)
        for slot, type in written.items():
            placed[slot] = _Placed(operands[0].storage if is_view else slot, type.sizes, type.dtype)
        if is_view:
            return None

        def scratch(shape: tuple[int, ...], dtype: DType) -> Buffer:
            written[storage := next(spare)] = TensorType(shape, dtype)
            return Buffer(storage, shape)

        assert isinstance(schedule, Schedule)
        inputs = [Buffer(x.storage, x.shape) for x in operands]
        outputs = [Buffer(slot, type.sizes) for slot, type in written.items()]
        is_empty = not any(output.size for output in outputs)
        call = KernelCall(inputs, outputs, scratch, op=op)
        launches = [] if is_empty else [x for x in schedule.launches(call) if x.condition]
        names = [f"{launch.code.name} for {'+'.join(short_names(op))}" for launch in launches]
        used = [x.storage for launch in launches for x in launch.arguments if isinstance(x, Buffer)]
        return _OpLaunches(launches, names, written, [*written, *used])
