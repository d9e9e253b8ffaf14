"""This module defines `Op`, the base class of every op. An op is declared once, as a subclass:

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
    """The name that an op claims in its program, and the namespace that the name is in."""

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
    """The base class of every op. Subclass it to define your own: see `docs/own-ops.md`.

    A subclass passes its full name as a class keyword, as in `class Cube(Op, name="my.cube")`, and
    declares its fields as annotations. A `Value` field is an operand. A field of `bool`, `int`,
    `float`, `str`, a `Literal` or a `Sequence` of those is an attribute. The subclass then defines
    `infer` and `reference`, or `decomposition`.

    `Builder.op` and `Program.add` create an op and insert it into a program. Each field can then be
    read from the op by its name.

    Args:
        *args: The operands and attributes, in the order of the fields.
        **kwargs: Operands and attributes by name.

    Raises:
        PirliteError: If a field is missing or invalid, or the shape rule rejects the operands.

    Examples:
        >>> b = pl.Builder()
        >>> op = b.softmax(b.data("x", [2, 3]), axis=0).producer
        >>> op.name, op.axis, op.x
        ('pd_op.softmax', 0, <Value tensor<2x3xf32>>)
    """

    FIELDS: ClassVar[dict[str, Field]] = {}
    HAS_EFFECT: ClassVar[bool] = False
    """Whether the op has a side effect. Such an op is never dropped, merged or folded."""
    HAS_BODY: ClassVar[bool] = False
    """Whether the op has a body: a region of one block, which sees only its own arguments."""
    BRANCHES: ClassVar[int] = 0
    """The number of the op's blocks that can also read enclosing values, as in `if`."""
    SHOWN_BY_THE_TYPE: ClassVar[tuple[str, ...]] = ()
    """Which of the attributes `shape` and `dtype` the text omits, as the result type shows them."""
    READS_ONLY_SHAPES: ClassVar[bool] = False
    SIZES_DEPEND_ON_DATA: ClassVar[bool] = False
    """Whether the shape rule may leave sizes unknown even when those of the operands are known."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        """Collects the fields and registers the op.

        A subclass without a name is an abstract family, which only shares fields and rules.
        """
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
        """Returns the traits that xdsl's passes may assume of the op."""
        return traits.of_op(cls.HAS_EFFECT, cls.HAS_BODY, cls.BRANCHES)

    # Hooks that an op class overrides.

    def infer(self, *operands: Any, **_: Any) -> Type | list[Type]:
        """The shape rule: computes the result types. Override it, or define `decomposition`.

        The rule sees None for unknown sizes while a program is built, and real sizes for a call.

        Args:
            *operands: A type for each operand field, or None for an absent optional operand.

        Returns:
            A type, or a list of types for several results or none.

        Raises:
            PirliteError: If the operands do not suit the op.
        """
        if not self.has_decomposition:
            raise PirliteError("the op has no shape rule: define `infer`")
        types: list[Type] = resolve_name("pirlite.builder.decompositions:infer")(self, operands)
        return types

    def reference(self, *operands: Any, **_: Any) -> Any:
        """The reference kernel: computes the op in NumPy. Override it, or define `decomposition`.

        Args:
            *operands: An array for each operand field, or None for an absent optional operand. A
                vector is a tuple of arrays.

        Returns:
            An array, or a list of arrays for several results or none.
        """
        if not self.has_decomposition:
            raise PirliteError("the op has no kernel: define `reference`")
        return resolve_name("pirlite.compiler:run_decomposition")(self, operands)

    def decomposition(self, b: Any, *operands: Any, **_: Any) -> Any:
        """Builds the op out of other ops. Overriding it is optional.

        An op that has no `infer` or no `reference` gets them from its decomposition.

        Args:
            b: The `Builder` to add the ops with.
            *operands: A value for each operand field, as `infer` takes types.

        Returns:
            A value or a list of values, or None to keep the op as it is.
        """
        return None

    def is_view(self, *operands: Any, **_: Any) -> bool:
        """Whether, for these operand types, the result has the same bytes as the first operand."""
        return False

    def takes_epilogue(self) -> bool:
        """Whether elementwise ops that follow can be applied as the result is written."""
        return False

    def constant(self) -> Array | None:
        """Returns the result's contents if the op is a constant, or else None."""
        return None

    @property
    def is_constant(self) -> bool:
        """Whether the op is a constant, which may be a weight that has not been supplied yet."""
        return False

    def kernel_for(self, operands: Sequence[Type]) -> Callable[..., Any]:
        """Chooses the NumPy kernel for some operand types. Override it to offer a quicker one.

        Args:
            operands: The types of the operands.

        Returns:
            `reference`, or a function that takes the same arguments and gives the same result.
        """
        return self.reference

    def known_entries(self) -> tuple[Any, ...] | None:
        """Returns the entries of a list result that the op fixes, with None for each other entry.

        Returns None if the result is no such list.
        """
        return None

    def declares(self) -> Declaration | None:
        """Returns the name that this op claims in its program, if any."""
        return None

    def check(self) -> None:
        """Raises if the op is invalid in a way that the shape rule misses.

        The verifier calls it.
        """

    @staticmethod
    def samples() -> Iterable[dict[str, Any]]:
        """Returns test cases for the conformance tests, each a dict of values for the fields.

        A `Sample` stands for an operand. The default is no cases.
        """
        return ()

    # Construction.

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
        """Constructs an op from its fields and blocks. `types` replaces result type inference."""
        op = cls.__new__(cls)
        op._set_up(cls.bind((), fields), blocks, types)
        return op

    @classmethod
    def bind(cls, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Matches call arguments to fields, and fills in defaults."""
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
        """Returns a copy with only the attributes, whose rules work but which keeps no IR alive."""
        known = {name: Constant(value) for name, value in late_arguments.items()}
        return self.create(properties=self.properties | known)

    # Accessors.

    @property
    def inputs(self) -> list[Value]:
        """The operands: those of the operand fields, then any arguments computed at run time."""
        return [Value(operand) for operand in self._operands]

    @property
    def outputs(self) -> list[Value]:
        """The results, as a list of values."""
        return [Value(result) for result in self.results]

    @property
    def result(self) -> Value:
        """The result of an op that has exactly one."""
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
        """The enclosing values that the op's branches read."""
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
        """Whether this op, or any op in its branches, has a side effect."""
        inner = (op for block in branches_of(self) for op in ops_of(block)[:-1])
        return self.HAS_EFFECT or any(op.has_effect for op in inner)

    @property
    def settings(self) -> dict[str, Any]:
        """The attributes and the constant arguments by name, as Python values."""
        return {name: constant.data for name, constant in self.properties.items()}

    @functools.cached_property
    def late_arguments(self) -> list[str]:
        """The names of the arguments that are operands, since they are computed at run time."""
        return [field.name for field in self._operand_fields if not field.is_operand]

    @functools.cached_property
    def _operand_fields(self) -> list[Field]:
        """The fields that are operands of this op: required, then optional, then late arguments."""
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
        """Whether the shape rule is a user's.

        It then gets no symbolic sizes, only ints and None.
        """
        rule = type(self).infer
        is_ours = rule is not Op.infer and getattr(rule, "__module__", "").startswith("pirlite.")
        return not self.is_built_in and not is_ours

    @property
    def has_decomposition(self) -> bool:
        """Whether the op has a decomposition.

        One that a user's op inherits from a built-in op does not count, as the results may differ.
        """
        rule = type(self).decomposition
        is_ours = getattr(rule, "__module__", "").startswith("pirlite.")
        return rule is not Op.decomposition and (self.is_built_in or not is_ours)

    @property
    def signature(self) -> Hashable:
        """A key that is equal for ops without a body that compute the same function."""
        return type(self), tuple(self.properties.items())

    def by_field(self, operands: Sequence[T]) -> dict[str, Any]:
        """Groups one item per operand by field name: operand fields, then late arguments."""
        return share_out(self._operand_fields, operands)

    def by_operand(self, items: Sequence[Any]) -> list[Any]:
        """Groups one item per input tensor by operand, with the items of a vector in a tuple."""
        rest = iter(items)
        return [
            tuple(itertools.islice(rest, len(x.type.elements)))
            if isinstance(x.type, VectorType)
            else next(rest)
            for x in self.inputs
        ]

    def split_late(self, operands: Sequence[T]) -> tuple[list[T], list[T]]:
        """Splits one item per operand into those of operand fields and those of late arguments."""
        count = len(operands) - len(self.late_arguments)
        return list(operands[:count]), list(operands[count:])

    def fields_with(self, operands: Sequence[Value]) -> dict[str, Any]:
        """Returns the fields that `assemble` needs to recreate this op on other operands."""
        given = self.by_field(operands).items()
        return self.settings | {name: _held_by(self.FIELDS[name], value) for name, value in given}

    # Applying the op's rules.

    def infer_results(self, operands: Sequence[Type]) -> list[Type]:
        """Checks the operand types and applies the shape rule. Places are ignored."""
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
        """Rejects complex types unless the op supports them. A user's rule decides for itself."""
        if _has_complex(types) and not self.has_a_users_rule:
            is_listed = self.is_built_in and self.name.rpartition(".")[2] in COMPLEX_OPS
            found = "complex ones; `as_real` gives their parts"
            expect(is_listed, "real numbers for this op", found)

    def views(self, operands: Sequence[Type]) -> bool:
        """Applies `is_view` to a list with one type per operand."""
        may_view = type(self).is_view is not Op.is_view
        return may_view and self.is_view(*self.rule_arguments(operands))

    def rule_arguments(self, operands: Sequence[Any]) -> list[Any]:
        """Arranges one item per operand as the arguments of `infer` and the other rules."""
        return self._in_order(self.by_field(operands))

    def _in_order(self, by_field: dict[str, Any]) -> list[Any]:
        """Returns a rule's arguments: an item for each operand field, or None if it is absent."""
        return [by_field.get(name) for name, field in self.FIELDS.items() if field.is_operand]

    def with_late_values(self, arrays: Sequence[Array]) -> Self:
        """Returns a detached copy in which the late arguments are constants, read from `arrays`."""
        values = {}
        for name, array in zip(self.late_arguments, arrays, strict=True):
            try:
                values[name] = self.FIELDS[name].read(array)
            except PirliteError as error:
                raise PirliteError(f"{name}: {error}") from None
        return self.detached(**values)

    def evaluate(self, operands: Sequence[Any]) -> list[Any]:
        """Applies the reference kernel, with NumPy's overflow and NaN warnings turned off."""
        with np.errstate(all="ignore"):
            results = self.reference(*self._in_order(self.by_field(operands)))
        return map_nested(_as_array, results if isinstance(results, list) else [results])

    def error(self, message: object) -> PirliteError:
        """Returns an error that names this op and its source location."""
        return located(self.name, message, self.location)

    def __repr__(self) -> str:
        return f"<{self.name}>"

    __str__ = __repr__


def ops_of(block: Block) -> list[Op]:
    return cast("list[Op]", list(iter(block.ops)))  # or `list` would first walk it for its length


def branches_of(op: Op) -> list[Block]:
    """Returns the blocks of an `if` or a `while`. A group's or engine op's body is no branch."""
    return op.blocks[: op.BRANCHES]


def walk(block: Block) -> Iterator[Op]:
    """Yields the block's ops in pre-order, entering branches but not bodies."""
    return with_nested(ops_of(block))


def with_nested(ops: Iterable[Op]) -> Iterator[Op]:
    """Yields each op, followed by the ops of its branches."""
    for op in ops:
        yield op
        for branch in branches_of(op):
            yield from walk(branch)


def _has_complex(types: Iterable[Type]) -> bool:
    return "c" in [tensor.dtype.kind for type in types for tensor in tensors_in(type)]


def _as_array(result: Any) -> Any:
    """Converts a scalar to an array, since NumPy often returns a scalar for a result of rank 0."""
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
