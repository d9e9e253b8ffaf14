"""This module serialises a program for the cache. Unlike pickling, it keeps locations exact."""

import hashlib
from typing import Any, NamedTuple

from pirlite.ir import location
from pirlite.ir.parser import parse_trusted
from pirlite.ir.program import Program
from pirlite.ir.weights import seal
from pirlite.runtime.dtypes import Array


class PlainProgram(NamedTuple):
    """A program as plain data: its text, its weights and each op's location."""

    text: str
    weights: dict[str, Array]
    origins: list[Any]

    @staticmethod
    def of(program: Program) -> "PlainProgram":
        names = filter(program.weights.__contains__, program.declared("parameter"))
        weights = {name: program.weights[name] for name in names}
        return PlainProgram(str(program), weights, [op.location for op in program.block.walk()])

    def sealed_weights(self) -> dict[str, Array]:
        """Seals the weights, so that a program shares them.

        Nothing else may be able to write them.
        """
        return {name: seal(weight) for name, weight in self.weights.items()}

    def program(self) -> Program:
        program = parse_trusted(self.text, self.sealed_weights())
        for op, origin in zip(program.block.walk(), self.origins, strict=True):
            op.location = origin
        return program

    def digest(self) -> str:
        types = [(name, weight.dtype.name, weight.shape) for name, weight in self.weights.items()]
        origins = list(map(location.brief, self.origins))
        numbers: dict[str, int] = {}  # many ops share a label, which may be long
        labels = [numbers.setdefault(location.label_of(x), len(numbers)) for x in self.origins]
        digest = hashlib.sha256(ascii((self.text, types, origins, labels, list(numbers))).encode())
        for weight in self.weights.values():
            digest.update(weight.ravel().view("uint8").data)
        return digest.hexdigest()
