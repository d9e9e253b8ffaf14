"""This pass moves the ops that engines support into regions.

A block is reordered in rounds. Each round first takes every ready op that stays outside, and then
every ready op that the engine supports, including those that become ready meanwhile. The second
half of each round is a region. Since the order respects every dependency, no cycle can form, and
each op and edge is looked at once.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from xdsl.ir import Block

from pirlite.dialects.builtin import Combine, Regroup, Split
from pirlite.dialects.cf import Yield
from pirlite.dialects.custom_engine import EngineOp, computes
from pirlite.dialects.pd_op.io import Data, Fetch
from pirlite.engines.interface import Engine
from pirlite.engines.registry import find_engine
from pirlite.ir.op import Op, branches_of, ops_of, with_nested
from pirlite.ir.program import Program
from pirlite.ir.types import ArrayType, VectorType
from pirlite.passes.base import register_pass
from pirlite.passes.regions import extract, regions_in, results_of, unpacked
from pirlite.runtime.errors import cause_of, expect
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.progress import progress


@register_pass
def partition(program: Program, engines: Sequence[str] = (), min_size: int = 0) -> None:
    """Hand groups of ops to engines, in the engines' order of priority.

    A group has at least `min_size` ops or, if that is 0, as many as its engine asks for.
    """
    expect(engines, "engines, as in partition{engines=[onnxruntime]}", "none")
    numbers = itertools.count(len(regions_in(program)))
    for engine in map(find_engine, engines):
        least = min_size or engine.min_region_size
        _Partitioner(program, engine, least, numbers).block(program.block)


class _Partitioner:
    def __init__(
        self, program: Program, engine: Engine, least: int, numbers: Iterator[int]
    ) -> None:
        self.program, self.engine, self.least, self.numbers = program, engine, least, numbers

    def block(self, block: Block) -> None:
        candidates = [op for op in ops_of(block) if computes(op) and not isinstance(op, EngineOp)]
        chosen = [op for op in progress(candidates, "partitioning") if self.takes(op)]
        for op in chosen:
            if op.parent:  # unpacking erases an op whose results nothing reads
                self.unpack_results(op)
        units = {op: self.unit_of(op) for op in chosen if op.parent}
        for members in _rounds(block, units) if units else ():
            count = sum(map(computes, with_nested(members)))
            if count >= self.least and results_of(members):
                extract(self.program, members, self.engine.name, f"region_{next(self.numbers)}")
                continue
            too_few = f"its group has only {count} of the {self.least} ops that a region needs"
            reason = too_few if count < self.least else "nothing reads its group's results"
            for op in filter(computes, members):
                self.note(op, reason)
        for op in ops_of(block):
            for branch in branches_of(op):
                self.block(branch)

    def takes(self, op: Op) -> bool:
        """Whether the engine can take the op. If not, the reason goes into the journal.

        An `if` or a `while` is taken whole, or else its blocks are partitioned.
        """
        reason = self.reason_against(op)
        if reason:
            self.note(op, reason)
        return not reason

    def reason_against(self, op: Op) -> str:
        if op.has_effect:
            return "it has an effect"
        if any(isinstance(x.type, ArrayType) for x in op.inputs + op.captured + op.outputs):
            return "it passes a tensor array on"
        if any(isinstance(x.type, VectorType) for x in op.captured):
            return "its blocks read a vector from outside"
        for each in filter(computes, with_nested([op])):
            if each.is_complex:
                return "it works on complex numbers"
            try:
                verdict = not isinstance(each, EngineOp) and self.engine.supports(each)
            except Exception as error:
                reraise_interruption(error)
                raise each.error(
                    f"engine {self.engine.name!r} failed to judge it: {cause_of(error)}"
                ) from error
            if isinstance(verdict, str) or not verdict:
                inside = f"{each.name} inside it: " * (each is not op)
                return inside + (verdict or "not supported")
        return ""

    def note(self, op: Op, reason: str) -> None:
        if self.program.journal:
            self.program.journal.misses[self.engine.name, op] = reason

    def unpack_results(self, op: Op) -> None:
        """Makes one `split` the only user of each vector result of the op."""
        program = self.program
        for vector in (value for value in op.outputs if isinstance(value.type, VectorType)):
            users = dict.fromkeys(vector.users)
            with program.inserting(before=op.next_op or op, origin=op.location):  # type: ignore[arg-type]
                split = program.add(Split, vector)
                packed = program.add(Combine, split.outputs)
            program.redirect([vector], packed.outputs, sparing=[split])
            for user in (user for user in users if isinstance(user, Regroup)):
                program.replace(user, user.regroup([tuple(split.outputs)]))
            program.erase_if_dead(packed)

    def unit_of(self, op: Op) -> list[Op]:
        """Returns the op with its own `combine` and `split` ops, which must move with it."""
        program, packers = self.program, []
        for index, value in enumerate(op.inputs):
            if isinstance(value.type, VectorType):
                source = value.producer
                with program.inserting(before=op):
                    packers.append(program.add(Combine, unpacked(program, value)))
                op.operands[index] = packers[-1].result.ssa
                if isinstance(source, Combine):
                    program.erase_if_dead(source)
        vectors = (value for value in op.outputs if isinstance(value.type, VectorType))
        return [*packers, op, *(user for vector in vectors for user in vector.users)]


def _rounds(block: Block, units: dict[Op, list[Op]]) -> list[list[Op]]:
    """Reorders the block so that each region's ops are adjacent, and returns them by region."""
    ops = [op for op in ops_of(block) if not isinstance(op, Yield)]
    leader = {op: op for op in ops} | {each: op for op, unit in units.items() for each in unit}
    positions = {op: index for index, op in enumerate(ops) if leader[op] is op}
    waits, followers = dict.fromkeys(positions, 0), defaultdict(list)
    for earlier, later in _dependencies(ops):
        if earlier in leader and leader[earlier] is not leader[later]:
            waits[leader[later]] += 1
            followers[leader[earlier]].append(leader[later])

    ready: tuple[list[int], list[int]] = [], []
    for op, position in positions.items():
        if not waits[op]:
            ready[op in units].append(position)
    runs: list[list[Op]] = []
    while any(ready):
        heap = ready[len(runs) % 2]
        runs.append([])
        while heap:
            op = ops[heapq.heappop(heap)]
            runs[-1] += units.get(op, [op])
            for later in followers[op]:
                waits[later] -= 1
                if not waits[later]:
                    heapq.heappush(ready[later in units], positions[later])
    end = [op for op in ops_of(block) if isinstance(op, Yield)]
    for op in itertools.chain(*runs, end):
        block.add_op(block.detach_op(op))
    return runs[1::2]


def _dependencies(ops: Sequence[Op]) -> Iterator[tuple[Op | None, Op]]:
    """Yields (earlier, later) pairs of ops whose order must be kept.

    Besides data dependencies, ops with side effects keep their order. So do inputs, and outputs,
    but each only among themselves.
    """
    latest: dict[type | None, Op] = {}
    for op in ops:
        for value in op.inputs + op.captured:
            yield value.producer, op
        if op.has_effect:
            kind = type(op) if isinstance(op, Data | Fetch) else None
            yield latest.get(kind), op
            latest[kind] = op
