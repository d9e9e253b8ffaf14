"""Detects Python constructs that would silently misbehave in a kernel, which is traced once."""

import ast
import functools
import linecache
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from pirlite.codegen.llvm.own.numbers import Number
from pirlite.codegen.llvm.own.trace import KernelTrace
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.interruptions import ignoring


class Counter(Number):
    """A loop index. Unlike other numbers, it may rebind a name from outside the loop."""

    __slots__ = ()


@contextmanager
def carrying_no_names(trace: KernelTrace, frame: FrameType) -> Iterator[None]:
    """Raises if a traced loop body rebinds a Python name that held a number before the loop.

    After `total = total + x` in the body, every iteration would start from the initial total.
    """

    def is_live(x: Any) -> bool:
        return x._region in trace.regions if isinstance(x, Number) else isinstance(x, int | float)

    before = {name: x for name, x in frame.f_locals.items() if is_live(x)}
    yield
    for name, new in frame.f_locals.items():
        if type(new) is Number and before.get(name, new) is not new:
            raise PirliteError(
                f"the loop assigns to `{name}`, which does not reach the next turn; "
                "use a `k.variable`, or another name"
            )


def expect_no_jump_out(frame: FrameType) -> None:
    """Raises if `return`, `break` or `continue` leaves the frame's current `with` statement.

    Tracing always runs the body, so the jump would skip the rest whatever the condition.
    """
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    if frame.f_lineno in _lines_of_withs_that_jump(source):
        raise PirliteError(
            "`return`, `break` and `continue` cannot depend on `k.when`, since Python always "
            "runs its body; put the rest under the opposite condition"
        )


@functools.lru_cache(maxsize=4)
def _lines_of_withs_that_jump(source: str) -> set[int]:
    with ignoring(SyntaxError, ValueError):  # the file may be in the middle of an edit
        withs = (x for x in ast.walk(ast.parse(source)) if isinstance(x, ast.With))
        return {item.context_expr.lineno for x in withs if _jumps(x) for item in x.items}
    return set()


def _jumps(node: ast.AST, is_in_loop: bool = False) -> bool:
    if isinstance(node, ast.Return | ast.Break | ast.Continue):
        return isinstance(node, ast.Return) or not is_in_loop
    is_in_loop |= isinstance(node, ast.For | ast.While)
    inner = () if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node)
    return any(_jumps(child, is_in_loop) for child in inner)
