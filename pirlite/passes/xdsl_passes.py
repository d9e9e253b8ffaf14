"""This adapter lets an xdsl `ModulePass` or `RewritePattern` run in a pipeline."""

from collections.abc import Sequence, Set
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriterListener,
    PatternRewriteWalker,
    RewritePattern,
)

from pirlite.ir.attributes import Constant
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.types import IRType
from pirlite.ir.value import Value
from pirlite.passes.base import Pass, make_pass
from pirlite.runtime.errors import PirliteError, mismatch

XdslStep: TypeAlias = ModulePass | RewritePattern | type[ModulePass] | type[RewritePattern]


def is_xdsl_step(step: object) -> bool:
    return issubclass(step if isinstance(step, type) else type(step), ModulePass | RewritePattern)


def pass_of_xdsl(step: XdslStep) -> Pass:
    cls = step if isinstance(step, type) else type(step)
    name = f"xdsl:{getattr(cls, 'name', cls.__name__)}"
    try:
        made = step() if isinstance(step, type) else step
    except TypeError as error:
        raise PirliteError(f"pass {name}: {error}; give an instance") from error

    def run(program: Program) -> None:
        if isinstance(made, ModulePass):
            made.apply(_context(), program.module)
        else:
            _XdslDriver(made, program).run()

    # With the xdsl class's module, the pass counts as a user's, so its result is verified.
    run.__module__, run.__doc__ = cls.__module__, cls.__doc__
    return make_pass(run, [], run, name, is_listed=False)


def _context() -> Context:
    context = Context()
    for name, load in get_all_dialects().items():
        context.register_dialect(name, load)
    return context


class _XdslDriver(RewritePattern):
    """Adds to xdsl's walker what pirlite's own rewrites have: a limit, locations and a journal."""

    def __init__(self, pattern: RewritePattern, program: Program) -> None:
        self.pattern, self.program = pattern, program
        self.rewrites, self.limit = 0, 1000 + 20 * len(program.walk())
        self.origin = program.module.location

    def run(self) -> None:
        listener = PatternRewriterListener(
            operation_insertion_handler=[self.inserted],
            operation_replacement_handler=[self.replaced],
        )
        PatternRewriteWalker(self, listener=listener).rewrite_module(self.program.module)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        self.origin = op.location
        self.pattern.match_and_rewrite(op, rewriter)
        self.rewrites += rewriter.has_done_action
        if self.rewrites > self.limit:
            raise PirliteError(f"it still matches after {self.limit} rewrites, last at {op.name}")

    def inserted(self, op: Operation) -> None:
        if isinstance(op.location, UnknownLoc):
            op.location = self.origin

    def replaced(self, op: Operation, results: Sequence[SSAValue | None]) -> None:
        for old, new in zip(op.results, results, strict=True):
            if self.program.journal and new is not None and new is not old:
                self.program.journal.note_successor(Value(old), Value(new))


def take_back(program: Program, parameters_before: Set[str]) -> None:
    """Checks and resynchronises a program after a user's pass, which may have edited it via xdsl.

    Foreign ops, types and attributes are errors. The weights of removed parameters are dropped.
    """
    for op in program.block.walk():
        if not isinstance(op, Op):
            raise mismatch("only pirlite's ops", op.name)
        _check_contents(op)
    program._adopt(program.module)  # lists the declared names again
    for name in parameters_before - program.declared("parameter").keys():
        program.weights.pop(name, None)


def _check_contents(op: Op) -> None:
    values = *op.results, *(argument for block in op.blocks for argument in block.args)
    foreign = [value.type for value in values if not isinstance(value.type, IRType)]
    foreign += [each for each in op.properties.values() if not isinstance(each, Constant)]
    if foreign:
        raise op.error(mismatch("pirlite's types and attributes", foreign[0]))
