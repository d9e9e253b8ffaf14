"""The base of every op. An op is declared once, as a subclass:

    class Softmax(Op, name="pd_op.softmax"):
        x: Value                                # operands
        axis: int = -1                          # attributes

        def infer(self, x): ...                 # types in, type out
        def reference(self, x): ...             # arrays in, array out

The verifier, the text form, the builder method and the Paddle reader all follow from that.
"""

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pkgutil import resolve_name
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
from xdsl.ir import Block, Operation, OpResult, OpTrait, OpTraits, Region

from pirlite.ir import registry, traits
from pirlite.ir.attributes import Constant
from pirlite.ir.complex_ops import COMPLEX_OPS
from pirlite.ir.fields import REQUIRED, Field, Holds, Role, share_out
from pirlite.ir.location import Location, located
from pirlite.ir.nested import flatten, map_nested
from pirlite.ir.types import IRType, Type, VectorType, blurred, expect_sane_size, tensors_in
from pirlite.ir.value import FieldValue, Value
from pirlite.runtime.dtypes import EVERY_DTYPE_NAME, Array, name_of
from pirlite.runtime.errors import PirliteError, expect, mismatch, unknown

T = TypeVar("T")


class Declaration(NamedTuple):
    kind: Literal["input", "output", "parameter", "variable", "update"]
    name: str

    @property
    def is_unique(self) -> bool:
        return self.kind != "update"

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"


if TYPE_CHECKING:
    # Keeps xdsl's own fields out of the constructor that type checkers derive for each op.
    @dataclasses.dataclass(eq=False)
    class _OperationSlots(Operation):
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
    _OperationSlots = Operation


