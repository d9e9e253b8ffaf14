"""This module unpickles programs. Stored pickles refer to `from_plain` by its name and module."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from pirlite.ir import location
from pirlite.ir.parser import parse_trusted
from pirlite.ir.program import Program


def from_plain(
    text: str, weights: dict[str, Any], origins: list[str], labels: Sequence[str] = ()
) -> Program:
    """Rebuilds a program from `Program.__reduce__`, which omits `labels` if all are empty."""
    import_module("pirlite.dialects")  # `pickle` has imported only this module, which has no ops
    program = parse_trusted(text, weights)
    labels = labels or [""] * len(origins)
    for op, origin, label in zip(program.block.walk(), origins, labels, strict=True):
        op.location = location.labelled(location.named(origin), label)
    return program
