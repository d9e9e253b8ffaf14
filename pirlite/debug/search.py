"""`Search` finds the first stage, and in it the first op, that changes a program's values."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import attrs

from pirlite.debug.compare import Mismatch, compare
from pirlite.debug.stages import Difference, StageComparison
from pirlite.debug.taps import blocks_around, copy_with_map, location_of, tensors_of
from pirlite.debug.tracing import REFERENCE, Endless, Kernels, Moment, Trace, trace
from pirlite.dialects.builtin import Split
from pirlite.dialects.cf import Yield
from pirlite.dialects.custom_engine import EngineOp, computes
from pirlite.dialects.pd_op.fusion import members_of
from pirlite.dialects.pd_op.printing import Print
from pirlite.ir import location
from pirlite.ir.names import Journal, LastingNames, values_in
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.value import Value
from pirlite.passes.base import Pass
from pirlite.passes.optimize import run_pass
from pirlite.runtime.dtypes import FLOAT32, Array, DType
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.progress import progress

KERNELS, WHOLE_RUN = "kernels", "whole run"
_MOST_MEMBERS_NAMED = 8
_HIGH_TOLERANCE = 2e-2


@attrs.frozen
class Fault:
    """The first stage that changed a value or failed, with a description for the report."""

    stage: str
    """A pass's name, "kernels" or "whole run"."""
    position: int
    """The stage's index, from 0."""
    op: str | None
    """The name of the first op that differs. None if the stage failed instead."""
    largest_error: float | None
    description: str
    label: str


_Found = tuple[str | None, float | None, str, str]
"""The fields of a `Fault` after `position`: op, largest error, description and label."""


class Search:
    """Takes a program through the stages, and compares each with the one before."""

    def __init__(
        self,
        source: Program,
        feeds: Mapping[str, Any],
        allowed: Mapping[DType, float],
        outputs_only: bool,
        like: Trace | None = None,
    ) -> None:
        self.feeds, self.allowed, self.outputs_only = feeds, allowed, outputs_only
        self.program = source.clone()
        self.lasting = LastingNames(self.program.block)
        self.values = self.first_values = trace(self.program, feeds, like=like)
        """The traces of `program` at the current stage, and before the first stage."""
        self.reference = self.outputs()
        made = {moment.value for moment in self.values}
        self.never_made = sum(value not in made for value in tensors_of(self.program))

    def outputs(self) -> dict[str, Array]:
        fetches = self.program.declared("output").items()
        return {name: self.values[Moment(op.inputs[0], 0)] for name, op in fetches}

    def first_fault(self, passes: Sequence[Pass], kernels: Kernels) -> Fault | None:
        names = [each.name for each in passes]
        names += [] if kernels == REFERENCE else [KERNELS, WHOLE_RUN]
        for position, name in enumerate(progress(names, "comparing")):
            try:
                if position < len(passes):
                    fault = self._check_pass(passes[position])
                else:
                    fault = (self._check_kernels if name == KERNELS else self._check_run)(kernels)
            except PirliteError as error:
                fault = None, None, f"it fails: {error}", ""
            if fault:
                return Fault(name, position, *fault)
        return None

    def _check_pass(self, each: Pass) -> _Found | None:
        before, copies = copy_with_map(self.program)
        names = {copies[value]: name for value, name in self.lasting.names.items()}
        expected = {Moment(copies[x.value], x.turn): array for x, array in self.values.items()}
        run_pass(each, self.program, journal := Journal(), verify_each=True)
        self.lasting.follow(journal)
        if _is_unchanged(self.program, before, copies):
            return None
        stage = self._stage(before, self.program, copies, journal)
        difference, note = self._judge(stage, expected)
        if difference is None:
            return None
        return _found(self._closer_look(each, before, expected) or difference, names, note)

    def _judge(self, stage: StageComparison, expected: Trace) -> tuple[Difference | None, str]:
        """Runs `stage.after`. Returns its first faulty value, if any, and a note to report."""
        try:
            self.values = trace(stage.after, self.feeds, stage.kernels, like=expected)
        except Endless as endless:
            if (difference := stage.first_fault(expected, endless.made)) is None:
                raise
            return difference, str(endless)
        pairs = _results_of(stage.before, stage.after)
        results = ((self.values[Moment(new, 0)], expected[Moment(old, 0)]) for old, new in pairs)
        do_agree = not any(compare(*pair, self.allowed) for pair in results)
        if do_agree and self.outputs_only:
            return None, ""
        note = "the outputs agree on these inputs; if only they matter, see outputs_only"
        return stage.first_fault(expected, self.values), note * do_agree

    def _stage(
        self, before: Program, after: Program, copies: Mapping[Value, Value], journal: Journal
    ) -> StageComparison:
        """Pairs the values before and after a pass, for comparison.

        `copies` maps each value that `after` had before the pass to its copy in `before`.
        """
        printed = (op.signature for op in after.walk() if isinstance(op, Print))
        if not all(op.signature in printed for op in before.walk() if isinstance(op, Print)):
            raise PirliteError("it has dropped, changed or reordered a print op")
        live = set(tensors_of(after))
        heirs = {old: [journal.latest(x)] for x, old in copies.items() if journal.latest(x) in live}
        for old, new in _results_of(before, after):
            heirs[old] = list(dict.fromkeys([*heirs.get(old, ()), new]))
        return StageComparison(before, after, heirs, self.feeds, self.allowed)

    def _closer_look(self, each: Pass, before: Program, expected: Trace) -> Difference | None:
        """Runs the pass again, keeping every replacement alive, and returns the first fault.

        A pass may replace its own replacements. Keeping them shows where the fault began.
        """
        after, copies = copy_with_map(before)
        try:
            run_pass(each, after, journal := _HoldingJournal(), verify_each=True)
            journal.let_go()
            stage = self._stage(before, after, {new: old for old, new in copies.items()}, journal)
            return stage.first_fault(expected, trace(after, self.feeds, like=expected))
        except PirliteError:
            return None

    def _check_kernels(self, kernels: Kernels) -> _Found | None:
        program, expected = self.program, self.values
        heirs = {value: [value] for value in tensors_of(program)}
        if kernels.precision == "high":  # the passes before were held to the usual tolerance
            self.allowed = {**self.allowed, FLOAT32: max(self.allowed[FLOAT32], _HIGH_TOLERANCE)}
        stage = StageComparison(program, program, heirs, self.feeds, self.allowed, kernels)
        difference, note = self._judge(stage, expected)
        return _found(difference, self.lasting.names, note) if difference else None

    def _check_run(self, kernels: Kernels) -> _Found | None:
        """Checks the outputs of a normal run: with views and shared buffers, and without taps."""
        expected = self.outputs()
        for name, array in kernels.run(self.program, self.feeds).items():
            if mismatch := compare(array, expected[name], self.allowed):
                return _of_output(name, mismatch)
        return None


