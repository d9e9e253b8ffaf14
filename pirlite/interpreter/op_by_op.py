"""Runs a program that has no generated CPU kernel, such as the reference at `opt=0`, in Python."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from pirlite.dialects.pd_op.control_flow import If
from pirlite.dialects.pd_op.tensor_arrays import Elements
from pirlite.interpreter.checks import condition_error
from pirlite.interpreter.instructions import BlockCode, Branching
from pirlite.interpreter.python_steps import step_of
from pirlite.interpreter.steps import Step
from pirlite.runtime.stats import CallStats, Stats

_Values: TypeAlias = dict[int, Any]
"""The live values of a call, by slot."""


class OpByOp:
    """The runner that walks through the instructions in Python, without a host function."""

    def __init__(self, code: BlockCode, constants: Mapping[int, Any]) -> None:
        self._constants, self._block = dict(constants), _BlockRunner(code)
        new = {x for item in code.instructions if item.gives_new_arrays for x in item.writes}
        self._shared = [
            at for at, x in enumerate(code.results) if x not in new or x in code.results[:at]
        ]

    def run(self, arguments: Sequence[Any]) -> tuple[list[Any], CallStats]:
        with np.errstate(all="ignore"):  # an overflow or a NaN is a result, not a warning
            results = self._block(self._constants.copy(), arguments, stats := CallStats())
        for index in self._shared:
            if isinstance(results[index], np.ndarray):
                results[index] = np.array(results[index], order="C")  # the caller's own
        return results, stats

    def stats_of(self, figures: CallStats) -> Stats:
        return figures.add_to(Stats())

    def trim(self) -> None:
        """Does nothing, since this runner keeps no buffers."""


class _BlockRunner:
    def __init__(self, code: BlockCode) -> None:
        self.arguments, self.results, items = code.arguments, code.results, code.instructions
        last_use = dict.fromkeys(code.arguments, 0)  # only this block's own slots are released
        for index, item in enumerate(items):
            last_use |= dict.fromkeys([*(last_use.keys() & item.reads), *item.writes], index)
        released: list[list[int]] = [[] for _ in items]
        for slot in last_use.keys() - code.results if items else ():
            released[last_use[slot]].append(slot)
        self.own_results = last_use.keys() & code.results
        self.steps: list[tuple[Step | None, Any, Sequence[int], Sequence[int], list[int]]] = [
            (None, _control_flow(item), item.operands, item.writes, dead)
            if isinstance(item, Branching)
            else (step_of(item), None, item.reads, item.writes, dead)
            for item, dead in zip(items, released, strict=True)
        ]

    def __call__(self, values: _Values, arguments: Sequence[Any], stats: CallStats) -> list[Any]:
        values.update(zip(self.arguments, arguments))  # noqa: B905 (a keyword is slow)
        read = values.__getitem__
        for step, branching, reads, writes, released in self.steps:
            operands = list(map(read, reads))
            results = step(operands, stats) if step else branching(values, operands, stats)
            if len(writes) == 1:
                (values[writes[0]],) = results
            else:
                values.update(zip(writes, results, strict=True))
            for slot in released:
                del values[slot]
        results = list(map(read, self.results))
        for slot in self.own_results:
            del values[slot]
        return results


def _control_flow(item: Branching) -> Callable[[_Values, list[Any], CallStats], list[Any]]:
    blocks = list(map(_BlockRunner, item.blocks))

    def holds(condition: Any) -> bool:
        if condition.size != 1:
            raise condition_error(item.op, condition)
        return bool(condition)

    def choose(values: _Values, operands: list[Any], stats: CallStats) -> list[Any]:
        return list(map(_passed_on, blocks[0 if holds(operands[0]) else 1](values, (), stats)))

    def repeat(values: _Values, operands: list[Any], stats: CallStats) -> list[Any]:
        condition, *carried = map(_passed_on, operands)
        while holds(condition):
            condition, *following = blocks[0](values, carried, stats)
            pairs = zip(carried, following, strict=True)
            carried = [old if new is old else _passed_on(new) for old, new in pairs]
        return carried

    return choose if isinstance(item.op, If) else repeat


def _passed_on(value: Any) -> Any:
    """As in Paddle, an array that goes into or out of a block is a copy."""
    return value.copy() if isinstance(value, Elements) else value
