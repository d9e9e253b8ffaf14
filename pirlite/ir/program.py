"""This module defines `Program`: one block of ops, and the weights that its parameters name."""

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
    """The insertion point for new ops, with the location and the label that they get."""

    block: Block
    before: Op | None = None
    """The op to insert before. None means the end of the block."""
    origin: location.Location | None = None
    scope: str = ""
    """The scope names, which are appended to any label that `origin` has."""


class Program:
    """A tensor graph in SSA form: an ordered list of ops, and the weights of its parameters.

    A program usually comes from `Builder`, `load` or `parse`. `str(program)` prints its text form.
    `add` inserts at the cursor, which is the end of the program unless `inserting` moves it.

    Args:
        weights: Arrays by parameter name. The program keeps read-only copies.

    Attributes:
        weights: The read-only array of each parameter, by name.
        metadata: A dict of strings for your own use, which is saved with the program.

    Examples:
        >>> program = pl.load("examples/digits")
        >>> program.inputs["image"].shape, list(program.outputs)
        ((None, 1, 8, 8), ['fetch_name_0'])
    """

    def __init__(self, weights: Mapping[str, ArrayLike] | None = None) -> None:
        self.weights: dict[str, Array] = {
            name: frozen(array, f"weight {name!r}") for name, array in (weights or {}).items()
        }
        self.metadata: dict[str, str] = {}
        """Facts that the model's file records, such as an OCR model's characters."""
        self.overwritten: dict[Value, Value] = {}
        """Maps a value written in place to the value that new ops read: see `builder.in_place`."""
        self.homes: dict[Value, str] = {}
        """Maps the result of an in-place write to the parameter that it updates, if any."""
        self.journal: Journal | None = None
        self.symbolic_shapes: Any = None
        """The cached results of `analysis.symbolic_shapes`."""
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
        """The top-level ops in order, as a new list. Ops inside regions are left out."""
        return ops_of(self.block)

    def walk(self) -> list[Op]:
        """Returns all the ops in order, including those inside `if` and `while`."""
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
        """Returns the ops with a `Declaration` of this kind, such as "input", by declared name."""
        found = ((op.declares(), op) for op in self.ops)
        return {taken.name: op for taken, op in found if taken and taken.kind == kind}

    def updates(self, parameter: str) -> bool:
        """Whether the program stores into the parameter, which is then not a constant."""
        return ("update", parameter) in self._declared

    def label_of(self, op: Op) -> str:
        """Returns the names of the `Builder.scope`s that an op was built in, joined with "/".

        Args:
            op: An op, such as a value's `producer`.

        Returns:
            The label, which is empty if the op was built in no scope.
        """
        expect(isinstance(op, Op), "an op, such as a value's `producer`", repr(op))
        return location.label_of(op.location)

    def clone(self) -> "Program":
        """Returns a copy that can be edited freely. The two share their read-only weights."""
        copy = Program(self.weights)
        copy.metadata = dict(self.metadata)
        copy._adopt(ModuleOp(self.module.body.clone()))
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the text, the weights and the ops' locations.

        `from_plain` is looked up by name, because it needs the parser, which imports this module.
        """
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
        """Creates an op at the cursor.

        Args:
            kind: The op's class, or its full name such as "pd_op.relu".
            *args: The op's operands and attributes, in the order of its fields. Numbers and arrays
                that are given as operands become constants.
            **kwargs: Operands and attributes by name.

        Returns:
            The new op. Its `result` or `outputs` are the values that it defines.

        Raises:
            PirliteError: If the op is unknown, or the arguments do not suit it. The program is then
                unchanged.

        Examples:
            >>> b = pl.Builder()
            >>> b.program.add("pd_op.add", b.data("x", [2]), 1).result
            <Value tensor<2xf32>>
        """
        cls = op_class(kind) if isinstance(kind, str) else kind
        with self.adding(cls.name):
            return self.insert(cls(**literals.resolve(self, cls, cls.bind(args, kwargs))))

    def add_indexing(self, x: Value, key: Any) -> Value:
        """Adds the ops of `x[key]`, and returns the result."""
        with self.adding("indexing"):
            return indexing.indexed(self.current(x), key)

    def deferring(self, kind: str, *operands: Any) -> Callable[[], Op]:
        """Returns a function that adds the op later, as if it had been added here and now."""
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
        """Wraps one builder call: a failure is undone, and names the call and the user's line."""
        origin = self._cursor.origin or location.of_caller()
        with self.attempt(), self._moved(attrs.evolve(self._cursor, origin=origin)):
            try:
                yield
            except PirliteError as error:
                where = location.labelled(origin, self._cursor.scope)
                raise location.located(name, error, where) from None

    @contextmanager
    def attempt(self, sparing: Sequence[Value] = ()) -> Iterator[list[Op]]:
        """Yields a list that collects the added ops, and erases them again on an exception.

        The ops that the values in `sparing` need are kept.
        """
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
        """Inserts an already constructed op at the cursor."""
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
        """Adds a parameter under a fresh name that starts with `stem`."""
        while True:
            count = self._name_counts[stem] = self._name_counts.get(stem, -1) + 1
            name = f"{stem}.{count}"
            if ("parameter", name) not in self._declared and name not in self.weights:
                return self.add_parameter(name, array)

    def latest(self, value: Value) -> Value:
        """Returns the result of the last in-place write to `value`, or else `value` itself."""
        value = Value(value.ssa)
        # A pass inserts among finished ops, and means exactly the values that it gives.
        while self._cursor.before is None and value in self.overwritten:
            value = self.overwritten[value]
        return value

    def current(self, value: Value) -> Value:
        """Returns `latest(value)`, after checking that it is visible at the cursor."""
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
        """Removes all but the first `since` entries of `overwritten`."""
        while len(self.overwritten) > since:
            self.overwritten.popitem()

    # Moving the cursor.

    @property
    def is_at_top_level(self) -> bool:
        return self._cursor.block is self.block

    def inserting(self, *, before: Op, origin: location.Location | None = None) -> Moved:
        """Moves the cursor for the length of a `with` statement.

        Args:
            before: The op that new ops are inserted before.
            origin: The source location for new ops. The default is the location of `before`.

        Returns:
            A context manager.

        Raises:
            PirliteError: If `before` is not part of this program.
        """
        block = self._block_of(before)
        return self._moved(_Cursor(block, before, origin or before.location, self._cursor.scope))

    def in_the_block_of(self, value: Value) -> Moved:
        """Temporarily moves the cursor out to the enclosing block that defines `value`."""
        owner = value.ssa.owner
        home = owner if isinstance(owner, Block) else cast(Block, owner.parent)
        return self._moved(self._cursor_in(home))

    def appending(self, block: Block) -> Moved:
        """Temporarily moves the cursor to the end of `block`."""
        return self._moved(attrs.evolve(self._cursor, block=block, before=None))

    def from_origin(self, origin: location.Location) -> Moved:
        """Temporarily gives new ops this location."""
        return self._moved(attrs.evolve(self._cursor, origin=origin))

    @contextmanager
    def in_scope(self, name: str) -> Iterator[None]:
        """Temporarily appends a name to the label of new ops."""
        scope = location.joined(self._cursor.scope, name)
        with self._moved(attrs.evolve(self._cursor, scope=scope)):
            yield

    @contextmanager
    def new_block(self, arguments: Sequence[Type] = ()) -> Iterator[Block]:
        """Yields a new block to fill, for the op that is to be inserted next at the cursor.

        Ops in the block can read the enclosing values.
        """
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
        """Returns a cursor in `block`, just before the op that encloses the current cursor."""
        cursor = self._cursor
        while cursor.block is not block:
            holder = cast(Op, cursor.block.parent_op())
            cursor = attrs.evolve(cursor, block=cast(Block, holder.parent), before=holder)
        return cursor

    # Replacing and erasing ops.

    def replace(
        self, op: Op, replacement: Value | Sequence[Value], sparing: Collection[Op] = ()
    ) -> None:
        """Makes the users of an op read other values, then erases the ops that this leaves dead.

        Args:
            op: The op to replace. It stays if it has an effect or is still read.
            replacement: A value for each result, of the same type or one with more sizes known.
            sparing: Users that go on reading the results of `op`.

        Raises:
            PirliteError: If the values differ from the results in number or type, or if they or
                `op` are not part of this program.

        Examples:
            >>> b = pl.Builder()
            >>> x = b.data("x", [2])
            >>> b.fetch(y := x * 1, "y")
            >>> b.program.replace(y.producer, x)
            >>> [op.name for op in b.program.ops]
            ['pd_op.data', 'pd_op.fetch']
        """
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
        """Makes the users of each old value read the equivalent new one, without any checks."""
        for before, after in zip(old, new, strict=True):
            if before != after:
                before.ssa.replace_uses_with_if(after.ssa, lambda use: use.operation not in sparing)
                for observer in filter(None, (self.journal, self.symbolic_shapes)):
                    observer.note_successor(before, after)

    def erase_if_dead(self, op: Op) -> None:
        """Erases the op if it is unused and has no effect, then the ops that only it needed."""
        candidates = [op]
        while candidates:
            op = candidates.pop()
            if op.parent and not any(r.first_use for r in op.results) and not op.has_effect:
                candidates += [x.producer for x in op.inputs + op.captured if x.producer]
                self.erase(op)

    def erase(self, op: Op) -> None:
        """Removes an op whose results are unused. Erasing a parameter also drops its weight.

        Args:
            op: The op to remove. The producers of its operands stay.

        Raises:
            PirliteError: If another op still reads a result, or `op` is not part of this program.
        """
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
