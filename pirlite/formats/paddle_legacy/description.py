"""This module parses a legacy program into blocks of ops that read and write named variables."""

import enum
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import attrs
from google.protobuf.message import DecodeError

from pirlite.formats.paddle.weights import dtype_of_code
from pirlite.formats.paddle_legacy.schema import program_message
from pirlite.runtime.errors import expect
from pirlite.runtime.limits import expect_within
from pirlite.runtime.tensor_type import Shape, TensorType

# An attribute's kind is the position of the field that holds its value.
_ATTRIBUTE_FIELDS = [
    *("int", "float", "string", "ints", "floats", "strings", "bool", "bools", "block", "long"),
    *("blocks", "longs", "doubles", "variable", "variables", "double", "scalar", "scalars"),
]
_SCALAR_FIELDS = {1: "bool", 2: "long", 3: "double", 4: "complex"}
_TRACEBACK, _SUB_BLOCK, _WRITE = b"op_callstack", "sub_block", "write_to_array"


class Kind(enum.IntEnum):
    """What a variable holds."""

    TENSOR = 7
    FEED_LIST = 9
    FETCH_LIST = 10
    ARRAY = 13
    READER = 15
    RAW = 17


class Reference(NamedTuple):
    """An attribute whose value is that of a variable."""

    name: str


class Release(NamedTuple):
    """The version of Paddle that wrote a file."""

    major: int
    minor: int = 0
    patch: int = 0


@attrs.frozen
class VarDesc:
    """A variable's declaration."""

    kind: int
    dtype_code: int
    shape: Shape
    """The declared shape, which is reliable only for a weight."""
    is_persistable: bool

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, dtype_of_code(self.dtype_code))

    @property
    def is_weight(self) -> bool:
        unsaved = Kind.FEED_LIST, Kind.FETCH_LIST, Kind.READER, Kind.RAW
        return self.is_persistable and self.kind not in unsaved


@attrs.frozen(eq=False)
class OpDesc:
    """A legacy op. `number` is its position in the whole program, and `body` its sub-block."""

    number: int
    type: str
    inputs: Mapping[str, list[str]]
    outputs: Mapping[str, list[str]]
    """Like `inputs`, the names of the variables in each slot. Empty slots are left out."""
    attributes: Mapping[str, Any]
    body: "BlockDesc | None"

    @functools.cached_property
    def own_reads(self) -> set[str]:
        """The variables that the op itself reads, not counting those that its body reads."""
        if self.body:  # its other slots list more than the body reads, or less
            return {*self.inputs.get("Cond", ()), *self.inputs.get("Condition", ())}
        values = (x if isinstance(x, list) else [x] for x in self.attributes.values())
        referred = (x.name for x in itertools.chain(*values) if isinstance(x, Reference))
        changed = self.outputs.get("Out", ()) if self.type == _WRITE else ()
        return {*referred, *changed, *itertools.chain(*self.inputs.values())}

    @property
    def reads(self) -> set[str]:
        return self.own_reads | self.body.reads if self.body else self.own_reads

    @property
    def writes(self) -> list[str]:
        """The variables that the op rebinds. Writing into an array does not rebind the array."""
        if self.type == _WRITE:
            return []
        return self.body.writes if self.body else list(itertools.chain(*self.outputs.values()))


@attrs.frozen(eq=False)
class BlockDesc:
    variables: Mapping[str, VarDesc]
    ops: list[OpDesc]

    def walk(self) -> Iterator[OpDesc]:
        for op in self.ops:
            yield op
            yield from op.body.walk() if op.body else ()

    @functools.cached_property
    def reads(self) -> set[str]:
        """The outer variables that the block may read before writing them."""
        read, written = set[str](), set(self.variables)
        for op in self.ops:
            read |= op.reads - written
            written.update(() if op.body else op.writes)  # a body may not run
        return read

    @functools.cached_property
    def writes(self) -> list[str]:
        """The outer variables that the block may write."""
        names = (name for op in self.ops for name in op.writes if name not in self.variables)
        return list(dict.fromkeys(names))