@dataclass_transform(eq_default=False)
class Op(_OperationSlots):
    FIELDS: ClassVar[dict[str, Field]] = {}
    HAS_EFFECT: ClassVar[bool] = False
    """Such an op is never dropped, merged or folded."""
    HAS_BODY: ClassVar[bool] = False
    """A body is a region of one block, which sees only its own arguments."""
    BRANCHES: ClassVar[int] = 0
    """How many blocks it has that also see the values around it."""
    SHOWN_BY_THE_TYPE: ClassVar[tuple[str, ...]] = ()
    """Of `shape` and `dtype`, the attributes that the text leaves to the result's type."""
    READS_ONLY_SHAPES: ClassVar[bool] = False
    SIZES_DEPEND_ON_DATA: ClassVar[bool] = False
    """Its shape rule may leave sizes unknown even when those of the operands are known."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        """A subclass without a name is a family: it only shares fields and rules."""
        families = [base for base in cls.__bases__ if issubclass(base, Op)]
        cls.FIELDS = {name: field for base in families for name, field in base.FIELDS.items()}
        for key, annotation in inspect.get_annotations(cls, eval_str=True).items():
            if not key.isupper():  # constants of the class are in capitals
                field = _declare(cls, key, annotation)
                cls.FIELDS[field.name] = field
                setattr(cls, key, _accessor(field))
        roles = [field.role for field in cls.FIELDS.values() if field.role is not Role.ATTRIBUTE]
        expect(Role.OPERANDS not in roles[:-1], "a list of operands to come last", cls.__name__)
        cls.traits = OpTraits(cls._xdsl_traits)
        if name is not None:
            registry.register(name, cls)
            cls.name = name

    @classmethod
    def _xdsl_traits(cls) -> tuple[OpTrait, ...]:
        """What xdsl's passes may assume about the op."""
        return traits.of_op(cls.HAS_EFFECT, cls.HAS_BODY, cls.BRANCHES)

    # What an op declares.

    def infer(self, *operands: Any, **_: Any) -> Type | list[Type]:
        """The shape rule. It sees unknown sizes when building, and real ones for a call.

        It takes a type for each operand field, and returns a type, or a list of several or none.
        """
        if not self.has_decomposition:
            raise PirliteError("the op has no shape rule: define `infer`")
        types: list[Type] = resolve_name("pirlite.builder.decompositions:infer")(self, operands)
        return types

    def reference(self, *operands: Any, **_: Any) -> Any:
        """The NumPy kernel: as `infer`, with arrays. A vector is a tuple of arrays."""
        if not self.has_decomposition:
            raise PirliteError("the op has no kernel: define `reference`")
        return resolve_name("pirlite.compiler:run_decomposition")(self, operands)

    def decomposition(self, b: Any, *operands: Any, **_: Any) -> Any:
        """The op in terms of others: as `infer`, with a builder and values. None keeps the op.

        An op that has no `infer` or no `reference` gets them from this.
        """
        return None

    def is_view(self, *operands: Any, **_: Any) -> bool:
        """Whether, for operands of these types, the result is the first one's bytes unchanged."""
        return False

    def takes_epilogue(self) -> bool:
        """Whether elementwise ops that follow can be applied as the result is written."""
        return False

    def constant(self) -> Array | None:
        """The result, if the op only names a constant."""
        return None

    @property
    def is_constant(self) -> bool:
        """Whether it names a constant, which may be a weight that is not there yet."""
        return False

    def kernel_for(self, operands: Sequence[Type]) -> Callable[..., Any]:
        """`reference`, or a quicker way to the same result for operands of these types."""
        return self.reference

    def known_entries(self) -> tuple[Any, ...] | None:
        """If the result is a list of which the op fixes some entries: those, with None between."""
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
        self._set_up(self.bind(args, kwargs), (), None)

    @classmethod
    def assemble(
        cls,
        fields: Mapping[str, Any],
        *,
        blocks: Sequence[Block] = (),
        types: Sequence[Type] | None = None,
    ) -> Self:
        """Like the constructor, but takes blocks, and result types to use instead of inferring."""
        op = cls.__new__(cls)
        op._set_up(cls.bind((), fields), blocks, types)
        return op

    @classmethod
    def bind(cls, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Match call arguments to fields, and fill in defaults."""
        expect(len(args) <= len(cls.FIELDS), f"at most {len(cls.FIELDS)} arguments", len(args))
        given = dict(zip(cls.FIELDS, args, strict=False))
        for key, value in kwargs.items():
            name = key if key in cls.FIELDS else key.removesuffix("_")
            if name not in cls.FIELDS:
                raise unknown("attribute", key, cls.FIELDS)
            if name in given:
                raise PirliteError(f"{name} is given twice")
            given[name] = value
        bound = {name: given.get(name, field.default) for name, field in cls.FIELDS.items()}
        if missing := [name for name, value in bound.items() if value is REQUIRED]:
            raise PirliteError(f"missing {', '.join(missing)}")
        return bound

    def _set_up(
        self, fields: Mapping[str, Any], blocks: Sequence[Block], types: Sequence[Type] | None
    ) -> None:
        properties = {}
        for name, value in fields.items():
            field = self.FIELDS[name]
            is_late = field.role is Role.ARGUMENT and isinstance(value, Value)
            try:
                if field.is_optional and value is None:
                    properties[name] = Constant(None)
                elif field.role is Role.OPERAND:
                    if not isinstance(value, Value):
                        raise mismatch("a value", repr(value))
                elif field.convert and not is_late:
                    properties[name] = Constant(field.convert(value))
            except PirliteError as error:
                raise PirliteError(f"{name}: {error}") from None
        blocks = blocks or [Block() for _ in range(self.BRANCHES or self.HAS_BODY)]
        Operation.__init__(self, properties=properties, regions=list(map(Region, blocks)))
        operands = flatten(_listed(fields[field.name]) for field in self._operand_fields)
        self.operands = [value.ssa for value in operands]
        if types is None:
            try:
                types = self.infer_results([value.type for value in self.inputs])
            except BaseException:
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
        return ops_of(self.body)

    @property
    def blocks(self) -> list[Block]:
        return [region.block for region in self.regions]

    @property
    def captured(self) -> list[Value]:
        """The values from around it that its branches read."""
        if not self.BRANCHES:
            return []
        inside: set[Value] = set()
        read: list[Value] = []
        for block in self.blocks:
            inside.update(map(Value, block.args))
            for op in ops_of(block):
                read += op.inputs + op.captured
                inside.update(op.outputs)
        return [value for value in dict.fromkeys(read) if value not in inside]

    @property
    def has_effect(self) -> bool:
        """Its own, or that of an op in a branch."""
        inner = (op for block in branches_of(self) for op in ops_of(block)[:-1])
        return self.HAS_EFFECT or any(op.has_effect for op in inner)

    @property
    def settings(self) -> dict[str, Any]:
        """The attributes and the constant arguments, as Python values."""
        return {name: constant.data for name, constant in self.properties.items()}

    @functools.cached_property
    def late_arguments(self) -> list[str]:
        """The arguments that are operands, since their value is computed at run time."""
        return [field.name for field in self._operand_fields if not field.is_operand]

    @functools.cached_property
    def _operand_fields(self) -> list[Field]:
        """The fields that are operands of this op: required, then optional, then late ones."""
        fields = [field for name, field in self.FIELDS.items() if name not in self.properties]
        return sorted(fields, key=lambda field: (not field.is_operand, field.is_optional))

    @property
    def is_built_in(self) -> bool:
        return registry.is_built_in(type(self))

    @functools.cached_property
    def is_complex(self) -> bool:
        """Whether an operand or a result holds complex numbers. No rewrite changes a dtype."""
        return _has_complex(value.type for value in self.inputs + self.outputs)

    @property
    def has_a_users_rule(self) -> bool:
        """Such a shape rule sees only None and integers, never an expression."""
        rule = type(self).infer
        is_ours = rule is not Op.infer and getattr(rule, "__module__", "").startswith("pirlite.")
        return not self.is_built_in and not is_ours

    @property
    def has_decomposition(self) -> bool:
        """Not one that a user's op only inherits from a built-in op, whose result may differ."""
        rule = type(self).decomposition
        is_ours = getattr(rule, "__module__", "").startswith("pirlite.")
        return rule is not Op.decomposition and (self.is_built_in or not is_ours)

    @property
    def signature(self) -> Hashable:
        """Equal for ops without a body that compute the same function."""
        return type(self), tuple(self.properties.items())

    def by_field(self, operands: Sequence[T]) -> dict[str, Any]:
        """Share out one item per operand among the operand fields, then the late arguments."""
        return share_out(self._operand_fields, operands)

    def by_operand(self, items: Sequence[Any]) -> list[Any]:
        """One item for each tensor that the op reads, with those of a vector in a tuple."""
        rest = iter(items)
        return [
            tuple(itertools.islice(rest, len(x.type.elements)))
            if isinstance(x.type, VectorType)
            else next(rest)
            for x in self.inputs
        ]

    def split_late(self, operands: Sequence[T]) -> tuple[list[T], list[T]]:
        """One item per operand, split into those of the operand fields and of late arguments."""
        count = len(operands) - len(self.late_arguments)
        return list(operands[:count]), list(operands[count:])

    def fields_with(self, operands: Sequence[Value]) -> dict[str, Any]:
        """What `assemble` needs to make this op again on other operands."""
        given = self.by_field(operands).items()
        return self.settings | {name: _held_by(self.FIELDS[name], value) for name, value in given}

    # Applying its rules.

    def infer_results(self, operands: Sequence[Type]) -> list[Type]:
        """Check the operand types and apply the shape rule. Places are left out."""
        types = self.by_field([type.at(None) for type in operands])
        for field, type in zip(self._operand_fields, types.values(), strict=True):
            for each in type if field.role is Role.OPERANDS else (type,):
                field.check_operand(each)
        self._check_complex(operands)
        late = self.late_arguments
        if late and any(self.FIELDS[name].holds is Holds.AXES for name in late):
            inferred = self.infer(*self.rule_arguments(list(map(blurred, operands))))
            results = list(map(blurred, _checked_types(inferred)))
        else:
            results = _checked_types(self.infer(*self._in_order(types)))
        self._check_complex(results)
        return results

    def _check_complex(self, types: Sequence[Type]) -> None:
        """A user's own shape rule decides for itself."""
        if _has_complex(types) and not self.has_a_users_rule:
            is_listed = self.is_built_in and self.name.rpartition(".")[2] in COMPLEX_OPS
            found = "complex ones; `as_real` gives their parts"
            expect(is_listed, "real numbers for this op", found)

    def views(self, operands: Sequence[Type]) -> bool:
        may_view = type(self).is_view is not Op.is_view
        return may_view and self.is_view(*self.rule_arguments(operands))

    def rule_arguments(self, operands: Sequence[Any]) -> list[Any]:
        """One item per operand, arranged as `infer` and the other rules take them."""
        return self._in_order(self.by_field(operands))

    def _in_order(self, by_field: dict[str, Any]) -> list[Any]:
        """What a rule takes: an item for each operand field, and None for an absent one."""
        return [by_field.get(name) for name, field in self.FIELDS.items() if field.is_operand]

    def with_late_values(self, arrays: Sequence[Array]) -> Self:
        """A detached copy in which the late arguments are constants."""
        values = {}
        for name, array in zip(self.late_arguments, arrays, strict=True):
            try:
                values[name] = self.FIELDS[name].read(array)
            except PirliteError as error:
                raise PirliteError(f"{name}: {error}") from None
        return self.detached(**values)

    def evaluate(self, operands: Sequence[Any]) -> list[Any]:
        """Apply the reference kernel. An overflow or a NaN is a result, not a warning."""
        with np.errstate(all="ignore"):
            results = self.reference(*self._in_order(self.by_field(operands)))
        return map_nested(_as_array, results if isinstance(results, list) else [results])

    def error(self, message: object) -> PirliteError:
        return located(self.name, message, self.location)

    def __repr__(self) -> str:
        return f"<{self.name}>"

    __str__ = __repr__


def ops_of(block: Block) -> list[Op]:
    return cast("list[Op]", list(iter(block.ops)))  # or `list` would first walk it for its length


def branches_of(op: Op) -> list[Block]:
    """The blocks of an `if` or a `while`. The body of a group or an engine op is not one."""
    return op.blocks[: op.BRANCHES]


def walk(block: Block) -> Iterator[Op]:
    return with_nested(ops_of(block))


def with_nested(ops: Iterable[Op]) -> Iterator[Op]:
    """The ops, each followed by those of its branches."""
    for op in ops:
        yield op
        for branch in branches_of(op):
            yield from walk(branch)


def _has_complex(types: Iterable[Type]) -> bool:
    return "c" in [tensor.dtype.kind for type in types for tensor in tensors_in(type)]


def _as_array(result: Any) -> Any:
    """NumPy often gives a scalar for a tensor without axes."""
    return np.asarray(result) if isinstance(result, np.generic | int | float) else result


def _listed(item: Any) -> Any:
    return tuple(item) if isinstance(item, list) else item


def _declare(cls: type[Op], key: str, annotation: Any) -> Field:
    try:
        if hasattr(Op, key) or key in Operation.__annotations__:
            raise PirliteError(f"every op has a member of that name; call the field {key}_")
        return Field.declared_as(key, annotation, cls.__dict__.get(key, REQUIRED))
    except PirliteError as error:
        raise PirliteError(f"field {key} of {cls.__name__}: {error}") from None


def _accessor(field: Field) -> property:
    def read(op: Op) -> Any:
        if field.name in op.properties:
            return op.properties[field.name].data
        value = op.by_field(op.inputs)[field.name]
        return _held_by(field, value) if field.is_operand else field.before_it_is_known(value)

    return property(read)


def _held_by(field: Field, operand: Any) -> Any:
    has_other_forms = field.is_optional or field.role is Role.ARGUMENT
    return FieldValue(operand.ssa) if has_other_forms and isinstance(operand, Value) else operand


def _checked_types(inferred: Any) -> list[Type]:
    types = inferred if isinstance(inferred, list) else [inferred]
    for type in types:
        if not isinstance(type, Type):
            raise mismatch("the shape rule to give a TensorType, or a list of them", repr(type))
        for tensor in tensors_in(type):
            if name_of(tensor.dtype) not in EVERY_DTYPE_NAME or not tensor.dtype.isnative:
                raise mismatch("a supported dtype", repr(tensor.dtype))
            expect_sane_size(tensor)
    return types
