"""This module summarises a model file, even a Paddle or ONNX one with unsupported ops."""

import math
import os
from collections import Counter

import attrs

from pirlite.formats import files
from pirlite.formats.load import blaming, legacy_description, load_file, paddle_records
from pirlite.formats.paddle.encoding import Json, read_attributes, read_hint, read_name, walk
from pirlite.formats.paddle.reader import stored_weight, unsupported_ops
from pirlite.ir.program import Program
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.tensor_type import TensorType


@attrs.frozen
class Survey:
    """A model's format, inputs, outputs, op counts, weight types and unsupported ops."""

    format: str
    inputs: dict[str, TensorType | None]
    outputs: dict[str, TensorType | None]
    """Here and in `inputs`, None stands for a type that pirlite does not support."""
    op_counts: Counter[str]
    weights: list[TensorType]
    unsupported: Counter[str] = attrs.Factory(Counter)

    @property
    def weight_bytes(self) -> int:
        return sum(math.prod(x.sizes) * x.dtype.itemsize for x in self.weights)


def survey(path: str | os.PathLike[str]) -> Survey:
    return files.read_model(path, _of_file)


def _of_file(file: files.File) -> Survey:
    if files.is_legacy(file):
        return _of_legacy(file)
    if files.is_onnx(file):
        return _of_onnx(file)
    if files.is_text(file):
        return _of_program(load_file(file))
    with paddle_records(file) as (document, records):
        everything = list(walk(records))
        weights = dict(filter(None, map(stored_weight, everything)))
        inputs = _named(records, "pd_op.data", "pd_op.feed")
        return Survey(
            f"Paddle, format version {document['base_code']['version']}",
            {name: type for name, type in inputs.items() if name not in weights},
            _named(records, "pd_op.fetch"),
            Counter(map(read_name, everything)),
            list(weights.values()),
            unsupported_ops(records),
        )


def _of_program(program: Program) -> Survey:
    counts = Counter(op.name for op in program.walk())
    weights = list(map(TensorType.of, program.weights.values()))
    return Survey("pirlite", dict(program.inputs), dict(program.outputs), counts, weights)


def _of_legacy(file: files.File) -> Survey:
    """Surveys a legacy model. Its declared types show the sizes that it was exported for."""
    from pirlite.formats.paddle_legacy import reader  # protobuf is slow to import

    desc = legacy_description(file)
    with blaming(file):
        inputs, outputs = (
            {name: desc.block.variables[name].type for name in desc.ports(kind)}
            for kind in ("feed", "fetch")
        )
        return Survey(
            "Paddle, legacy format",
            dict(inputs),
            dict(outputs),
            Counter(op.type for op in desc.block.walk()),
            list(desc.weights.values()),
            reader.unsupported_ops(desc),
        )


def _of_onnx(file: files.File) -> Survey:
    from pirlite.formats.onnx import reader  # needs the onnx package

    # isort: split
    from pirlite.formats.onnx.definitions import name_of, opsets_of
    from pirlite.formats.onnx.ordering import nested_nodes
    from pirlite.formats.onnx.signature import declared_type, inputs_of
    from pirlite.formats.onnx.tensors import numpy_dtype

    model = reader.parse_model(file)
    with reader.blaming(file):
        graph, lacks = model.graph, Counter[str]()
        inputs = {port.name: declared_type(port) for port in inputs_of(graph)}
        outputs = {port.name: declared_type(port) for port in graph.output}
        try:
            program = reader.program_of(model, file)
            inputs, outputs = dict(program.inputs), dict(program.outputs)
        except PirliteError as error:  # `load` says what else is wrong
            lacks = error.counts if isinstance(error, reader.Lacks) else lacks
        return Survey(
            f"ONNX, opset {opsets_of(model).get('')}",
            inputs,
            outputs,
            Counter(map(name_of, nested_nodes(graph.node))),
            [TensorType(x.dims, numpy_dtype(x.data_type)) for x in graph.initializer],
            lacks,
        )


def _named(records: list[Json], *kinds: str) -> dict[str, TensorType | None]:
    found = [(read_attributes(x), x["O"][0]["TT"]) for x in records if read_name(x) in kinds]
    found.sort(key=lambda item: item[0].get("col", 0))
    return {attributes["name"]: read_hint(type) for attributes, type in found}