@attrs.frozen
class ProgramDesc:
    block: BlockDesc
    release: Release

    @functools.cached_property
    def weights(self) -> dict[str, TensorType]:
        """The weights' types by name, in the order of the weights file's records."""
        variables = sorted(self.block.variables.items())
        return {name: variable.type for name, variable in variables if variable.is_weight}

    @functools.cached_property
    def element_types(self) -> dict[str, TensorType]:
        """For each tensor array, the type that is declared for the first tensor put into it."""
        import networkx as nx  # here, because it is slow to import and few files have arrays

        ops = list(self.block.walk())
        blocks = self.block, *(op.body for op in ops if op.body)
        declared = {name: x for block in blocks for name, x in block.variables.items()}
        copies: nx.Graph[str] = nx.Graph()
        copies.add_nodes_from(name for name, x in declared.items() if x.kind == Kind.ARRAY)
        written: dict[str, OpDesc] = {}
        for op in ops:
            for target in filter(copies.has_node, op.outputs.get("Out", ())):
                if op.type == _WRITE:
                    written.setdefault(target, op)
                elif not op.body:
                    copies.add_edges_from((target, x) for x in op.own_reads if x in copies)
        types: dict[str, TensorType] = {}
        for names in nx.connected_components(copies):
            writes = sorted((written[x] for x in names if x in written), key=lambda op: op.number)
            source = writes[0].inputs["X"][0] if writes else min(names)
            types |= dict.fromkeys(names, declared[source].type)
        return types

    def ports(self, type: str) -> list[str]:
        """The variables of the `feed` or the `fetch` ops, in the order of their columns."""
        ops = sorted((x for x in self.block.ops if x.type == type), key=_column)
        return [op.outputs["Out"][0] if type == "feed" else op.inputs["X"][0] for op in ops]


def _column(op: OpDesc) -> int:
    return int(op.attributes["col"])


def parse_program(data: bytes) -> ProgramDesc:
    try:
        message = program_message().FromString(data)
    except DecodeError:
        raise ValueError("it is cut short, or its bytes are not those of a program") from None
    expect_within("OPS", sum(len(block.ops) for block in message.blocks), "the program")
    unread, numbers = dict(enumerate(message.blocks)), itertools.count()

    def block(index: int, depth: int) -> BlockDesc:
        expect_within("NESTING", depth, "the program")
        if (given := unread.pop(index, None)) is None:
            raise ValueError(f"block {index} is missing, or is run from two places")
        variables = {x.name.decode(): _variable(x) for x in given.variables}
        return BlockDesc(variables, [op(x, depth) for x in given.ops])

    def op(given: Any, depth: int) -> OpDesc:
        number = next(numbers)
        values = {x.name.decode(): _attribute(x) for x in given.attributes if x.name != _TRACEBACK}
        body = block(values.pop(_SUB_BLOCK), depth + 1) if _SUB_BLOCK in values else None
        slots = _slots(given.inputs), _slots(given.outputs)
        return OpDesc(number, given.type.decode(), *slots, values, body)

    return ProgramDesc(block(0, 0), _release(message))


def _release(message: Any) -> Release:
    """Returns the version of Paddle that wrote the file.

    A build from source writes no version, but only Paddle 2 and later write a table of op versions.
    A file with only that table counts as Paddle 2.5, which has neither early nor late 2.x quirks.
    """
    if (number := message.version.number) >= 1_000_000:
        return Release(number // 1_000_000, number // 1000 % 1000, number % 1000)
    return Release(2, 5) if message.HasField("op_version_map") else Release(1)


def _variable(given: Any) -> VarDesc:
    element = (given.type.array if given.type.kind == Kind.ARRAY else given.type.tensor).element
    expect(len(element.sizes) <= 32, "a tensor of at most 32 axes", len(element.sizes))
    shape = tuple(None if size < 0 else size for size in element.sizes)
    return VarDesc(given.type.kind, element.dtype, shape, given.persistable)


def _slots(slots: Any) -> dict[str, list[str]]:
    return {x.name.decode(): [name.decode() for name in x.variables] for x in slots if x.variables}


def _attribute(given: Any) -> Any:
    if given.kind not in range(len(_ATTRIBUTE_FIELDS)):
        raise ValueError(f"an attribute has the unknown type {given.kind}")
    field = _ATTRIBUTE_FIELDS[given.kind]
    value = getattr(given, field)
    if field.endswith("s"):
        return [_plain(field[:-1], item) for item in value]
    return _plain(field, value)


def _plain(field: str, value: Any) -> Any:
    match field:
        case "string":
            return value.decode()
        case "variable":
            return Reference(value.decode())
        case "complex":
            return complex(value.real, value.imag)
        case "scalar":
            return _plain(kind := _SCALAR_FIELDS[value.kind], getattr(value, kind))
    return value
