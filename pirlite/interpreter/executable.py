"""A lowered program with its weights bound and its kernels built. Calls share it."""

from collections.abc import Sequence

import attrs
import numpy as np

from pirlite.devices.interface import Tensor
from pirlite.interpreter.blocks import BlockRunner, Call, Setting
from pirlite.interpreter.instructions import Listing
from pirlite.interpreter.memory import Arena
from pirlite.interpreter.planner import PlanningError
from pirlite.interpreter.stats import Ledger
from pirlite.ir.dtypes import Array
from pirlite.ir.errors import ShapeError
from pirlite.ir.program import Program
from pirlite.kernels.registry import Tally


class Executable:
    def __init__(self, program: Program, kept: Sequence[str], threads: int, tally: Tally) -> None:
        self.program = program
        self.listing = listing = Listing(program, tally)
        code = attrs.evolve(
            listing.code,
            arguments=[*listing.inputs.values(), *listing.state.values()],
            results=[
                *listing.outputs.values(),
                *(listing.variables[name] for name in kept),
                *listing.stored.values(),
            ],
        )
        self._block = BlockRunner(code, Setting(listing, threads))
        self._idle_arenas: list[Arena] = []

    def run(self, arguments: Sequence[Array]) -> tuple[list[Tensor], Ledger]:
        """Takes the inputs and the state. Gives the outputs, the kept and the stored values."""
        try:
            arena = self._idle_arenas.pop()
        except IndexError:
            arena = Arena()
        call = Call(self.listing.constants, arena)
        try:
            results = self._block(call, arguments)
            for index, slot in enumerate(self._block.results):
                if slot not in call.fresh and isinstance(results[index], np.ndarray):
                    results[index] = np.array(results[index], order="C")  # the caller's own
                call.fresh.discard(slot)
        except PlanningError as error:
            raise self._shape_error(error, arguments) from None
        except MemoryError as error:
            raise self._shape_error(f"out of memory: {error}", arguments) from None
        finally:
            self._idle_arenas.append(arena)
        return results, call.ledger

    def _shape_error(self, cause: object, arguments: Sequence[Array]) -> ShapeError:
        pairs = zip(self.listing.inputs, arguments, strict=False)
        return ShapeError.given(cause, {name: array.shape for name, array in pairs})
