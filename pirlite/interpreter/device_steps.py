"""The step of a plan that runs launches on a device."""

from collections.abc import Collection, Mapping, Sequence

import attrs

from pirlite.analysis.lifetimes import lifetimes_of, share_blocks
from pirlite.codegen.launch import Buffer
from pirlite.devices.accelerator import Accelerator
from pirlite.devices.table import Bound, DeviceTable
from pirlite.devices.tensor import DeviceTensor, Storage, Tensor
from pirlite.dialects.kernel import short_names
from pirlite.interpreter.steps import Frame, NativeWork
from pirlite.ir.types import TensorType
from pirlite.runtime.arena import Arena


@attrs.frozen
class DeviceStep:
    table: DeviceTable
    reads: Sequence[int]
    writes: Mapping[int, TensorType]
    block_sizes: Sequence[int]
    """The values that only this step sees take turns in these blocks."""

    def run(self, frame: Frame, arena: Arena) -> None:
        self.launch(self.prepare(frame, arena))

    def prepare(self, frame: Frame, arena: Arena) -> tuple[Bound, list[Storage]]:
        """Allocates the results, and packs the arguments."""
        accelerator = self.table.accelerator
        for storage, type in self.writes.items():
            frame[storage] = DeviceTensor.empty(accelerator, type)
        storages: list[Storage] = [frame[each].storage for each in (*self.reads, *self.writes)]
        storages += map(accelerator.allocate, self.block_sizes)
        return self.table.bind(storages), storages

    def launch(self, prepared: tuple[Bound, list[Storage]]) -> None:
        self.table.run(prepared[0])

    def finish(self) -> None:
        self.table.accelerator.synchronize()


def device_step(
    accelerator: Accelerator,
    segment: Sequence[NativeWork],
    known: Mapping[int, Tensor],
    needed_elsewhere: Collection[int],
) -> DeviceStep:
    made = {storage: type for item in segment for storage, type in item.written.items()}
    used = dict.fromkeys(storage for item in segment for storage in item.storages)
    reads = [storage for storage in used if storage not in made and storage not in known]
    writes = {storage: type for storage, type in made.items() if storage in needed_elsewhere}
    bases = {storage: base for base, storage in enumerate([*reads, *writes])}
    blocks, sizes = share_blocks(lifetimes_of(enumerate(segment), needed_elsewhere))
    bases |= {storage: len(reads) + len(writes) + block for storage, block in blocks.items()}

    def locate(buffer: Buffer) -> int | Storage:
        constant = known.get(buffer.storage)
        return constant.storage if isinstance(constant, DeviceTensor) else bases[buffer.storage]

    launches = [(launch, item.op) for item in segment for launch in item.launches]
    names = [f"{launch.code.name} for {'+'.join(short_names(op))}" for launch, op in launches]
    table = DeviceTable(accelerator, [launch for launch, _ in launches], names, locate)
    return DeviceStep(table, reads, writes, sizes)
