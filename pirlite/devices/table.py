"""Runs a sequence of launches on a device, as a recorded replay where the device can."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pirlite.codegen.launch import Buffer, Launch
from pirlite.devices.accelerator import Accelerator
from pirlite.devices.interface import BUFFER, Argument, KernelLaunch
from pirlite.devices.tensor import Storage
from pirlite.runtime.dtypes import Array

_MOST_BINDINGS = 8


class BoundLaunches:
    """A table's launches with their buffers filled in.

    They are cached, because the memory pool usually gives the next call the same buffers.
    """

    def __init__(self, launches: list[KernelLaunch]) -> None:
        self.launches, self.runs = launches, 0
        self.is_recorded = len(launches) < 2  # one launch has nothing to gain
        self.replay: Callable[[Any], None] | None = None


class _Open(NamedTuple):
    """A buffer argument that each call fills in, with its storage at index `base`."""

    base: int


class DeviceTable:
    """Consecutive launches on one device, whose buffers each call supplies."""

    def __init__(
        self,
        accelerator: Accelerator,
        launches: Sequence[Launch],
        names: Sequence[str],
        locate: Callable[[Buffer], int | Storage],
    ) -> None:
        """`locate` gives a buffer's index among a call's storages, or a constant's storage."""
        self.accelerator, self._launches, self._names = accelerator, launches, names
        self._constants: list[Storage] = []
        self._arguments = [[self._packed(x, locate) for x in each.arguments] for each in launches]
        self._bindings: OrderedDict[Hashable, BoundLaunches] = OrderedDict()

    def _packed(
        self, argument: Buffer | Array | int, locate: Callable[[Buffer], int | Storage]
    ) -> Argument | _Open:
        if isinstance(argument, np.ndarray):
            found: int | Storage = self.accelerator.constant(argument)
        elif isinstance(argument, Buffer):
            found = locate(argument)
        else:
            return Argument("int64", int(argument))
        if isinstance(found, int):
            return _Open(found)
        self._constants.append(found)
        return Argument(BUFFER, found.buffer)

    def bind(self, storages: Sequence[Storage]) -> BoundLaunches:
        """Returns the launches with these storages as their buffers.

        No lock is needed: two threads may bind the same storages, and either result will do.
        """
        key = tuple(storage.identity for storage in storages)
        if (bound := self._bindings.get(key)) is None:
            given = [Argument(BUFFER, storage.buffer) for storage in storages]
            launches = [
                KernelLaunch(
                    each.code.address,
                    [given[x.base] if isinstance(x, _Open) else x for x in arguments],
                    (each.grid, 1, 1),
                    (each.block, 1, 1),
                    each.shared_memory_bytes,
                )
                for each, arguments in zip(self._launches, self._arguments, strict=True)
            ]
            bound = self._bindings[key] = BoundLaunches(launches)
            for oldest in list(self._bindings)[:-_MOST_BINDINGS]:
                self._bindings.pop(oldest, None)
        return bound

    def run(self, bound: BoundLaunches) -> None:
        accelerator = self.accelerator
        bound.runs += 1
        if bound.runs > 1 and not bound.is_recorded:  # buffers that came twice will come again
            with accelerator.doing(f"record the launches up to {self._names[-1]}") as device:
                bound.replay, bound.is_recorded = device.record(bound.launches), True
        if bound.replay is None:
            return accelerator.launch_all(bound.launches, self._names)
        with accelerator.doing(f"replay the launches up to {self._names[-1]}"):
            bound.replay(accelerator.stream)
        return accelerator.note_running(self._names)
