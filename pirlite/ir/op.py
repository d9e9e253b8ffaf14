"""The base of every op. An op is declared once, as a subclass:

    class Softmax(Op, name="pd_op.softmax"):
        x: Value                                # operands
        axis: int = -1                          # attributes

        def infer(self, x): ...                 # types in, type out
        def reference(self, x): ...             # arrays in, array out

The verifier, the text form, the builder method and the Paddle reader all follow from that.
"""

import dataclasses
import inspect
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    Self,
    TypeVar,
    cast,
    dataclass_transform,
)

import numpy as np
from xdsl.ir import Block, Operation, OpResult, OpTraits, Region
from xdsl.traits import IsolatedFromAbove, Pure

from pirlite.ir.attributes import Constant
from pirlite.ir.errors import OpError, PirliteError, expect, mismatch, unknown
from pirlite.ir.fields import REQUIRED, Field, Role
from pirlite.ir.location import Location, describe
from pirlite.ir.types import Array, IRType, TensorType, Type, VectorType, expect_sane_size
from pirlite.ir.value import Value

T = TypeVar("T")

OPS: dict[str, type["Op"]] = {}
"""Every op class, by its full name."""


class Declaration(NamedTuple):
    kind: Literal["input", "output", "parameter", "variable"]
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"


if TYPE_CHECKING:
    # Keeps xdsl's own fields out of the constructor that type checkers derive for each op.
    @dataclasses.dataclass(eq=False)
    class _Node(Operation):
        _operands: Any = dataclasses.field(init=False)
        _operand_uses: Any = dataclasses.field(init=False)
        results: Any = dataclasses.field(init=False)
        _successors: Any = dataclasses.field(init=False)
        _successor_uses: Any = dataclasses.field(init=False)
        properties: dict[str, Any] = dataclasses.field(init=False)
        attributes: dict[str, Any] = dataclasses.field(init=False)
        location: Location = dataclasses.field(init=False)
        regions: tuple[Region, ...] = dataclasses.field(init=False)
        parent: Block | None = dataclasses.field(init=False)
        _next_op: Any = dataclasses.field(init=False)
        _prev_op: Any = dataclasses.field(init=False)
else:
    _Node = Operation


