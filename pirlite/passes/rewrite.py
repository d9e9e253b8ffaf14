"""The driver for rewrites: small functions that build a replacement for one op."""

import functools
from collections.abc import Callable
from typing import TypeAlias, TypeVar

from pirlite.dialects.builder import Builder
from pirlite.ir.errors import PirliteError
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.value import Value

OpT = TypeVar("OpT", bound=Op)
Pass: TypeAlias = Callable[[Program], None]

_MOST_SWEEPS = 16


def rewrite(
    root: type[OpT], *, repeat: bool = True
) -> Callable[[Callable[[OpT, Builder], Value | None]], Pass]:
    """Make a pass of a function that returns a value to use instead of an op's result, or None.

    What it builds goes just before the op, and takes the op's source location. The ops are
    visited in order, and with `repeat`, again until nothing changes.
    """

    def make_pass(rule: Callable[[OpT, Builder], Value | None]) -> Pass:
        def sweep(program: Program) -> bool:
            changed, builder = False, Builder(program)
            for op in program.walk():
                if isinstance(op, root) and op.parent:
                    with program.inserting(before=op):
                        replacement = rule(op, builder)
                    if replacement is not None:
                        program.replace(op, replacement)
                        changed = True
            return changed

        @functools.wraps(rule)
        def run(program: Program) -> None:
            if not repeat:
                sweep(program)
            elif all(sweep(program) for _ in range(_MOST_SWEEPS)):
                raise PirliteError(f"{rule.__name__} still rewrites after {_MOST_SWEEPS} sweeps")

        return run

    return make_pass
