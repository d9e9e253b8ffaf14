"""This module reads an ONNX model into a program."""

from collections import ChainMap, Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pirlite.runtime.errors import PirliteError, cause_of, expect, missing_extra

try:
    from google.protobuf.message import DecodeError
    from onnx import ModelProto
except ImportError:
    raise missing_extra("Reading an ONNX model", "onnx", "onnx") from None

from pirlite.builder.builder import Builder
from pirlite.formats import files
from pirlite.formats.onnx.definitions import Definitions, opsets_of
from pirlite.formats.onnx.graph_reader import LACKING, MALFORMED, GraphReader, GraphScope
from pirlite.formats.onnx.node import Unsupported, need
from pirlite.formats.onnx.signature import declared_dtype, input_shape, inputs_of
from pirlite.formats.onnx.tensors import TensorReader
from pirlite.ir import location
from pirlite.ir.program import Program
from pirlite.ir.value import Value
from pirlite.runtime.interruptions import reraise_interruption

_MOST_BYTES = 2**31 - 1
"""The size limit of a protocol buffer."""


class Lacks(PirliteError):
    """The model needs ops or types that pirlite does not have."""

    counts: Counter[str]


def parse_model(source: Any) -> ModelProto:
    """Parses a file or bytes into a `ModelProto`. A `ModelProto` is returned unchanged."""
    if isinstance(source, ModelProto):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        data, what = bytes(source), "the model"
        files.refuse_lookalike_bytes(data, what)
    else:
        files.refuse_lookalikes(what := source)
        with source.open("rb") as stream:
            size = files.size_of(stream)
            expect(size <= _MOST_BYTES, f"{source} to have under 2 GB, as ONNX demands", size)
            data = stream.read(size)
    try:
        model = ModelProto.FromString(data)
        expect(model.HasField("graph") and model.opset_import, "a graph and its opsets", "none")
    except (DecodeError, PirliteError) as error:
        advice = "fetch or export it again"
        raise PirliteError(f"{what} is no whole ONNX model ({error}); {advice}") from None
    return model


def read_onnx(source: Any, with_size_names: bool = True) -> Program:
    """Imports a file, bytes or `ModelProto`, optionally ignoring the inputs' symbolic sizes."""
    file = source if isinstance(source, files.File) else None
    model = parse_model(source)
    for port in () if with_size_names else model.graph.input:
        for size in port.type.tensor_type.shape.dim:
            size.ClearField("dim_param")
    with blaming(file):
        return program_of(model, file)


@contextmanager
def blaming(file: files.File | None) -> Iterator[None]:
    """Re-raises errors from reading a model as a `PirliteError` that names the file."""
    prefix = f"{file}: " if file else ""
    try:
        yield
    except MALFORMED as error:
        reraise_interruption(error)
        raise PirliteError(f"{prefix}the model is malformed ({cause_of(error)})") from error
    except PirliteError as error:
        raise PirliteError(f"{prefix}{error}") from error.__cause__


def program_of(model: ModelProto, file: files.File | None) -> Program:
    """Converts the model. Raises `Lacks`, listing every unsupported feature, if it has any."""
    b, graph, name = Builder(), model.graph, file.name if file else "the model"
    definitions = Definitions(model.functions)
    definitions.check_size(graph.node)
    reader = GraphReader(b, definitions, TensorReader(file), name)
    expect(graph.output, "a graph with outputs", "none")
    try:
        with b.program.from_origin(location.named(f"the signature of {name}")):
            inputs = {port.name: _input(reader, port, graph) for port in inputs_of(graph)}
            results = reader.graph(graph, GraphScope(ChainMap(), opsets_of(model)), inputs)
            for port, result in dict(
                zip((x.name for x in graph.output), results, strict=True)
            ).items():
                _output(reader, port, result)
    except PirliteError:
        if not reader.lacks:
            raise
    if counts := reader.lacks:
        listed = ", ".join(f"{what} ({count})" for what, count in sorted(counts.items()))
        error = Lacks(f"the model needs what pirlite lacks (with counts): {listed}")
        error.counts = counts
        raise error
    for op in reversed(b.program.walk()):
        b.program.erase_if_dead(op)
    b.program.metadata = {entry.key: entry.value for entry in model.metadata_props}
    return b.program


def _input(reader: GraphReader, port: Any, graph: Any) -> Any:
    try:
        dtype = declared_dtype(port)
    except Unsupported as lack:
        reader.lacking["input", port.name] = f"an input {lack}"
        return LACKING
    value = reader.b.data(port.name, input_shape(port, graph), dtype)
    reader.known.sizes(value)  # so that later sizes are read from the inputs
    return value


def _output(reader: GraphReader, name: str, item: Any) -> None:
    if item is LACKING:
        return
    try:
        value = reader.as_operand(item)
        need(isinstance(value, Value), "that is no tensor")
        reader.b.fetch(value, name)
    except Unsupported as lack:
        reader.lacking["output", name] = f"an output {lack}"
