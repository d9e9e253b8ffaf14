"""The reducer cuts a failing program down to the fewest ops and smallest tensors that fail."""

import enum
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from pirlite.debug.cutting import Case, Contents, cut_out
from pirlite.debug.tables import counted
from pirlite.debug.tracing import Trace, trace
from pirlite.dialects.custom_engine import computes
from pirlite.dialects.pd_op.fusion import FusionGroup, members_of
from pirlite.ir.op import Op, branches_of, ops_of
from pirlite.ir.program import Program
from pirlite.ir.verifier import verify
from pirlite.passes.dce import dce
from pirlite.passes.grouping import ungroup_all
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.progress import progress
from pirlite.runtime.tensor_type import TensorType

_MOST_TURNS = 16


class Outcome(enum.Enum):
    """What happened when a smaller case was tried."""

    FAILS = "failed in the same way"
    PASSES = "showed no fault"
    FAILS_OTHERWISE = "failed in another way"
    INVALID = "could not be built or run"


_Attempt: TypeAlias = Callable[[], Case]
_Judge: TypeAlias = Callable[[Case], Outcome]


def shrink_case(given: Case, judge: _Judge) -> tuple[Case, str | None]:
    """Greedily takes any smaller case that still fails, until there is none.

    Returns the smallest case and, if no op could be removed, the reason.
    """
    case, outcomes = given, Counter[Outcome]()
    for _ in progress(iter(int, 1), "shrinking"):
        outcomes.clear()
        for attempt in _smaller(case):
            try:
                verify((candidate := attempt()).program)
                if _size(candidate) >= _size(case):
                    continue
                outcome = judge(candidate)
            except PirliteError:  # many are not valid programs
                outcome = Outcome.INVALID
            if outcome is Outcome.FAILS:
                case = candidate
                break
            outcomes[outcome] += 1
        else:
            break
    if _size(case)[0] < _size(given)[0]:
        return case, None
    removed = "nothing" if case is given else "no op"
    return case, f"shrinking could remove {removed}: {_why_not(case, outcomes, judge)}"


def _why_not(case: Case, outcomes: Counter[Outcome], judge: _Judge) -> str:
    """Explains why no op could be removed. `outcomes` counts those of all the smaller cases."""
    try:
        copy = cut_out(computing_ops(case.program.ops), _last_contents(trace(*case)))
        survives_copying = judge(copy) is Outcome.FAILS
    except PirliteError as error:
        return f"its ops cannot be copied into a program of their own: {error}"
    if not survives_copying:
        return (
            "even a copy of all the ops does not fail in this way. So the fault needs what a copy "
            "lacks, such as the name of an input, a weight or an output, or an output that "
            "other ops also read"
        )
    if (count := _size(case)[0]) <= 1:
        return f"the program has {'only one op' if count else 'no op'} that computes"
    if not outcomes:
        return "there is no smaller case to try"
    listed = ", ".join(f"{count} {outcome.value}" for outcome, count in outcomes.most_common())
    return f"of {counted(outcomes.total(), 'smaller case')}, {listed}"


def _last_contents(values: Trace) -> Contents:
    return {moment.value: array for moment, array in values.items()}


def computing_ops(ops: Sequence[Op]) -> list[Op]:
    """Returns the ops other than declarations, constants, yields and vector packing."""
    return list(filter(computes, ops))


def _size(case: Case) -> tuple[int, ...]:
    """Measures a case. Each step of shrinking must reduce the measure, so shrinking ends."""
    ops, arrays = case.program.walk(), [*case.feeds.values(), *case.program.weights.values()]
    members = sum(len(members_of(op)) or 1 for op in computing_ops(ops))
    groups = sum(isinstance(op, FusionGroup) for op in ops)
    return members, groups, sum(array.size for array in arrays), len(ops)


def _smaller(case: Case) -> Iterator[_Attempt]:
    """Yields functions that each build a candidate for a smaller case."""
    program, values = case.program, trace(*case)
    contents, ops = _last_contents(values), computing_ops(program.ops)

    def cut(kept: Sequence[Op], given: Contents) -> _Attempt:
        return functools.partial(cut_out, kept, given)

    width = len(ops) // 2
    while width:
        for start in reversed(range(0, len(ops), width)):
            yield cut(ops[:start] + ops[start + width :], contents)
        width //= 2

    for op in ops:
        for block in branches_of(op):
            # Try the block alone, fed with the values from one of its runs.
            inside, latest, runs = ops_of(block), {}, 0
            own = [x for each in inside for x in each.outputs if isinstance(x.type, TensorType)]
            for (value, _), array in values.items():
                latest[value] = array
                if own and value == own[-1] and (runs := runs + 1) <= _MOST_TURNS:
                    yield cut(computing_ops(inside), dict(latest))
    if any(isinstance(op, FusionGroup) for op in program.walk()):
        yield functools.partial(_after, ungroup_all, case)
    yield functools.partial(_after, dce, case)

    yield cut(ops, contents)  # without the inputs and outputs that it does not need
    sources = (op.result for op in program.ops if not op.inputs and len(op.results) == 1)
    given = [value for value in sources if value in contents]
    sizes = {size for value in given for size in contents[value].shape}
    for size in sorted(sizes - {0, 1}, reverse=True):
        for part in (slice(1), slice(-1, None), slice(size // 2), slice(size // 2, None)):
            yield cut(ops, {x: _narrowed(contents[x], size, part) for x in given})


def _narrowed(array: Array, size: int, part: slice) -> Array:
    """Slices every axis of length `size`, since axes of equal length mostly belong together."""
    key = tuple(part if length == size else slice(None) for length in array.shape)
    return array[key] if key else array


def _after(edit: Callable[[Program], None], case: Case) -> Case:
    edit(program := case.program.clone())
    return Case(program, case.feeds)
