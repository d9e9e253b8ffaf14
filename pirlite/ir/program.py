"""A program: one block of ops, and the weights that its parameters name."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, cast, overload

from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp

from pirlite.ir import literals, location
from pirlite.ir.errors import PirliteError, unknown
from pirlite.ir.op import OPS, Op
from pirlite.ir.printer import print_ops
from pirlite.ir.types import Array, TensorType
from pirlite.ir.value import Value
from pirlite.ir.weights import frozen

OpT = TypeVar("OpT", bound=Op)


class Program:
    def __init__(self, weights: Mapping[str, ArrayLike] | None = None) -> None:
        self.weights: dict[str, Array] = {
            name: frozen(array, f"weight {name!r}") for name, array in (weights or {}).items()
        }
        self._adopt(ModuleOp([]))
        self._cursor: Op | None = None
        self._location: location.Location | None = None
        self._name_counts: dict[str, int] = {}

    def _adopt(self, module: ModuleOp) -> None:
        self.module = module
        cast(Any, module).program = self  # how a value finds its program
        self._declared = {op.declares() for op in self.ops} - {None}

    @property
    def ops(self) -> list[Op]:
        """The ops in order, without those inside regions."""
        return cast(list[Op], list(self.module.body.block.ops))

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

    def clone(self) -> "Program":
        """A copy to edit freely. Weights are read-only, so the two share them."""
        copy = Program(self.weights)
        copy._adopt(ModuleOp(self.module.body.clone()))
        return copy

    def __str__(self) -> str:
        return print_ops(self.ops)

    def __repr__(self) -> str:
        return f"<Program of {len(self.ops)} ops: {list(self.inputs)} -> {list(self.outputs)}>"

    # Editing.

    @overload
    def add(self, kind: type[OpT], /, *args: Any, **kwargs: Any) -> OpT: ...
    @overload
    def add(self, kind: str, /, *args: Any, **kwargs: Any) -> Op: ...
    def add(self, kind: str | type[Op], /, *args: Any, **kwargs: Any) -> Op:
        """Make an op at the cursor. Numbers and arrays given as operands become constants."""
        cls = op_class(kind) if isinstance(kind, str) else kind
        origin = self._location or location.of_caller()
        before = self._op_before_cursor()
        try:
            with self.inserting(before=self._cursor, origin=origin):
                fields = literals.resolve(self, cls, cls.bind(args, kwargs))
                return self.insert(cls(**fields))
        except PirliteError as error:
            while (leftover := self._op_before_cursor()) is not before:
                self.erase(cast(Op, leftover))
            raise PirliteError(f"{cls.name}: {error}{location.describe(origin)}") from None

    def insert(self, op: OpT) -> OpT:
        """Put a finished op at the cursor."""
        if taken := op.declares():
            if taken in self._declared:
                raise PirliteError(f"the program already has {taken}")
            self._declared.add(taken)
        if self._location:
            op.location = self._location
        if self._cursor:
            self.module.body.block.insert_op_before(op, self._cursor)
        else:
            self.module.body.block.add_op(op)
        return op

    def add_parameter(self, name: str, array: ArrayLike) -> Value:
        weight = frozen(array, f"parameter {name!r}")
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

    @contextmanager
    def inserting(
        self, *, before: Op | None, origin: location.Location | None = None
    ) -> Iterator[None]:
        """Move the cursor for a while. New ops take `origin`, or else the location of `before`."""
        saved = self._cursor, self._location
        self._cursor, self._location = before, origin or (before.location if before else None)
        try:
            yield
        finally:
            self._cursor, self._location = saved

    def replace(self, op: Op, value: Value) -> None:
        """Make the users of `op` read `value`, and drop what nothing needs any more."""
        if value.type != op.result.type:
            raise op.error(f"expected a replacement of type {op.result.type}, found {value.type}")
        op.result.ssa.replace_all_uses_with(value.ssa)
        self.erase_if_dead(op)

    def erase_if_dead(self, op: Op) -> None:
        """Erase an op that nothing needs, then the ops that only it needed."""
        candidates = [op]
        while candidates:
            op = candidates.pop()
            if op.parent and not op.HAS_EFFECT and not any(r.first_use for r in op.results):
                candidates += [value.producer for value in op.inputs if value.producer]
                self.erase(op)

    def erase(self, op: Op) -> None:
        if taken := op.declares():
            self._declared.discard(taken)
            if taken.kind == "parameter":
                self.weights.pop(taken.name, None)
        self.module.body.block.erase_op(op)

    def _op_before_cursor(self) -> object:
        return self._cursor.prev_op if self._cursor else self.module.body.block.last_op


def op_class(name: str) -> type[Op]:
    if name not in OPS:
        raise unknown("op", name, OPS)
    return OPS[name]
