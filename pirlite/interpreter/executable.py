"""A lowered program with its weights bound and its kernels built. Calls share it."""

from collections.abc import Hashable, Sequence

import numpy as np

from pirlite.devices.interface import Tensor
from pirlite.interpreter.instructions import list_instructions
from pirlite.interpreter.memory import Arena
from pirlite.interpreter.planner import plan_stage
from pirlite.interpreter.stages import Stage, cut_into_stages
from pirlite.interpreter.steps import Frame, Plan
from pirlite.ir.errors import PirliteError, ShapeError
from pirlite.ir.program import Program
from pirlite.ir.types import Array
from pirlite.kernels.registry import Tally

_MOST_PLANS = 128


class Executable:
    def __init__(self, program: Program, kept: Sequence[str], threads: int, tally: Tally) -> None:
        self.program, self.threads = program, threads
        self.listing = listing = list_instructions(program, tally)
        results = [*listing.outputs.values(), *(listing.variables[name] for name in kept)]
        self.stages = cut_into_stages(listing, results)
        self._plans: dict[Hashable, Plan] = {}
        self._idle_arenas: list[Arena] = []

    def run(self, feeds: Sequence[Array]) -> tuple[list[Tensor], list[Plan]]:
        """The outputs followed by the kept values, and the plans that made them."""
        try:
            arena = self._idle_arenas.pop()
        except IndexError:
            arena = Arena()
        frame: Frame = dict(zip(self.listing.inputs.values(), feeds, strict=True))
        plans = []
        try:
            for stage in self.stages:
                plans.append(self._plan(stage, frame, feeds))
                results = plans[-1].run(frame, arena)
                frame = dict(zip(stage.outputs, results, strict=True))
        except MemoryError as error:
            raise ShapeError.given(f"out of memory: {error}", self._shapes(feeds)) from None
        finally:
            self._idle_arenas.append(arena)
        return results, plans

    def _plan(self, stage: Stage, frame: Frame, feeds: Sequence[Array]) -> Plan:
        shapes = [frame[slot].shape for slot in stage.inputs]
        key = stage, *shapes, *(np.asarray(frame[slot]).tobytes() for slot in stage.deciding)
        if plan := self._plans.get(key):
            return plan
        inputs = {slot: frame[slot] for slot in stage.inputs}
        try:
            plan = plan_stage(self.listing, stage, inputs, self.threads, stage is self.stages[-1])
        except PirliteError as error:
            raise ShapeError.given(error, self._shapes(feeds)) from None
        # No lock: two threads may make the same plan, and either will do.
        self._plans[key] = plan
        for oldest in list(self._plans)[:-_MOST_PLANS]:
            self._plans.pop(oldest, None)
        return plan

    def _shapes(self, feeds: Sequence[Array]) -> dict[str, tuple[int, ...]]:
        return {name: feed.shape for name, feed in zip(self.listing.inputs, feeds, strict=True)}
