"""Tracks a user's kernel while it is traced: the open loops and branches, and the checks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import attrs

from pirlite.codegen.llvm.emitter import Lanes
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.own.registry import KernelMistake
from pirlite.codegen.llvm.values import Condition, Index
from pirlite.ir import location
from pirlite.runtime.errors import PirliteError

_LEFT_EARLY = (
    "`break`, `return` and `zip` cannot end a loop of the kernel, since Python runs its body "
    "only to write it down; put the rest under `k.when`"
)


@attrs.frozen(eq=False)
class Region:
    """The body of a loop or a branch. Values computed in a region cannot be used outside it."""

    kind: Literal["kernel", "parallel", "vectors", "range", "when"]
    origin: location.Location
    count: Index | None = None
    """How many lanes are in use."""


class KernelTrace:
    """The state of one user kernel while its Python function runs and emits code."""

    def __init__(self, k: KernelBuilder) -> None:
        self.k, self.emit, self.lanes = k, k.builder, Lanes(k, k.lanes)
        self.regions = [Region("kernel", location.of_caller())]
        self.faults: list[str] = []
        """The message of each check.

        Their status codes are a kernel argument, so the code does not depend on source lines.
        """
        self.is_parallel = False
        self._status, self._fault_numbers = k.tables("status", "faults")
        self._left_early: list[Region] = []
        self._unshared: list[location.Location] = []

    def enclosing(self, kind: str) -> Region | None:
        return next((region for region in self.regions if region.kind == kind), None)

    def expect_open(self, region: Region) -> None:
        if region not in self.regions:
            raise PirliteError(
                "this value was computed in a loop or a branch that has ended; "
                "carry it out in a `k.variable`"
            )

    @contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        self.regions.append(region)
        try:
            yield
        except GeneratorExit:
            self._left_early.append(region)
            raise
        finally:
            self._left_early += self.regions[self.regions.index(region) + 1 :]
            self.regions.remove(region)

    def check(self, fails: Condition, fault: str) -> None:
        """Emits a check that stops the kernel and fails the call with `fault` if `fails` holds."""
        self.faults.append(fault + location.describe(location.of_caller()))
        with self.emit.if_then(fails.ir, likely=False):
            self._status[0] = self._fault_numbers[len(self.faults) - 1]
            self.emit.ret_void()

    def note_use_of_a_result(self) -> None:
        if not self.enclosing("parallel"):
            self._unshared.append(location.of_caller())

    def finish(self) -> None:
        """Raises the mistakes that can be detected only once the whole kernel is traced."""
        for region in self._left_early + self.regions[1:]:
            raise KernelMistake(_LEFT_EARLY, region.origin)
        if self.is_parallel and self._unshared:
            message = "every thread runs what is outside `k.parallel`, so use results only inside"
            raise KernelMistake(message, self._unshared[0])
