"""Reads the JSON form of a Paddle program."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeAlias

import attrs

from pirlite.dialects.builtin import Combine, Parameter
from pirlite.dialects.pd_op.creation import Literal
from pirlite.dialects.pd_op.io import Data, Fetch
from pirlite.ir import location
from pirlite.ir.errors import PirliteError, expect, unknown
from pirlite.ir.fields import Role
from pirlite.ir.op import OPS, Op
from pirlite.ir.program import Program
from pirlite.ir.types import SHORT_DTYPE_NAMES
from pirlite.ir.value import Value

Json: TypeAlias = Any

NEWEST_VERSION = 4

_DIALECTS = {"0": "builtin", "1": "pd_op", "2": "cf", "3": "custom_op", "4": "distributed"}
_DTYPES = {f"0.t_{short}": dtype for dtype, short in SHORT_DTYPE_NAMES.items()}
_DTYPES["0.t_bool"] = _DTYPES.pop("0.t_i1")
_NOT_FINITE = {"INF": "inf", "-INF": "-inf", "NaN": "nan", "NAN": "nan"}
# At inference this op changes none of its operands, so its pure form means the same.
_PURE_FORMS = {"pd_op.batch_norm_": "pd_op.batch_norm"}
# Attributes that cannot change a result on one device.
_IGNORED = {
    "struct_name",
    "place",
    "col",
    "op_dist_attr",
    "op_role",
    "stop_gradient",
    "persistable",
}


@attrs.frozen
class PaddleProgram:
    program: Program
    stored: list[Parameter]
    """The parameters that have a record in the weights file."""


def read_program(document: Json, file_name: str) -> PaddleProgram:
    header = document.get("base_code") if isinstance(document, dict) else None
    if not isinstance(header, dict) or header.get("magic") != "pir":
        raise PirliteError("this is not a Paddle 3 program: it has no PIR header")
    try:
        version = header["version"]
        expect(1 <= version <= NEWEST_VERSION, f"format version 1 to {NEWEST_VERSION}", version)
        (region,) = document["program"]["regions"]
        (block,) = region["blocks"]
        _refuse_unsupported(block["ops"])
        return _Reader(file_name).read(block["ops"])
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise PirliteError(f"the program is damaged ({type(error).__name__}: {error})") from None


def _name(record: Json) -> str:
    if record["#"] == "p":
        return Parameter.name
    dialect, _, short = record["#"].partition(".")
    name = f"{_DIALECTS.get(dialect, dialect)}.{short}"
    return _PURE_FORMS.get(name, name)


def _walk(records: list[Json]) -> Iterator[Json]:
    for record in records:
        yield record
        for region in record.get("regions", ()):
            for block in region["blocks"]:
                yield from _walk(block["ops"])


def _refuse_unsupported(records: list[Json]) -> None:
    names = map(_name, _walk(records))
    missing = Counter(name for name in names if name not in OPS or OPS[name].HAS_BODY)
    if missing:
        listed = ", ".join(f"{name} ({count})" for name, count in sorted(missing.items()))
        raise PirliteError(f"unsupported ops, with their counts: {listed}")


class _Reader:
    def __init__(self, file_name: str) -> None:
        self.file_name = file_name
        self.program = Program()
        self.stored: list[Parameter] = []
        self.values: dict[int, Value] = {}
        self.side_results: dict[int, str] = {}

    def read(self, records: list[Json]) -> PaddleProgram:
        for index, record in sorted(enumerate(records), key=lambda item: _fetch_rank(item[1])):
            layer = "" if record["#"] == "p" else _attributes(record).get("struct_name", "")
            origin = location.named(f"op {index} of {self.file_name} {layer}".strip())
            with self.program.inserting(before=None, origin=origin):
                if record["#"] == "p":
                    self.parameter(record)
                else:
                    self.op(record, origin)
        # Constants have become arguments of their users, and nothing needs a weightless parameter.
        stored = set(self.stored)
        for op in reversed(self.program.ops):
            if isinstance(op, Literal | Combine | Parameter) and op not in stored:
                self.program.erase_if_dead(op)
        return PaddleProgram(self.program, self.stored)

    def parameter(self, record: Json) -> None:
        # A file saved with `trainable` off has no flags, but its weights are all there.
        is_stored = record.get("OA", [True])[0]
        self.declare_weight(record["A"][3], record["O"], is_stored)

    def declare_weight(self, name: str, result: Json, is_stored: bool) -> None:
        op = self.program.add(Parameter, name, *_shape_and_dtype(result))
        self.values[result["%"]] = op.result
        if is_stored:
            self.stored.append(op)

    def op(self, record: Json, origin: location.Location) -> None:
        cls = OPS[_name(record)]
        given = {name: value for name, value in _attributes(record).items() if name not in _IGNORED}
        if cls is Data:
            if any(_attributes(record, "OA").get("persistable", ())):
                return self.declare_weight(given["name"], record["O"][0], is_stored=True)
            given["shape"], given["dtype"] = _shape_and_dtype(record["O"][0])
        try:
            given |= self.operands(cls, [operand["%"] for operand in record["I"]])
        except PirliteError as error:
            raise PirliteError(f"{cls.name}: {error}{location.describe(origin)}") from None
        op = self.program.add(cls, **given)
        ids = [result["%"] for result in record["O"]]
        self.side_results.update(dict.fromkeys(ids[len(op.results) :], cls.name))
        self.values.update(zip(ids, op.inputs if cls is Fetch else op.outputs, strict=False))
        return None

    def operands(self, cls: type[Op], ids: list[int]) -> dict[str, Any]:
        fields = [field for field in cls.FIELDS.values() if field.role is not Role.ATTRIBUTE]
        if fields and fields[0].role is Role.TENSORS:
            return {fields[0].name: [self.value(id) for id in ids]}
        names = cls.PADDLE_OPERANDS or [field.name for field in fields]
        expect(len(ids) == len(names), f"{len(names)} operands", len(ids))
        present = [(position, id) for position, id in enumerate(ids) if id != 0]
        for position, _ in present:
            expect(names[position], f"operand {position} to be absent", "a value")
        return {str(names[position]): self.value(id) for position, id in present}

    def value(self, id: int) -> Value:
        if id in self.values:
            return self.values[id]
        if id in self.side_results:
            raise PirliteError(
                f"it reads a result of {self.side_results[id]} that only training has"
            )
        raise PirliteError(f"value {id} is used before it is defined")


def _fetch_rank(record: Json) -> int:
    """Sorts the fetches last and by column, which is the order of Paddle's outputs."""
    return int(_attributes(record)["col"]) if _name(record) == Fetch.name else -1


def _shape_and_dtype(result: Json) -> tuple[list[int | None], Any]:
    expect(result["TT"]["#"] == "0.t_dtensor", "a dense tensor", result["TT"]["#"])
    element, sizes = result["TT"]["D"][:2]
    if element["#"] not in _DTYPES:
        raise unknown("element type", element["#"], _DTYPES)
    return [None if size < 0 else size for size in sizes], _DTYPES[element["#"]]


def _attributes(record: Json, key: str = "A") -> dict[str, Any]:
    return {entry["N"]: _attribute(entry["AT"]) for entry in record.get(key, ())}


def _attribute(attribute: Json) -> Any:
    if "VD" in attribute:
        return float(_NOT_FINITE[attribute["VD"]])
    match attribute["#"], attribute.get("D"):
        case "0.a_array", items:
            return [_attribute(item) for item in items]
        case "1.a_scalar", [_, value]:
            return value
        case _, value:
            return value
    return None
