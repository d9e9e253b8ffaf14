"""What a model's file holds. For a Paddle file it needs no support for the ops."""

import math
import os
from collections import Counter

import attrs

from pirlite.formats import files
from pirlite.formats.load import load_file, paddle_records
from pirlite.formats.paddle.encoding import Json, read_attributes, read_hint, read_name, walk
from pirlite.formats.paddle.reader import stored_weight, unsupported_ops
from pirlite.ir.program import Program
from pirlite.runtime.tensor_type import TensorType


@attrs.frozen
class Survey:
    format: str
    inputs: dict[str, TensorType | None]
    outputs: dict[str, TensorType | None]
    """None is a type that pirlite does not have."""
    op_counts: Counter[str]
    weights: list[TensorType]
    unsupported: Counter[str] = attrs.Factory(Counter)

    @property
    def weight_bytes(self) -> int:
        return sum(math.prod(x.sizes) * x.dtype.itemsize for x in self.weights)


def survey(path: str | os.PathLike[str]) -> Survey:
    return files.read_model(path, _of_file)


def _of_file(file: files.File) -> Survey:
    if files.is_text(file):
        return _of_program(load_file(file))
    with paddle_records(file) as (version, records):
        everything = list(walk(records))
        weights = dict(filter(None, map(stored_weight, everything)))
        inputs = _named(records, "pd_op.data", "pd_op.feed")
        return Survey(
            f"Paddle, format version {version}",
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


def _named(records: list[Json], *kinds: str) -> dict[str, TensorType | None]:
    found = [(read_attributes(x), x["O"][0]["TT"]) for x in records if read_name(x) in kinds]
    found.sort(key=lambda item: item[0].get("col", 0))
    return {attributes["name"]: read_hint(type) for attributes, type in found}
