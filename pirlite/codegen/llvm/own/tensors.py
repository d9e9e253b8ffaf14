"""The operands and results of a user's kernel, whose indices are checked as the kernel runs."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import attrs

from pirlite.codegen.llvm.own.numbers import Number, as_int, converted, integer
from pirlite.codegen.llvm.own.trace import KernelTrace, Region
from pirlite.codegen.llvm.values import F32, Bytes, Floats, Index, Int, Vector
from pirlite.runtime.dtypes import BOOL, FLOAT32, INT64, DType
from pirlite.runtime.errors import PirliteError, expect


@attrs.frozen(eq=False, repr=False)
class LaneIndex:
    """Neighbouring positions on an axis, one for each lane of a vector."""

    _start: Number
    _region: Region

    def __add__(self, offset: Any) -> "LaneIndex":
        return LaneIndex(self._start + integer(self._start._trace, offset), self._region)

    def __sub__(self, offset: Any) -> "LaneIndex":
        return LaneIndex(self._start - integer(self._start._trace, offset), self._region)

    __radd__ = __add__

    def __repr__(self) -> str:
        return "the lanes of `k.vectors`, which can only index the last axis"


@attrs.define(eq=False)
class TracedStorage:
    """The buffer and the write state that all views of one tensor share."""

    trace: KernelTrace
    name: str
    pointer: Any
    is_result: bool
    is_written: bool = False


@attrs.frozen(eq=False, repr=False)
class KernelTensor:
    """An operand or a result in a user's kernel. Indexing it emits a checked load or store."""

    _storage: TracedStorage
    shape: tuple[Any, ...]
    """A size that the program fixes is a Python integer."""
    dtype: DType

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def flat(self) -> "KernelTensor":
        """The same elements on one axis."""
        return KernelTensor(self._storage, (self.size,), self.dtype)

    @property
    def rows(self) -> "KernelTensor":
        """The same elements on two axes: all leading axes merged, and then the last axis."""
        *outer, width = self.shape or (1,)
        return KernelTensor(self._storage, (math.prod(outer), width), self.dtype)

    def __getitem__(self, key: Any) -> Number:
        trace, (offset, count) = self._storage.trace, self._locate(key)
        if self.dtype == FLOAT32:
            at = Floats(trace.emit, self._storage.pointer) + offset
            if count is None:
                return Number(trace, trace.emit.load(at.ir, typ=F32), FLOAT32)
            return Number(trace, trace.k.load(at, count).ir, FLOAT32)
        loaded = Bytes(trace.emit, self._storage.pointer).integer(offset, self.dtype)
        element = Number(trace, loaded.ir, INT64)
        return element != 0 if self.dtype == BOOL else element

    def __setitem__(self, key: Any, value: Any) -> None:
        storage, trace = self._storage, self._storage.trace
        expect(storage.is_result, "a result to write into", storage.name)
        storage.is_written, (offset, count) = True, self._locate(key)
        if self.dtype != FLOAT32:
            stored = converted(trace, value, BOOL if self.dtype == BOOL else INT64, False)
            wide = Int(trace.emit, trace.emit.zext(stored, offset.ir.type))
            Bytes(trace.emit, storage.pointer).set_integer(offset, wide, self.dtype)
            return
        at = Floats(trace.emit, storage.pointer) + offset
        stored = converted(trace, value, FLOAT32, count is not None)
        if count is None:
            trace.emit.store(stored, at.ir)
        else:
            trace.k.store(at, Vector(trace.emit, stored), count)

    def _locate(self, key: Any) -> tuple[Int, Index | None]:
        """Returns an element's offset, and the number of active lanes if the key is a vector."""
        storage, trace = self._storage, self._storage.trace
        indices, count = list(key) if isinstance(key, tuple) else [key], None
        wanted = f"{len(self.shape)} indices for {storage.name} (or index its `flat` or `rows`)"
        expect(len(indices) == len(self.shape), wanted, len(indices))
        if indices and isinstance(lanes := indices[-1], LaneIndex):
            indices[-1], count = lanes._start, lanes._region.count
        if self.dtype != FLOAT32 and (count is not None or self.dtype.kind not in "biu"):
            raise PirliteError(
                f"{storage.name} is {self.dtype}, but a kernel has only vectors of float32 and "
                "single float32, integers and bools; leave other dtypes out with `accepts`"
            )
        if storage.is_result:
            trace.note_use_of_a_result()
        return self._checked_offset(indices, 1 if count is None else count), count

    def _checked_offset(self, indices: Sequence[Any], count: Index) -> Int:
        trace, offset = self._storage.trace, self._storage.trace.k.integer(0)
        for axis, (given, length) in enumerate(zip(indices, self.shape, strict=True)):
            expect(not isinstance(given, int) or given >= 0, "an index of 0 or more", given)
            index, size = as_int(trace, given), as_int(trace, length)
            last = size - (count if axis == len(indices) - 1 else 1)
            fault = f"an index is out of range for axis {axis} of {self._storage.name}"
            trace.check((index < 0) | (index > last), fault)
            offset = offset * size + index
        return offset

    def __iter__(self) -> NoReturn:
        raise PirliteError("a tensor cannot be iterated over: index it inside `k.range`")

    def __repr__(self) -> str:
        return f"the whole of {self._storage.name}; index it to get numbers"
