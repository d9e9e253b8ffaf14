"""This module encodes and decodes the names, types and attributes in Paddle's JSON."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

from pirlite.dialects.code_pool import REGISTERED_NAME, LaunchCode
from pirlite.ir.attributes import Stored
from pirlite.ir.fields import Field
from pirlite.ir.types import ArrayType, Type, VectorType
from pirlite.runtime.dtypes import EVERY_DTYPE_NAME, as_dtype
from pirlite.runtime.errors import PirliteError, expect, mismatch, unknown
from pirlite.runtime.limits import expect_within
from pirlite.runtime.tensor_type import TensorType

Json: TypeAlias = Any

NEWEST_VERSION = 4
PARAMETER = "p"

_DIALECTS = {"0": "builtin", "1": "pd_op", "2": "cf", "3": "custom_op", "4": "distributed"}
_DIALECT_IDS = {name: number for number, name in _DIALECTS.items()}
_ELEMENTS = {dtype: f"0.t_{short}" for dtype, short in EVERY_DTYPE_NAME.items()}
_ELEMENTS["bool"] = "0.t_bool"
_DTYPES = {name: dtype for dtype, name in _ELEMENTS.items()}
_TENSOR, _VECTOR, _ARRAY = "0.t_dtensor", "0.t_vec", "1.t_dense_tensor_array"
_COMPLEX = "0.a_c64", "0.a_c128"
_NO_DTYPE = "Undefined(ALL_DTYPE)"
# Paddle writes "NaN", but reads only "NAN".
_NOT_FINITE = {"INF": "inf", "-INF": "-inf", "NaN": "nan", "NAN": "nan"}


def records_in(document: Json) -> list[Json]:
    """Checks the document's header, and returns the op records of the outermost block."""
    header = document.get("base_code") if isinstance(document, dict) else None
    if not isinstance(header, dict) or header.get("magic") != "pir":
        raise PirliteError(
            "this is not a Paddle 3 program: it has no PIR header. Give the file that "
            "`paddle.jit.save` wrote, such as inference.json"
        )
    version = header["version"]
    is_known = type(version) is int and 1 <= version <= NEWEST_VERSION
    expect(is_known, f"format version 1 to {NEWEST_VERSION}", repr(version))
    (block,) = blocks_of(document["program"])
    expect_within("OPS", sum(1 for _ in walk(block["ops"])), "the program")
    return list(block["ops"])


def document_of(block: Json) -> Json:
    header = {"magic": "pir", "trainable": True, "version": NEWEST_VERSION}
    return {"base_code": header, "program": {"regions": regions_of([block])}}


def blocks_of(record: Json) -> list[Json]:
    return [block for region in record.get("regions", ()) for block in region["blocks"]]


def regions_of(blocks: list[Json]) -> list[Json]:
    return [{"#": "region", "blocks": [block]} for block in blocks]


def walk(records: list[Json], depth: int = 0) -> Iterator[Json]:
    expect_within("NESTING", depth, "the program")
    for record in records:
        yield record
        for block in blocks_of(record):
            yield from walk(block["ops"], depth + 1)


def ids_of(entries: list[Json]) -> list[int]:
    return [entry["%"] for entry in entries]


def read_name(record: Json) -> str:
    if record["#"] == PARAMETER:
        return "builtin.parameter"
    dialect, _, short = record["#"].partition(".")
    name = f"{_DIALECTS.get(dialect, dialect)}.{short}"
    return REGISTERED_NAME if name == LaunchCode.name else name  # not the group with a body


def write_name(name: str) -> str | None:
    """Returns an op's name as Paddle encodes it, or None if Paddle has no such dialect."""
    dialect, _, short = name.partition(".")
    return f"{_DIALECT_IDS[dialect]}.{short}" if dialect in _DIALECT_IDS else None


def read_tensor_type(type: Json) -> TensorType:
    expect(type["#"] == _TENSOR, "a dense tensor", type["#"])
    return _sized(*type["D"][:2])


def read_hint(type: Json) -> TensorType | None:
    """Returns the type of a tensor or of an array's elements, or None if pirlite lacks it."""
    is_usable = type["#"] in (_TENSOR, _ARRAY) and type["D"][0]["#"] in _DTYPES
    return _sized(*type["D"][:2]) if is_usable else None


def _sized(element: Json, sizes: list[int]) -> TensorType:
    if element["#"] not in _DTYPES:
        raise unknown("element type", element["#"], _DTYPES)
    return TensorType(
        [None if size < 0 else size for size in sizes], as_dtype(_DTYPES[element["#"]])
    )


def write_type(type: Type) -> Json:
    if isinstance(type, VectorType):
        return {"#": _VECTOR, "D": list(map(write_type, type.elements))}
    tensor = type.element if isinstance(type, ArrayType) else type
    parts = [{"#": _ELEMENTS[tensor.dtype.name]}, _sizes(tensor.shape), "NCHW"]
    return {"#": _ARRAY, "D": parts} if tensor is not type else {"#": _TENSOR, "D": [*parts, [], 0]}


def _sizes(shape: Any) -> list[int]:
    return [-1 if size is None else size for size in shape]


def read_attributes(record: Json, key: str = "A") -> dict[str, Any]:
    return {entry["N"]: _read_attribute(entry["AT"]) for entry in record.get(key, ())}


def _read_attribute(attribute: Json) -> Any:
    if "VD" in attribute:
        return float(_NOT_FINITE[attribute["VD"]])
    kind, value = attribute["#"], attribute.get("D")
    if kind == "0.a_array":
        return [_read_attribute(item) for item in value]
    if kind == "1.a_scalar" and len(value) == 2:
        return value[1]
    if kind in _COMPLEX and value[1] == 0:  # Paddle spells every constant of a complex tensor so
        return float(value[0])
    if kind in (Stored.F32.value, Stored.F64.value):
        return float(value)
    return None if (kind, value) == (Stored.DTYPE.value, _NO_DTYPE) else value


def write_attribute(field: Field, value: Any) -> Json:
    assert field.stored
    try:
        if field.stored is Stored.SHAPE:
            return entry(field.name, field.stored.value, _sizes(value))
        if field.is_list:
            return entry(field.name, "0.a_array", [_scalar(field.stored, item) for item in value])
        return {"N": field.name, "AT": _scalar(field.stored, value)}
    except PirliteError as error:
        raise PirliteError(f"{field.name}: {error}") from None


def entry(name: str, kind: str, payload: Json) -> Json:
    """Returns the JSON for one named attribute."""
    return {"N": name, "AT": {"#": kind, "D": payload}}


def _scalar(stored: Stored, value: Any) -> Json:
    if isinstance(value, tuple):
        expect(all(map(math.isfinite, value)), "a finite complex number", complex(*value))
        return {"#": _COMPLEX[1], "D": list(value)}
    if stored is Stored.SCALAR:
        is_exact = not isinstance(value, int) or float(value) == value
        stored, value = (Stored.F64, float(value)) if is_exact else (Stored.I64, value)
    if stored is Stored.I32 and not -(2**31) <= value < 2**31:
        raise mismatch("an integer that Paddle can hold in 32 bits", value)
    if isinstance(value, float) and not math.isfinite(value):
        return {"#": stored.value, "VD": str(value).upper()}
    return {"#": stored.value, "D": _NO_DTYPE if value is None else value}