@dataclass_transform(eq_default=False)
class Op(_Node):
    FIELDS: ClassVar[dict[str, Field]] = {}
    HAS_EFFECT: ClassVar[bool] = False
    """Such an op is never dropped, merged or folded."""
    HAS_BODY: ClassVar[bool] = False
    """A body is a region of one block, which sees only its own arguments."""
    READS_ONLY_SHAPES: ClassVar[bool] = False
    PADDLE_OPERANDS: ClassVar[tuple[str | None, ...] | None] = None
    """Paddle's operand list, if it is not the fields in order. None is one that must be absent."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        """A subclass without a name is a family: it only shares fields and rules."""
        families = [base for base in cls.__bases__ if issubclass(base, Op)]
        cls.FIELDS = {name: field for base in families for name, field in base.FIELDS.items()}
        for key, annotation in inspect.get_annotations(cls, eval_str=True).items():
            if not key.isupper():  # constants of the class are in capitals
                field = Field.declared_as(key, annotation, cls.__dict__.get(key, REQUIRED))
                cls.FIELDS[field.name] = field
                setattr(cls, key, _accessor(field))
        traits = (IsolatedFromAbove(),) if cls.HAS_EFFECT else (IsolatedFromAbove(), Pure())
        cls.traits = OpTraits(lambda: traits)
        if name:
            cls.name = name
            OPS[name] = cls

    # What an op declares.

    def infer(self, *operands: Any, **_: Any) -> Type | list[Type]:
        """The shape rule. It sees unknown sizes when building, and real ones when planning.

        It takes a type for each operand field, and returns a type, or a list of several or none.
        """
        raise NotImplementedError

    def reference(self, *operands: Any, **_: Any) -> Any:
        """The NumPy kernel: as `infer`, with arrays. A vector is a tuple of arrays."""
        raise NotImplementedError

    def is_view(self, *operands: Any, **_: Any) -> bool:
        """Whether, for operands of these types, the result is the first one's bytes unchanged."""
        return False

    def takes_epilogue(self) -> bool:
        """Whether elementwise ops that follow can be applied as the result is written."""
        return False

    def constant(self) -> Array | None:
        """The result, if the op only names a constant."""
        return None

    def declares(self) -> Declaration | None:
        """The name that this op takes in its program."""
        return None

    def check(self) -> None:
        """Anything that the verifier should check beyond the shape rule."""

    @staticmethod
    def samples() -> Iterable[dict[str, Any]]:
        """Values for the fields, for the conformance tests. A `Sample` stands for an operand."""
        return ()

    # Making one.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._set_up(self.bind(args, kwargs), None, None)

    @classmethod
    def assemble(
        cls,
        fields: Mapping[str, Any],
        *,
        body: Block | None = None,
        types: Sequence[Type] | None = None,
    ) -> Self:
        """Like the constructor, but takes a body, and result types to use instead of inferring."""
        op = cls.__new__(cls)
        op._set_up(cls.bind((), fields), body, types)
        return op

    @classmethod
    def bind(cls, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Match call arguments to fields, and fill in defaults."""
        expect(len(args) <= len(cls.FIELDS), f"at most {len(cls.FIELDS)} arguments", len(args))
        given = dict(zip(cls.FIELDS, args, strict=False))
        for name, value in kwargs.items():
            if name not in cls.FIELDS:
                raise unknown("attribute", name, cls.FIELDS)
            if name in given:
                raise PirliteError(f"{name} is given twice")
            given[name] = value
        bound = {name: given.get(name, field.default) for name, field in cls.FIELDS.items()}
        if missing := [name for name, value in bound.items() if value is REQUIRED]:
            raise PirliteError(f"missing {', '.join(missing)}")
        return bound

    def _set_up(
        self, fields: Mapping[str, Any], body: Block | None, types: Sequence[Type] | None
    ) -> None:
        operands: list[Value] = []
        late: list[Value] = []
        properties = {}
        for name, value in fields.items():
            field = self.FIELDS[name]
            try:
                if field.convert is None:
                    operands += value if field.role is Role.TENSORS else [value]
                elif field.role is Role.LATE_ARGUMENT and isinstance(value, Value):
                    late.append(value)
                else:
                    properties[name] = Constant(field.convert(value))
            except PirliteError as error:
                raise PirliteError(f"{name}: {error}") from None
        regions = [Region(body or Block())] if self.HAS_BODY else []
        Operation.__init__(self, properties=properties, regions=regions)
        self.operands = [value.ssa for value in operands + late]
        if types is None:
            try:
                types = self.infer_results([value.type for value in self.inputs])
            except PirliteError:
                self.operands = []  # or they would go on listing this op among their users
                raise
        self.results = type(self.results)(
            OpResult(IRType(result), self, index) for index, result in enumerate(types)
        )

    def detached(self, **late_arguments: Any) -> Self:
        """A copy with only the attributes: it keeps no program alive, and its rules still work."""
        known = {name: Constant(value) for name, value in late_arguments.items()}
        return self.create(properties=self.properties | known)

    # Reading one.

    @property
    def inputs(self) -> list[Value]:
        """The operands: first those of the operand fields, then any late arguments."""
        return [Value(operand) for operand in self._operands]

    @property
    def outputs(self) -> list[Value]:
        return [Value(result) for result in self.results]

    @property
    def result(self) -> Value:
        (result,) = self.results
        return Value(result)

    @property
    def body(self) -> Block:
        return self.regions[0].block

    @property
    def body_ops(self) -> "list[Op]":
        return cast("list[Op]", list(self.body.ops))

    @property
    def settings(self) -> dict[str, Any]:
        """The attributes and the constant arguments, as Python values."""
        return {name: constant.data for name, constant in self.properties.items()}

    @property
    def late_arguments(self) -> list[str]:
        """The arguments that are operands, since their value is computed at run time."""
        return [
            name
            for name, field in self.FIELDS.items()
            if field.role is Role.LATE_ARGUMENT and name not in self.properties
        ]

    @property
    def signature(self) -> Hashable:
        """Equal for ops without a body that compute the same function."""
        return type(self), tuple(self.properties.items())

    def by_field(self, operands: Sequence[T]) -> dict[str, Any]:
        """Share out one item per operand among the operand fields, then the late arguments."""
        fields = [field for field in self.FIELDS.values() if field.is_operand]
        if fields and fields[0].role is Role.TENSORS:
            return {fields[0].name: tuple(operands)}
        names = [field.name for field in fields] + self.late_arguments
        expect(len(operands) == len(names), f"{len(names)} operands", len(operands))
        return dict(zip(names, operands, strict=True))

    def split_late(self, operands: Sequence[T]) -> tuple[list[T], list[T]]:
        """One item per operand, split into those of the operand fields and of late arguments."""
        count = len(operands) - len(self.late_arguments)
        return list(operands[:count]), list(operands[count:])

    def fields_with(self, operands: Sequence[Value]) -> dict[str, Any]:
        """What `assemble` needs to make this op again on other operands."""
        return self.settings | self.by_field(operands)

    # Applying its rules.

    def infer_results(self, operands: Sequence[Type]) -> list[Type]:
        """Check the operand types and apply the shape rule. Places are left out."""
        types = self.by_field([type.at(None) for type in operands])
        for name, type in types.items():
            _check_operand(self.FIELDS[name], type)
        inferred = self.infer(*self._without_late(types))
        if isinstance(inferred, TensorType):
            expect_sane_size(inferred)
        return inferred if isinstance(inferred, list) else [inferred]

    def views(self, operands: Sequence[Type]) -> bool:
        return self.is_view(*self._without_late(self.by_field(operands)))

    def _without_late(self, by_field: dict[str, Any]) -> list[Any]:
        return [item for name, item in by_field.items() if self.FIELDS[name].is_operand]

    def evaluate(self, operands: Sequence[Any]) -> list[Any]:
        """Apply the reference kernel. An overflow or a NaN is a result, not a warning."""
        with np.errstate(all="ignore"):
            results = self.reference(*self.by_field(operands).values())
        listed = results if isinstance(results, list) else [results]
        return [item if isinstance(item, tuple) else np.asarray(item) for item in listed]

    def error(self, message: object) -> OpError:
        return OpError(f"{self.name}: {message}{describe(self.location)}")

    def __repr__(self) -> str:
        return f"<{self.name}>"

    __str__ = __repr__


def _accessor(field: Field) -> property:
    def read(op: Op) -> Any:
        if field.name in op.properties:
            return op.properties[field.name].data
        value = op.by_field(op.inputs)[field.name]
        return (None,) * value.shape[0] if field.role is Role.LATE_ARGUMENT else value

    return property(read)


def _check_operand(field: Field, given: Any) -> None:
    wanted = VectorType if field.role is Role.VECTOR else TensorType
    for type in given if field.role is Role.TENSORS else [given]:
        if not isinstance(type, wanted):
            kind = "a vector (from combine)" if wanted is VectorType else "a tensor"
            raise mismatch(f"{kind} as {field.name}", type)
    if field.role is Role.LATE_ARGUMENT:
        is_list = given.rank == 1 and given.shape[0] is not None and given.dtype.kind == "i"
        expect(is_list, f"a list of integers of known length as {field.name}", given)