class _HoldingJournal(Journal):
    """A journal that gives each replacement value a user, so that it is not erased as dead."""

    def __init__(self) -> None:
        super().__init__()
        self.holders: list[Op] = []

    def note_successor(self, old: Value, new: Value) -> None:
        super().note_successor(old, new)
        self.holders.append(Yield([new]))  # a user, though in no block

    def let_go(self) -> None:
        for holder in self.holders:
            holder.operands = []


def _results_of(before: Program, after: Program) -> Iterator[tuple[Value, Value]]:
    """Pairs the values that the two programs output or store under the same name."""
    for kind in ("output", "variable", "update"):
        kept = after.declared(kind)
        for name, op in before.declared(kind).items():
            if name not in kept:
                raise PirliteError(f"the program no longer has {op.declares()}")
            yield op.inputs[0], kept[name].inputs[0]


def _is_unchanged(program: Program, before: Program, copies: Mapping[Value, Value]) -> bool:
    has_same_weights = all(before.weights.get(name) is x for name, x in program.weights.items())
    has_same_values = list(values_in(program.block)) == list(copies)
    return has_same_weights and has_same_values and str(program) == str(before)


def _found(difference: Difference, names: Mapping[Value, str], note: str) -> _Found:
    (value, turn), mismatch = difference.before, difference.mismatch
    op, heir, where = value.producer, difference.after.value.producer, location_of(value)
    lines = [f"first op that differs: {names[value]} = {_called(op)} : {value.type}"]
    lines += location.describe(where).split("\n")[1:]
    lines += _labels_inside(op, location.label_of(where))
    if _called(heir) != _called(op):
        lines.append(f"  now made by {_called(heir)}")
    if blocks_around(value):
        lines.append(f"  in run {turn + 1} of its block")
    lines += [f"  {line}" for line in str(mismatch).split("\n")]
    lines += [f"note: {note}"] * bool(note)
    return _called(op), mismatch.largest_error, "\n".join(lines), location.label_of(where)


def _labels_inside(op: Op | None, own: str) -> list[str]:
    """Returns a report line with the other labels of the ops in a group or a region.

    The fault may lie in any of those ops, and they may belong to other scopes.
    """
    members = filter(computes, members_of(_unpacked(op)) if op else ())
    labels = [x for x in dict.fromkeys(location.label_of(x.location) for x in members) if x]
    others = [location.printable(label) for label in labels if label != own]
    return [f"  with ops in {', '.join(_cut_short(others))}"] * bool(others)


def _unpacked(op: Op) -> Op:
    """Returns the engine op if `op` is the `split` of its results, and otherwise `op`."""
    is_of_an_engine = isinstance(op, Split) and isinstance(op.vector.producer, EngineOp)
    return cast(Op, op.inputs[0].producer) if is_of_an_engine else op


def _cut_short(names: list[str]) -> list[str]:
    rest = len(names) - _MOST_MEMBERS_NAMED
    return names[:_MOST_MEMBERS_NAMED] + [f"and {rest} more"] * (rest > 0)


def _of_output(name: str, mismatch: Mismatch) -> _Found:
    described = f"output {name!r} differs: {mismatch}".replace("\n", "\n  ")
    return "pd_op.fetch", mismatch.largest_error, described, ""


def _called(op: Op | None) -> str:
    if op is None:
        return "a loop value"
    op = _unpacked(op)
    members = _cut_short([x.name for x in members_of(op) if x is not op and computes(x)])
    name = f"engine {op.engine} {op.region_name}".strip() if isinstance(op, EngineOp) else op.name
    return f"{name} of {', '.join(members)}" if members else name
