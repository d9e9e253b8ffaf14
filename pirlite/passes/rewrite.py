"""`rewrite` makes a pass of a pattern and a function that builds a replacement for each match."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from pirlite.builder.builder import Builder
from pirlite.ir import location
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.value import Value
from pirlite.passes.base import Pass, make_pass
from pirlite.passes.matching import Bindings, Match, Matcher
from pirlite.passes.patterns import Roots, calls_at, parse_pattern
from pirlite.passes.several_roots import RootRange
from pirlite.runtime.errors import PirliteError, cause_of, mismatch, unknown
from pirlite.runtime.interruptions import reraise_interruption

Rule: TypeAlias = Callable[..., object]

_ARRAYS = np.ndarray, np.generic
_MOST_SWEEPS = 200
_MOST_REWRITES_PER_OP, _SPARE_REWRITES = 16, 1000
"""Limits on rewrites: a rule that doubles its ops would never reach the limit on sweeps."""


class NoMatch(PirliteError):
    """Raised by a rule to leave its op unchanged. The message says why."""


def require(condition: object, reason: str) -> None:
    """Inside a rewrite, leave the matched op unchanged unless a condition holds.

    Args:
        condition: If it is false, the rewrite function stops here, and what it built is removed.
        reason: Why the op is skipped. `optimize(..., explain=True)` prints it.

    Raises:
        PirliteError: If the condition is false. The rewrite's pass catches this error.
    """
    if not condition:
        raise NoMatch(reason)


def rewrite(
    pattern: str | type[Op], *, repeat: bool = True, pieces: Mapping[str, str] | None = None
) -> Callable[[Rule], Pass]:
    """Return a decorator that turns a rewrite function into a registered pass.

    The function is called for each match. Its parameters ask by name for the builder `b`, the
    matched `op` and the pattern's variables. Other parameters need defaults, and are the pass's
    options. It returns the replacement for the op's result: a value or an array, or a list for
    several results or roots. Returning None leaves the op unchanged. New ops take the matched op's
    position and source location.

        @pl.rewrite("x * sigmoid(x)")
        def find_swish(b, x):
            return b.swish(x)

    Args:
        pattern: The builder calls that would have made the ops, such as "relu(x @ w + bias)", with
            commas between several roots. Or an op class, which matches its subclasses too.
        repeat: Whether to sweep over the ops until nothing changes, rather than once.
        pieces: Named sub-patterns. Each maps a heading such as "linear(x, w, bias)" to a pattern,
            which `pattern` can then call like an op.

    Returns:
        A decorator whose result is a `Pass` with the function's name.

    Raises:
        PirliteError: If the pattern is malformed, or names an unknown op or attribute. The
            decorator raises it for a parameter that is neither offered nor has a default.
    """
    root: Roots | type[Op]
    if isinstance(pattern, str):
        root = parse_pattern(pattern, pieces)
        variables = root.variables
    elif isinstance(pattern, type) and issubclass(pattern, Op):
        root, variables = pattern, []
    else:
        raise mismatch("a pattern, as in @rewrite('relu(x)')", repr(pattern))

    def decorate(rule: Rule) -> Pass:
        offered, parameters = ["b", "op", *variables], inspect.signature(rule).parameters
        options = [name for name in parameters if name not in offered]
        for name in options:
            if parameters[name].default is inspect.Parameter.empty:
                raise PirliteError(f"{rule.__name__}: {unknown('argument', name, offered)}")
        wanted = [name for name in parameters if name in offered]

        def run(program: Program, /, **chosen: Any) -> None:
            _Driver(program, root, rule, wanted, chosen).run(repeat)

        return make_pass(rule, options, run)

    return decorate


@attrs.define
class _Driver:
    """Applies one rule to every matching op, in sweeps over the program."""

    program: Program
    root: Roots | type[Op]
    rule: Rule
    wanted: Sequence[str]
    options: Bindings

    def run(self, repeat: bool) -> None:
        ops, builder = self.program.walk(), Builder(self.program)
        allowance = _SPARE_REWRITES + _MOST_REWRITES_PER_OP * len(ops)
        for sweep in range(1, _MOST_SWEEPS + 1):
            changed = [op for op in ops if self._is_candidate(op) and self._visit(op, builder)]
            if not changed or not repeat:
                return
            allowance -= len(changed)
            if allowance < 0 or sweep == _MOST_SWEEPS:
                raise changed[-1].error(
                    f"it is still being rewritten after {sweep} sweeps. If the rewrite matches "
                    "what it builds, narrow its pattern, or give it repeat=False"
                )
            ops = self.program.walk()

    def _is_candidate(self, op: Op) -> bool:
        if op.parent is None:
            return False
        if not isinstance(self.root, Roots):
            return isinstance(op, self.root)
        return any(call and op.name in call.forms for call, _ in calls_at(self.root.patterns[0]))

    def _visit(self, op: Op, builder: Builder) -> bool:
        matcher, reason = Matcher(self.root) if isinstance(self.root, Roots) else None, ""
        ways: Iterable[Match] = matcher.matches(op) if matcher else [Match([op], {})]
        for ops, bound in ways:
            try:
                bound = bound | {"op": op, "b": builder}
                self._apply(op, bound) if len(ops) == 1 else self._apply_to_several(ops, bound)
                return True
            except NoMatch as refusal:
                reason = reason or str(refusal)
        if self.program.journal and (reason := reason or (matcher.reason if matcher else "")):
            self.program.journal.misses[self.rule.__name__, op] = reason
        return False

    def _apply(self, op: Op, bound: Bindings) -> None:
        """Replaces `op` by what the rule builds. If the rule declines or fails, that is undone."""
        program = self.program
        with program.attempt() as added, program.inserting(before=op):
            values = self._replacement([op], bound)
            readers = [new for new in added if not set(new.inputs).isdisjoint(op.outputs)]
            if op.has_effect and not readers:
                raise op.error("it has an effect, so a rewrite cannot take it away")
        if readers:  # the rule builds on the op's own result
            assert op.parent
            first = next(new for new in added if new.parent is op.parent)
            op.parent.insert_op_before(op.parent.detach_op(op), first)
        program.replace(op, values, sparing=readers)
        for new in reversed(added):
            program.erase_if_dead(new)

    def _apply_to_several(self, ops: list[Op], bound: Bindings) -> None:
        program, span = self.program, RootRange(ops)
        origin = location.shared_by([op.location for op in ops])
        with program.attempt() as added, program.inserting(before=span.last, origin=origin):
            values = self._replacement(ops, bound)
            require(not span.is_circular(added, values), "it reads what depends on a root")
            for op in ops:
                if op.has_effect:
                    raise op.error("it has an effect, so a rewrite cannot take it away")
        span.replace(program, values)
        for new in reversed(added):
            program.erase_if_dead(new)

    def _replacement(self, ops: list[Op], bound: Bindings) -> list[Value]:
        op, results = ops[0], [value for each in ops for value in each.outputs]
        try:
            returned: Any = self.rule(**{name: bound[name] for name in self.wanted}, **self.options)
        except PirliteError:
            raise
        except Exception as error:
            reraise_interruption(error)
            line = location.describe(location.of_exception(error))
            raise op.error(cause_of(error) + line) from error
        if returned is None:
            # A rewrite for a whole op family declines most ops, so no reason is recorded.
            is_specific = isinstance(self.root, Roots) or "name" in vars(self.root)
            raise NoMatch("the function returned None" if is_specific else "")
        listed = returned if isinstance(returned, list | tuple) else [returned]
        values = [self.program.add_constant(x) if isinstance(x, _ARRAYS) else x for x in listed]
        values = [Value(x.ssa) if isinstance(x, Value) else x for x in values]  # adds a `==`
        pairs = zip(results, values, strict=False)
        replaced = [old for old, new in pairs if not isinstance(new, Value) or old != new]
        is_a_change = len(replaced) == len(results) or any(old.users for old in replaced)
        require(
            is_a_change or len(values) != len(results),
            "the function returned the op's own result",
        )
        return values
