"""Runs the `print` op, in Paddle's layout."""

import itertools
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType

import numpy as np

from pirlite.devices.tensor import Tensor, place_of
from pirlite.dialects.pd_op.printing import Print
from pirlite.ir.lod import LoD, fits
from pirlite.runtime.dtypes import widened

FED_LODS: ContextVar[Mapping[str, LoD]] = ContextVar("LoDs", default=MappingProxyType({}))
"""The LoDs of the running call's inputs, by name."""

_is_muted = ContextVar("print ops are muted", default=False)
_writing = threading.Lock()


@contextmanager
def prints_muted() -> Iterator[None]:
    """Silences print ops inside the block, for tools that run a program many times."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


class PrintStep:
    """Runs a print op. Its `first_n` counts over all calls of one compiled program."""

    def __init__(self, op: Print) -> None:
        self.op, self.turns = op, itertools.count()

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        op = self.op
        if op.is_in_phase and not _is_muted.get():
            with _writing:
                if op.first_n < 0 or next(self.turns) < op.first_n:
                    sys.stdout.write("".join(f"{line}\n" for line in _lines(op, operands[0])))
                    sys.stdout.flush()
        return list(operands)


def _lines(op: Print, tensor: Tensor) -> Iterator[str]:
    if op.print_tensor_name:
        yield f"Variable: {op.tensor_name}"
    if op.message:
        yield f"  - message: {op.message}"
    if op.print_tensor_lod:
        lod = FED_LODS.get().get(op.lod_of, [])
        levels = (", ".join(map(str, level)) for level in lod if fits(lod, tensor.shape))
        yield f"  - lod: {{{''.join(f'{{{level}}}' for level in levels)}}}"
    yield f"  - place: Place({place_of(tensor)})"
    if op.print_tensor_shape:
        yield f"  - shape: {list(tensor.shape)}"
    if op.print_tensor_layout:
        yield "  - layout: NCHW"  # as in Paddle, where only an op's data_format says otherwise
    if op.print_tensor_type:
        yield f"  - dtype: {tensor.dtype}"
    shown = widened(np.asarray(tensor).flat[: None if op.summarize == -1 else max(op.summarize, 0)])
    # NumPy writes the fewest digits that give the same number back.
    numbers = shown.astype(np.uint8) if shown.dtype.kind == "b" else shown
    yield f"  - data: [{' '.join(map(str, numbers))}]"
