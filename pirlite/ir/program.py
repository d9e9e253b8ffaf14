"""A program: one block of ops, and the weights that its parameters name."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pkgutil import resolve_name
from typing import Any, TypeAlias, TypeVar, cast, overload

import attrs
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

from pirlite.ir import indexing, literals, location
from pirlite.ir.names import Journal
from pirlite.ir.op import Op, ops_of, walk
from pirlite.ir.printer import print_module
from pirlite.ir.registry import op_class
from pirlite.ir.types import IRType, Type, covers
from pirlite.ir.value import Value
from pirlite.ir.weights import frozen, is_same
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect, mismatch
from pirlite.runtime.tensor_type import TensorType

OpT = TypeVar("OpT", bound=Op)
Moved: TypeAlias = AbstractContextManager[None]


@attrs.frozen
class _Cursor:
    block: Block
    before: Op | None = None
    """None is the end of the block."""
    origin: location.Location | None = None
    scope: str = ""
    """Goes after the label that the origin has, if any."""


class Program:
    def __init__(self, weights: Mapping[str, ArrayLike] | None = None) -> None:
        self.weights: dict[str, Array] = {
            name: frozen(array, f"weight {name!r}") for name, array in (weights or {}).items()
        }
        self.metadata: dict[str, str] = {}
        """What a model's file says about it, such as an OCR model's characters."""
        self.overwritten: dict[Value, Value] = {}
        """What ops that are added from now on read instead of a value: see `in_place`."""
        self.homes: dict[Value, str] = {}
        """The parameter that each of those values is the new contents of, if any."""
        self.journal: Journal | None = None
        self.symbolic_shapes: Any = None
        """What `analysis.symbolic_shapes` has worked out so far."""
        self._adopt(ModuleOp([]))
        self._name_counts: dict[str, int] = {}
        self._added: list[Op] | None = None

    def _adopt(self, module: ModuleOp) -> None:
        self.module = module
        cast(Any, module).program = self  # how a value finds its program
        self._cursor = _Cursor(self.block)
        self._declared = {op.declares() for op in self.ops} - {None}

    @property
    def block(self) -> Block:
        return self.module.body.block

    @property
    def ops(self) -> list[Op]:
        """The ops in order, without those inside regions."""
        return ops_of(self.block)

    def walk(self) -> list[Op]:
        """The ops in order, with those inside `if` and `while`."""
        return list(walk(self.block))

    @property
    def inputs(self) -> dict[str, TensorType]:
        """The type of each input, by name, in argument order."""
        return {name: op.result.tensor_type for name, op in self.declared("input").items()}

    @property
    def outputs(self) -> dict[str, TensorType]:
        """The type of each output, by name, in fetch order."""
        return {name: op.inputs[0].tensor_type for name, op in self.declared("output").items()}

    def declared(self, kind: str) -> dict[str, Op]:
        """The ops that declare an input, an output, a parameter or a variable, by name."""
        found = ((op.declares(), op) for op in self.ops)
        return {taken.name: op for taken, op in found if taken and taken.kind == kind}

    def updates(self, parameter: str) -> bool:
        """Whether the program stores into that parameter, which is then no constant."""
        return ("update", parameter) in self._declared

    def label_of(self, op: Op) -> str:
        """The scopes that the op was built in, joined with "/". Empty if there were none."""
        expect(isinstance(op, Op), "an op, such as a value's `producer`", repr(op))
        return location.label_of(op.location)

    def clone(self) -> "Program":
        """A copy to edit freely. Weights are read-only, so the two share them."""
        copy = Program(self.weights)
        copy.metadata = dict(self.metadata)
        copy._adopt(ModuleOp(self.module.body.clone()))
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        """The text, the weights, and where each op came from. The parser builds on this module."""
        locations = [op.location for op in self.block.walk()]
        origins = list(map(location.brief, locations))
        labels = list(map(location.label_of, locations))
        from_plain = resolve_name("pirlite.ir.pickled:from_plain")
        arguments = str(self), dict(self.weights), origins, *[labels] * any(labels)
        return from_plain, arguments, {"metadata": self.metadata} if self.metadata else None

    def __str__(self) -> str:
        return print_module(self.block)

    def __repr__(self) -> str:
        return f"<Program of {len(self.ops)} ops: {list(self.inputs)} -> {list(self.outputs)}>"

    def _repr_html_(self) -> str:
        return cast(str, resolve_name("pirlite.debug.overview:as_html")(self))

    # Adding ops.

    @overload
    def add(self, kind: type[OpT], /, *args: Any, **kwargs: Any) -> OpT: ...
    @overload
    def add(self, kind: str, /, *args: Any, **kwargs: Any) -> Op: ...
    def add(self, kind: str | type[Op], /, *args: Any, **kwargs: Any) -> Op:
        """Make an op at the cursor. Numbers and arrays given as operands become constants."""
        cls = op_class(kind) if isinstance(kind, str) else kind
        with self.adding(cls.name):
            return self.insert(cls(**literals.resolve(self, cls, cls.bind(args, kwargs))))

    def add_indexing(self, x: Value, key: Any) -> Value:
        """The ops of `x[key]`."""
        with self.adding("indexing"):
            return indexing.indexed(self.current(x), key)

    def deferring(self, kind: str, *operands: Any) -> Callable[[], Op]:
        """A function that adds the op later, as if it had been added here and now."""
        cursor = self._cursor

        def add() -> Op:
            is_in_place = cursor.before is not None and cursor.before.parent is cursor.block
            is_visible = is_in_place or cursor.block.is_ancestor(self._cursor.block)
            expect(is_visible, "a value of this program", "one from inside a body")
            overwritten, self.overwritten = self.overwritten, {}
            try:
                place = cursor if is_in_place else self._cursor_in(cursor.block)
                with self._moved(attrs.evolve(place, origin=cursor.origin, scope=cursor.scope)):
                    return self.add(kind, *given)
            finally:
                self.overwritten = overwritten

        given = [
            self.latest(x) if isinstance(x, Value) and x.has_its_op else literals.copied(x)
            for x in operands
        ]
        return add

    @contextmanager
    def adding(self, name: str) -> Iterator[None]:
        """For one step of a user's: a failure is undone, and names the step and its line."""
        origin = self._cursor.origin or location.of_caller()
        with self.attempt(), self._moved(attrs.evolve(self._cursor, origin=origin)):
            try:
                yield
            except PirliteError as error:
                where = location.labelled(origin, self._cursor.scope)
                raise location.located(name, error, where) from None

    @contextmanager
    def attempt(self, sparing: Sequence[Value] = ()) -> Iterator[list[Op]]:
        """Lists the ops that are added. An exception takes them out, but for some values'."""
        outer, self._added = self._added, []
        overwritten = len(self.overwritten)
        try:
            yield self._added
        except BaseException:
            self.forget_overwrites(since=overwritten)
            for op in reversed(self._added):
                is_read = any(result.first_use for result in op.results)  # by a spared op
                if op.parent and not is_read and set(op.outputs).isdisjoint(sparing):
                    self.erase(op)
            raise
        finally:
            added, self._added = self._added, outer
            if outer is not None:
                outer += added

    def insert(self, op: OpT) -> OpT:
        """Put a finished op at the cursor."""
        cursor = self._cursor
        if taken := op.declares():
            if taken.is_unique and taken in self._declared:
                raise PirliteError(f"the program already has {taken}")
            if taken.kind == "parameter":
                cursor = self._cursor_in(self.block)
            expect(cursor.block is self.block, "it outside `if` and `while`", "it inside")
            self._declared.add(taken)
        op.location = location.labelled(cursor.origin or op.location, cursor.scope)
        if cursor.before:
            cursor.block.insert_op_before(op, cursor.before)
        else:
            cursor.block.add_op(op)
        if self._added is not None:
            self._added.append(op)
        return op

    def add_parameter(self, name: str, array: ArrayLike) -> Value:
        weight = frozen(array, f"parameter {name!r}")
        # The function that fills a block may be called several times.
        is_again = (
            not self.is_at_top_level
            and name in self.weights
            and ("parameter", name) in self._declared
        )
        if is_again and is_same(self.weights[name], weight):
            return self.declared("parameter")[name].result
        value = self.add("builtin.parameter", name, weight.shape, weight.dtype).result
        self.weights[name] = weight
        return value

    def add_constant(self, array: ArrayLike, stem: str = "constant") -> Value:
        """A parameter under a name of its own."""
        while True:
            count = self._name_counts[stem] = self._name_counts.get(stem, -1) + 1
            name = f"{stem}.{count}"
            if ("parameter", name) not in self._declared and name not in self.weights:
                return self.add_parameter(name, array)

    def latest(self, value: Value) -> Value:
        """The value, or the result of the last write to it in place."""
        value = Value(value.ssa)
        # A pass inserts among finished ops, and means exactly the values that it gives.
        while self._cursor.before is None and value in self.overwritten:
            value = self.overwritten[value]
        return value

    def current(self, value: Value) -> Value:
        """What an op at the cursor reads when it is given `value`."""
        value = self.latest(value)
        owner = value.ssa.owner
        home, block = owner if isinstance(owner, Block) else owner.parent, self._cursor.block
        while block is not home:
            if (outer := block.parent_block()) is None:
                is_foreign = getattr(owner.get_toplevel_object(), "program", self) is not self
                found = "one of another program" if is_foreign else "one from inside a body"
                raise PirliteError(f"expected a value of this program, found {found}")
            block = outer
        return value

    def forget_overwrites(self, since: int) -> None:
        """Take out the entries of `overwritten` after the first `since`."""
        while len(self.overwritten) > since:
            self.overwritten.popitem()

    # Moving the cursor.

    @property
    def is_at_top_level(self) -> bool:
        return self._cursor.block is self.block

    def inserting(self, *, before: Op, origin: location.Location | None = None) -> Moved:
        """Move the cursor for a while. New ops take `origin`, or else the location of `before`."""
        block = self._block_of(before)
        return self._moved(_Cursor(block, before, origin or before.location, self._cursor.scope))

    def in_the_block_of(self, value: Value) -> Moved:
        owner = value.ssa.owner
        home = owner if isinstance(owner, Block) else cast(Block, owner.parent)
        return self._moved(self._cursor_in(home))

    def appending(self, block: Block) -> Moved:
        return self._moved(attrs.evolve(self._cursor, block=block, before=None))

    def from_origin(self, origin: location.Location) -> Moved:
        """Give new ops this location for a while."""
        return self._moved(attrs.evolve(self._cursor, origin=origin))

    @contextmanager
    def in_scope(self, name: str) -> Iterator[None]:
        """Add a name to the label of new ops for a while."""
        scope = location.joined(self._cursor.scope, name)
        with self._moved(attrs.evolve(self._cursor, scope=scope)):
            yield

    @contextmanager
    def new_block(self, arguments: Sequence[Type] = ()) -> Iterator[Block]:
        """Fill a block for an op that comes next at the cursor. It sees the values around it."""
        block = Block(arg_types=map(IRType, arguments))
        scaffold = _Scaffold.create(regions=[Region(block)])
        added, self._added = self._added, None
        self.insert(scaffold)
        self._added = added
        try:
            with self.appending(block):
                yield block
        finally:
            scaffold.regions[0].detach_block(block)
            self._cursor.block.erase_op(scaffold)

    @contextmanager
    def _moved(self, cursor: _Cursor) -> Iterator[None]:
        saved, self._cursor = self._cursor, cursor
        try:
            yield
        finally:
            self._cursor = saved

    def _cursor_in(self, block: Block) -> _Cursor:
        """Just before the op of that block which the cursor is inside of."""
        cursor = self._cursor
        while cursor.block is not block:
            holder = cast(Op, cursor.block.parent_op())
            cursor = attrs.evolve(cursor, block=cast(Block, holder.parent), before=holder)
        return cursor

    # Taking ops out.

    def replace(
        self, op: Op, replacement: Value | Sequence[Value], sparing: Collection[Op] = ()
    ) -> None:
        """Make the users of `op` read other values, and drop what nothing needs any more."""
        values = list(replacement) if isinstance(replacement, list | tuple) else [replacement]
        self.check_replacement(op, values)
        self.redirect(op.outputs, cast(list[Value], values), sparing)
        self.erase_if_dead(op)

    def check_replacement(self, op: Op, values: Sequence[object]) -> None:
        self._block_of(op)
        if len(values) != len(op.results):
            raise op.error(f"expected {len(op.results)} values in its place, found {len(values)}")
        for old, new in zip(op.outputs, values, strict=True):
            if not isinstance(new, Value):
                raise op.error(f"expected a value in its place, found {new!r}")
            if new.ssa.owner.get_toplevel_object() is not self.module:
                raise op.error("its replacement has been erased, or is of another program")
            if not covers(old.type, new.type):
                raise op.error(f"expected a replacement of type {old.type}, found {new.type}")

    def redirect(
        self, old: Sequence[Value], new: Sequence[Value], sparing: Collection[Op] = ()
    ) -> None:
        """Make the users of each old value read the new one, which stands for the same."""
        for before, after in zip(old, new, strict=True):
            if before != after:
                before.ssa.replace_uses_with_if(after.ssa, lambda use: use.operation not in sparing)
                for observer in filter(None, (self.journal, self.symbolic_shapes)):
                    observer.note_successor(before, after)

    def erase_if_dead(self, op: Op) -> None:
        """Erase an op that nothing needs, then the ops that only it needed."""
        candidates = [op]
        while candidates:
            op = candidates.pop()
            if op.parent and not any(r.first_use for r in op.results) and not op.has_effect:
                candidates += [x.producer for x in op.inputs + op.captured if x.producer]
                self.erase(op)

    def erase(self, op: Op) -> None:
        """Take out an op whose results nothing reads."""
        block = self._block_of(op)
        if users := [user.name for value in op.outputs for user in value.users]:
            listed = ", ".join(dict.fromkeys(users))
            raise op.error(f"it cannot be erased while {listed} reads it; `replace` it instead")
        if (taken := op.declares()) and taken.is_unique:
            self._declared.discard(taken)
            if taken.kind == "parameter":
                self.weights.pop(taken.name, None)
        block.erase_op(op)

    def _block_of(self, op: Op) -> Block:
        if not isinstance(op, Op):
            raise mismatch("an op, such as a value's `producer`", repr(op))
        if op.parent is None:
            raise op.error("it is no longer part of the program")
        if getattr(op.get_toplevel_object(), "program", self) is not self:
            raise op.error("it is of another program; a pass gets a copy of the one that is given")
        return op.parent


class _Scaffold(Op):
    """Holds a block in the program while it is being filled."""

    name = "scaffold"
