"""Reads an ONNX file's metadata and size names without `onnx`, which is slow to import."""

import functools
import mmap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from pirlite.compat.onnxruntime.errors import InvalidProtobuf
from pirlite.compat.starting import raised_as
from pirlite.formats import files
from pirlite.formats.protobuf_schema import message_class
from pirlite.runtime.dtypes import Array
from pirlite.runtime.tensor_type import TensorType

_MESSAGES = {
    "Model": """2 string producer_name, 4 string domain, 5 int64 version, 6 string description,
        7 Graph graph, 14 Entry* metadata""",
    "Entry": "1 string key, 2 string value",
    "Graph": "2 string name, 10 string description, 11 Port* inputs, 12 Port* outputs",
    "Port": "1 string name, 2 Type type",
    "Type": "1 Tensor tensor",
    "Tensor": "2 Shape shape",
    "Shape": "1 Size* sizes",
    "Size": "1 int64 number, 2 string name",
}
_GRAPH, _NODES_AND_WEIGHTS = 7, (1, 5, 15)
_VARINT, _SIZED = 0, 2
_NO_VERSION = 2**63 - 1
_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass
class ModelMetadata:
    """The metadata of an ONNX file, which `InferenceSession.get_modelmeta` returns."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass
class NodeArg:
    """The name, type and shape of an input or an output. An unknown size is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


class Header:
    """The metadata of an ONNX model, and the names of its inputs' and outputs' unknown sizes."""

    def __init__(self, data: bytes | mmap.mmap, source: object) -> None:
        try:
            model = _without_weights(data)
        except (DecodeError, IndexError):
            model = _model_class()()
        if not model.HasField("graph"):
            raise InvalidProtobuf(f"{source} is no whole ONNX model; fetch or export it again")
        graph = model.graph
        self.metadata = ModelMetadata(
            model.producer_name,
            graph.name,
            graph.description,
            model.domain,
            model.description,
            model.version if model.HasField("version") else _NO_VERSION,
            {entry.key: entry.value for entry in model.metadata},
        )
        self._size_names: dict[str, list[str | None]] = {
            port.name: [size.name or None for size in port.type.tensor.shape.sizes]
            for port in (*graph.outputs, *graph.inputs)
        }

    @classmethod
    def of_file(cls, path: Path) -> "Header":
        with raised_as(InvalidProtobuf), files.reading(path), path.open("rb") as file:
            files.refuse_lookalikes(path)
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return cls(data, path)

    def node_args(self, types: Mapping[str, TensorType]) -> list[NodeArg]:
        """The compiled program's types, with the file's names for their unknown sizes."""
        found = []
        for name, type in types.items():
            declared = self._size_names[name]
            names = declared if len(declared) == type.rank else [None] * type.rank
            shape = [x if size is None else size for size, x in zip(type.shape, names, strict=True)]
            dtype = _TYPE_NAMES.get(type.dtype.name, type.dtype.name)
            found.append(NodeArg(name, f"tensor({dtype})", shape))
        return found

    def name_of_unequal_sizes(self, feeds: Mapping[str, Array]) -> str | None:
        """Returns a size name to which the feeds give two different values, or None."""
        sizes: dict[str, int] = {}
        for port, array in feeds.items():
            for name, size in zip(self._size_names[port], array.shape, strict=False):
                if name and sizes.setdefault(name, size) != size:
                    return name
        return None


def _without_weights(data: bytes | mmap.mmap) -> Any:
    """Parses a model without its nodes and weights.

    Protobuf would copy these unknown fields, and they are nearly all of the file.
    """
    model = _model_class()()
    for number, start, payload, end in _fields(data, 0, len(data)):
        if number == _GRAPH:
            inner = _fields(data, payload, end)
            kept = (data[at:to] for field, at, _, to in inner if field not in _NODES_AND_WEIGHTS)
            model.graph.MergeFromString(b"".join(kept))
        else:
            model.MergeFromString(data[start:end])
    return model


def _fields(data: bytes | mmap.mmap, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Yields each protobuf field's number, its start, its payload's start, and its end."""
    while start < end:
        tag, after_tag = _varint(data, start)
        number, wire_type = divmod(tag, 8)
        length, payload = _varint(data, after_tag)
        stop = {_VARINT: payload, _SIZED: payload + length}.get(wire_type)
        if stop is None or stop > end:  # ONNX's models and graphs have no other wire types
            raise DecodeError
        yield number, start, payload, stop
        start = stop


def _varint(data: bytes | mmap.mmap, start: int) -> tuple[int, int]:
    value = 0
    for count in range(10):
        value |= (data[start + count] & 0x7F) << 7 * count
        if data[start + count] < 0x80:
            return value, start + count + 1
    raise DecodeError


@functools.cache
def _model_class() -> Any:
    return message_class(_MESSAGES)
