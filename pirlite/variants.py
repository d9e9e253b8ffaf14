"""This module recompiles a program when a call shows that a guessed rank was wrong.

Every value has a static rank, which kernels and passes rely on. So a program whose ranks depend on
its inputs has several variants, each with different guesses. They are compiled on demand.
"""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, cast

from xdsl.ir import Block

from pirlite.builder.tracing import add_if, add_while
from pirlite.compilation import compile_program
from pirlite.dialects.cf import yielded_by
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.pd_op.control_flow import If, While
from pirlite.dialects.pd_op.printing import Print
from pirlite.dialects.rank_guesses import Guessing, rank_guesses
from pirlite.dialects.tap import Tap
from pirlite.executable_cache import Compiled, Options
from pirlite.ir.op import Op, ops_of
from pirlite.ir.program import Program
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.stats import Stats
from pirlite.runtime.tensor_type import HOST

Guesses: TypeAlias = dict[Guessing, Any]


class Variants:
    """The compiled variants of one program, keyed by their rank guesses."""

    def __init__(self, first: Compiled, options: Options) -> None:
        self.source, self.options, self.latest = first.programs().source, options, first
        self.compiled = {tuple(op.guess for op in rank_guesses(self.source)): first}
        self._lock = threading.Lock()

    def call(self, feeds: Mapping[str, Any]) -> list[Array]:
        """Retries a call that failed on the latest variant, compiling a new variant if needed."""
        for variant in [x for x in list(self.compiled.values()) if x is not self.latest]:
            with contextlib.suppress(PirliteError):
                return self._called(variant, feeds)
        with self._lock:
            guesses = _right_guesses(self.source, feeds, self.options.engines)
            if (key := tuple(guesses.values())) not in self.compiled:
                program = _Replay(self.source, guesses).whole()
                self.compiled[key] = compile_program(program, self.options)
        try:
            return self._called(variant := self.compiled[key], feeds)
        except PirliteError as error:
            raise variant.explained(error) from error.__cause__

    def _called(self, variant: Compiled, feeds: Mapping[str, Any]) -> list[Array]:
        results: list[Array] = variant.caller.call(feeds)
        self.latest = variant
        return results

    def stats(self) -> Stats:
        stats = self.latest.stats()
        stats.recompilations = len(self.compiled) - 1
        return stats

    def trim(self) -> None:
        for variant in list(self.compiled.values()):
            variant.trim()


def variant_for(program: Program, feeds: Mapping[str, Any], engines: Sequence[Any]) -> Program:
    """Returns the program with the rank guesses that are right for `feeds`."""
    if not rank_guesses(program):
        return program
    return _Replay(program, _right_guesses(program, feeds, engines)).whole()


def _right_guesses(source: Program, feeds: Mapping[str, Any], engines: Sequence[Any]) -> Guesses:
    """Finds the guesses for `feeds`: runs reference kernels, corrects a wrong guess, repeats."""
    guesses: Guesses = {op: op.guess for op in rank_guesses(source)}
    tried = [guesses]
    while missed := _first_miss(source, guesses, feeds, engines):
        if (guesses := guesses | missed) in tried:
            raise next(iter(missed)).error(
                "its result's rank changes from one turn of a loop to the next"
            )
        tried.append(guesses)
    return guesses


def _first_miss(
    source: Program, guesses: Guesses, feeds: Mapping[str, Any], engines: Sequence[Any]
) -> Guesses:
    missed: Guesses = {}

    def judge(original: Guessing, copy: Guessing, operand: Array) -> None:
        if (right := copy.right_guess(operand)) != copy.guess:
            missed[original] = right
            raise PirliteError("the guess is wrong")

    replay = _Replay(source, guesses, judge)
    with contextlib.suppress(PirliteError):  # the ops that follow a wrong guess may not fit it
        replay.whole()
    has_engine_ops = any(isinstance(op, EngineOp) for op in replay.program.walk())
    options = Options(0, HOST, 1, engines if has_engine_ops else ())
    unread = source.inputs.keys() - replay.program.inputs.keys()
    given = {name: x for name, x in feeds.items() if name not in unread} if unread else feeds
    with contextlib.suppress(PirliteError):  # the real call reports any other fault
        compile_program(replay.program, options).caller.call(given)
    return missed


class _Replay:
    """Rebuilds a program with other guesses, and infers the types that follow from them.

    With a `judge` the copy serves to find wrong guesses: it calls `judge` at each guessing op, and
    leaves out print ops.
    """

    def __init__(
        self,
        source: Program,
        guesses: Guesses,
        judge: Callable[[Guessing, Guessing, Array], None] | None = None,
    ) -> None:
        self.source, self.guesses, self.judge = source, guesses, judge
        self.program = Program(source.weights)
        self.values: dict[Value, Value] = {}

    def whole(self) -> Program:
        try:
            self._copy_ops(self.source.ops)
        except PirliteError as error:
            changed = [op for op, guess in self.guesses.items() if guess != op.guess]
            cause = changed[0].error("for this call its result has another rank") if changed else ""
            raise PirliteError(f"{cause}\n  and then {error}") from None
        return self.program

    def _copy_ops(self, ops: list[Op]) -> None:
        for op in ops:
            with self.program.from_origin(op.location), self.program.adding(op.name):
                results = self._copy(op, [self.values[x] for x in op.inputs])
            self.values.update(zip(op.outputs, results, strict=True))

    def _copy_block(self, block: Block, arguments: list[Value]) -> list[Value]:
        self.values.update(zip(map(Value, block.args), arguments, strict=True))
        self._copy_ops(ops_of(block)[:-1])
        return [self.values[x] for x in yielded_by(block)]

    def _copy(self, op: Op, operands: list[Value]) -> list[Value]:
        if isinstance(op, If):
            branches: Any = [lambda block=block: self._copy_block(block, []) for block in op.blocks]
            return add_if(self.program, operands[0], branches)
        if isinstance(op, While):
            condition, *values = operands
            return add_while(
                self.program, condition, values, lambda x: self._copy_block(op.body, x)
            )
        if isinstance(op, Print) and self.judge:
            return operands[:1]
        fields, blocks = op.fields_with(operands), [x.clone().detach_block(0) for x in op.regions]
        if not isinstance(op, Guessing) or op not in self.guesses:
            return self.program.insert(op.assemble(fields, blocks=blocks)).outputs
        copy = op.assemble(fields | {"guess": self.guesses[op]})
        if judge := self.judge:
            self.program.insert(Tap(operands[0], cast(str, lambda x: judge(op, copy, x))))
        return self.program.insert(copy).outputs
