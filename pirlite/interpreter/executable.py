"""A lowered program with its weights bound and its kernels built. Calls share it."""

from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from pirlite.codegen.registry import CompileCounter
from pirlite.interpreter.blocks import BlockContext, BlockRunner, CallFrame
from pirlite.interpreter.instructions import InstructionList
from pirlite.interpreter.planner import PlanningError
from pirlite.interpreter.stats import CallStats, Stats
from pirlite.ir.program import Program
from pirlite.runtime.arena import Arena, ArenaPool
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import ShapeError

_Outcome: TypeAlias = tuple[list[Any], Collection[int], CallStats | Stats]
"""The results, the positions of those whose memory is new, and the call's figures."""


class Executable:
    def __init__(
        self, program: Program, kept: Sequence[str], threads: int, counter: CompileCounter
    ) -> None:
        self.program = program
        self.listing = listing = InstructionList(program, counter, threads)
        code = attrs.evolve(
            listing.code,
            arguments=[*listing.inputs.values(), *listing.state.values()],
            results=[
                *listing.outputs.values(),
                *(listing.variables[name] for name in kept),
                *listing.stored.values(),
            ],
        )
        self._block = BlockRunner(code, BlockContext(listing, threads))
        self.arenas = ArenaPool()

    def run(self, arguments: Sequence[Array]) -> tuple[list[Any], CallStats | Stats]:
        """Takes the inputs and the state. Gives the outputs, the kept and the stored values."""
        try:
            arena = self.arenas.idle.pop()
        except IndexError:
            arena = Arena()
        try:
            run = self._run_stage if self._block.only_stage else self._run_block
            results, fresh, figures = run(arguments, arena)
            if len(fresh) < len(results):
                for index, result in enumerate(results):
                    if index not in fresh and isinstance(result, np.ndarray):
                        results[index] = np.array(result, order="C")  # the caller's own
        except PlanningError as error:
            raise self._shape_error(error, arguments) from None
        except MemoryError as error:
            raise self._shape_error(f"out of memory: {error}", arguments) from None
        finally:
            self.arenas.give_back(arena)
        return results, figures

    def _run_block(self, arguments: Sequence[Array], arena: Arena) -> _Outcome:
        call = CallFrame(self.listing.constants, arena)
        results = self._block(call, arguments)
        fresh = {
            slot: index for index, slot in enumerate(self._block.results) if slot in call.fresh
        }
        return results, fresh.values(), call.stats

    def _run_stage(self, arguments: Sequence[Array], arena: Arena) -> _Outcome:
        """Most programs are one stage, and small ones would feel the cost of the general way."""
        frame = dict(zip(self._block.arguments, arguments))  # noqa: B905
        assert self._block.only_stage
        plan = self._block.only_stage.plan_for(frame)
        return plan.run(frame, arena), plan.fresh, plan.stats

    def _shape_error(self, cause: object, arguments: Sequence[Array]) -> ShapeError:
        pairs = zip(self.listing.inputs, arguments, strict=False)
        return ShapeError.given(cause, {name: array.shape for name, array in pairs})
