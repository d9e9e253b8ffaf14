"""Writes `if` and `while` into a host function."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from pirlite.analysis import scalars
from pirlite.codegen.host.statements import (
    AssignVariables,
    CheckSizes,
    HostBlock,
    HostValue,
    IfElse,
    Memory,
    Rename,
    Repeat,
    Step,
    Variable,
)
from pirlite.dialects.pd_op.printing import Print
from pirlite.interpreter.host_values import HostWriter
from pirlite.interpreter.instructions import Branching, Instruction, Item
from pirlite.ir.op import with_nested
from pirlite.ir.sizes import proven
from pirlite.ir.types import ArrayType, product


class _CarriedValue(NamedTuple):
    """A value that a block yields, and the axes whose sizes are passed along as variables."""

    value: HostValue
    axes: Sequence[int]

    @property
    def variables(self) -> list[Variable]:
        first = self.value.memory or (self.value.elements or ())[0]
        return [first, *(self.value.shape[axis] for axis in self.axes)]


class _LoopSlots(NamedTuple):
    """The slots of a loop-carried value: before the loop, in the body, and as yielded."""

    first: int
    argument: int
    next: int


def _variables(carried: Iterable[_CarriedValue]) -> list[Variable]:
    return [variable for each in carried for variable in each.variables]


def _differing_axes(first: HostValue, second: HostValue) -> list[int]:
    pairs = enumerate(zip(first.shape, second.shape, strict=True))
    return [axis for axis, (a, b) in pairs if not proven(a == b)]


class ControlFlowWriter:
    def __init__(
        self,
        host: HostWriter,
        types: Sequence[Any],
        values: dict[int, HostValue],
        add: Callable[[Iterable[Item]], None],
    ) -> None:
        """`types` and `values` are indexed by slot. `add` writes ops into the current block."""
        self.host, self.types, self.values, self.add = host, types, values, add
        self._changing: dict[int, set[int]] = {}
        """For each loop value's slot, the axes whose size may change between iterations."""

    def choose(self, item: Branching) -> list[HostValue]:
        """Writes an `if`, and returns its results."""
        host, condition = self.host, self._condition(item, item.operands[0])
        blocks = HostBlock(), HostBlock()
        for block, code in zip(blocks, item.blocks, strict=True):
            with host.inside(block):
                self.add(code.instructions)
        first, second = ([self.values[slot] for slot in code.results] for code in item.blocks)
        results = list(map(self._carried, item.writes, first, map(_differing_axes, first, second)))
        for block, code in zip(blocks, item.blocks, strict=True):
            with host.inside(block):
                host.add(AssignVariables(_variables(results), self._sources(results, code.results)))
        host.add(IfElse(condition, blocks, _variables(results)))
        return [each.value for each in results]

    def repeat(self, item: Branching) -> list[HostValue]:
        """Writes a `while`, with its invariant ops hoisted, and returns its results."""
        host, condition = self.host, self._condition(item, item.operands[0])
        (code,), first = item.blocks, [self.values[slot] for slot in item.operands[1:]]
        # A tensor that the body yields unchanged needs no variable.
        pairs = enumerate(zip(code.arguments, code.results[1:], strict=True))
        moving = [at for at, (old, new) in pairs if old != new or first[at].dtype is None]
        self.values.update(zip(code.arguments, first, strict=True))
        slots = [
            _LoopSlots(item.operands[at + 1], code.arguments[at], code.results[at + 1])
            for at in moving
        ]
        invariant, varying = _split_invariants(item, {each.argument for each in slots})
        with host.inside(HostBlock()) as entered:  # hoisted ops must not run unless the body does
            self.add(invariant)
            carried = None
            while carried is None:  # each failure leaves more axes in `_changing`
                carried = self._try_body(item, slots, varying)
        last = [
            self._carried(item.writes[at], first[at], x.axes)
            for at, x in zip(moving, carried, strict=True)
        ]
        host.add(
            AssignVariables(_variables(carried), self._sources(carried, [x.first for x in slots]))
        )
        host.add(IfElse(condition, (entered, HostBlock()), ()))
        host.add(Rename(_variables(last), _variables(carried)))
        results = dict(enumerate(first)) | {at: x.value for at, x in zip(moving, last, strict=True)}
        return list(results.values())

    def _try_body(
        self, item: Branching, slots: Sequence[_LoopSlots], items: Sequence[Item]
    ) -> list[_CarriedValue] | None:
        """Writes the loop, assuming that only the axes in `_changing` change their size.

        If further axes turn out to change, it records them and returns None.
        """
        host, arguments, following = self.host, [x.argument for x in slots], [x.next for x in slots]
        changing = [self._changing.setdefault(slot, set()) for slot in arguments]
        carried = list(
            map(self._carried, arguments, (self.values[x.first] for x in slots), changing)
        )
        self.values.update(zip(arguments, (each.value for each in carried), strict=True))
        variables = [host.graph.symbol(0, 1), *_variables(carried)]
        with host.inside(HostBlock(variables)) as body:
            self.add(items)
            condition = self._condition(item, item.blocks[0].results[0])
            host.add(AssignVariables(variables, [condition, *self._sources(carried, following)]))
        for axes, each, slot in zip(changing, carried, following, strict=True):
            axes.update(_differing_axes(each.value, self.values[slot]))
        if any(len(axes) > len(each.axes) for axes, each in zip(changing, carried, strict=True)):
            return None
        host.add(Repeat(body))
        return carried

    def _condition(self, item: Branching, slot: int) -> int:
        value = self.values[slot]
        if not proven(is_single := value.size == 1):
            failure = Step("bad sizes", item.position, [value.without_data()])
            self.host.add(CheckSizes(is_single, failure))
            if proven(value.size != 1):
                return False
            value = HostValue((), value.dtype, value.memory)
        return self._element(value)

    def _element(self, value: HostValue) -> int:
        return (self.host.with_elements(value).elements or ())[0]

    def _carried(self, slot: int, like: HostValue, axes: Collection[int]) -> _CarriedValue:
        """Makes new variables for a value that a block yields. A single integer gets a register."""
        type = self.types[slot]
        if isinstance(type, ArrayType):
            return _CarriedValue(HostValue((), None, Memory(is_held=True, is_carried=True)), ())
        if product(type.shape) == 1 and type.dtype in scalars.SCALAR_DTYPES:
            symbol = self.host.graph.symbol(*scalars.range_of(type.dtype))
            return _CarriedValue(HostValue(type.sizes, type.dtype, elements=(symbol,)), ())
        shape = self.host.sizes(tuple(None if i in axes else n for i, n in enumerate(like.shape)))
        return _CarriedValue(HostValue(shape, type.dtype, Memory(is_carried=True)), sorted(axes))

    def _sources(
        self, carried: Sequence[_CarriedValue], slots: Sequence[int]
    ) -> list[HostValue | int]:
        """Returns the source for each variable of `carried`, from the values in `slots`."""
        sources: list[HostValue | int] = []
        for (model, axes), value in zip(carried, map(self.values.__getitem__, slots), strict=True):
            sources.append(self.host.in_memory(value) if model.memory else self._element(value))
            sources += (value.shape[axis] for axis in axes)
        return sources


def _split_invariants(loop: Branching, changing: set[int]) -> tuple[list[Item], list[Item]]:
    """Splits a loop's body into the ops that are loop-invariant and the others."""
    (code,), invariant, varying = loop.blocks, list[Item](), list[Item]()
    has_printed = False  # what is printed before an op fails must still appear
    for item in code.instructions:
        has_printed = has_printed or any(isinstance(x, Print) for x in with_nested([item.op]))
        is_movable = isinstance(item, Instruction) and item.is_pure and not has_printed
        if is_movable and changing.isdisjoint(item.reads):
            invariant.append(item)
        else:
            varying.append(item)
            changing.update(item.writes)
    return invariant, varying
