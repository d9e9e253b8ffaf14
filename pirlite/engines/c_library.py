"""Wraps a C shared library as an `Engine`. `include/pirlite.h` declares its function table."""

import contextlib
import ctypes
import json
import os
from collections.abc import Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int32, c_int64, c_uint32, c_void_p
from typing import Any

import numpy as np

from pirlite.devices.loading import call_in, table_in, text_of
from pirlite.devices.registry import find_accelerator
from pirlite.devices.tensor import DeviceTensor, Tensor
from pirlite.engines.interface import Engine, EngineRegion, Execute
from pirlite.ir.op import Op
from pirlite.ir.types import expect_sane_size, tensors_in
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import HOST, TensorType


class _EngineTensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_char_p),
        ("rank", c_int64),
        ("shape", POINTER(c_int64)),
        ("bytes", c_int64),
        ("data", c_void_p),
    )


class _Tensors(ctypes.Structure):
    _fields_ = (("count", c_int64), ("items", POINTER(_EngineTensor)))


_Allocate = CFUNCTYPE(c_int32, c_int64, POINTER(c_int64), POINTER(c_void_p))


class _EngineTable(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("version", c_uint32),
        ("name", c_char_p),
        ("place", c_char_p),
        ("min_region_size", c_int64),
        ("last_error", CFUNCTYPE(c_char_p)),
        ("supports", CFUNCTYPE(c_int32, c_char_p, c_char_p, *[POINTER(_Tensors)] * 2)),
        ("build", CFUNCTYPE(c_int32, c_char_p, *[POINTER(_Tensors)] * 3, POINTER(c_void_p))),
        ("execute", CFUNCTYPE(c_int32, c_void_p, POINTER(_Tensors), _Allocate, c_void_p)),
        ("release", CFUNCTYPE(c_int32, c_void_p)),
    )


def _described(names: Sequence[str], items: Sequence[Any]) -> Any:
    """Returns a pointer to C descriptions of types, arrays or device tensors.

    The result keeps the descriptions alive.
    """
    listed = (_EngineTensor * len(items))()
    for tensor, name, item in zip(listed, names, items, strict=True):
        sizes = [-1 if size is None else size for size in item.shape]
        tensor.name, tensor.dtype = name.encode(), item.dtype.name.encode()
        tensor.rank, tensor.shape = len(sizes), (c_int64 * len(sizes))(*sizes)
        if not isinstance(item, TensorType):
            tensor.bytes, tensor.data = item.nbytes, _data_of(item)
    return byref(_Tensors(len(items), listed))


def _data_of(tensor: Tensor) -> Any:
    return tensor.buffer if isinstance(tensor, DeviceTensor) else tensor.ctypes.data


class LibraryEngine(Engine):
    gives_new_arrays = True

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.table = table = table_in(
            path, "pirlite_engine", _EngineTable, lambda _: ("build", "execute")
        )
        self.name, self.place = text_of(table.name), text_of(table.place) or HOST
        self.min_region_size = table.min_region_size or self.min_region_size

    def supports(self, op: Op) -> bool:
        if not self.table.supports:
            return False
        types = (
            [x for value in side for x in tensors_in(value.type)]
            for side in (op.inputs, op.outputs)
        )
        sides = [_described([""] * len(side), side) for side in types]
        return bool(self.table.supports(op.name.encode(), json.dumps(op.settings).encode(), *sides))

    def build(self, region: EngineRegion) -> Execute:
        text = str(region.program).encode() if region.program else None
        inputs = _described(region.input_names, region.input_types)
        outputs = _described(region.output_names, region.output_types)
        weights = _described(list(region.weights), list(region.weights.values()))
        call_in(self.table, "build", text, inputs, outputs, weights, byref(handle := c_void_p()))
        return _Built(self, region, handle.value)

    def release(self, execute: Execute) -> None:
        assert isinstance(execute, _Built)
        call_in(self.table, "release", execute.handle)


class _Built:
    """A region that the C engine has built. Calling it runs the region."""

    def __init__(self, engine: LibraryEngine, region: EngineRegion, handle: int | None) -> None:
        self.table, self.region, self.handle = engine.table, region, handle
        self.accelerator = find_accelerator(engine.place)

    def __call__(self, given: Sequence[Any]) -> list[Tensor]:
        types, place = self.region.output_types, self.accelerator
        outputs: dict[int, Tensor] = {}
        failures: list[Exception] = []

        def allocate(index: int, shape: Any, data: Any) -> int:
            try:
                is_new = 0 <= index < len(types) and index not in outputs
                expect(is_new, f"each of {len(types)} outputs to be allocated once", index)
                expect_sane_size(type := types[index].with_shape(shape[: types[index].rank]))
                outputs[index] = (
                    DeviceTensor.empty(place, type) if place else np.zeros(type.sizes, type.dtype)
                )
                data[0] = _data_of(outputs[index])
            except Exception as error:  # an exception cannot pass through C
                failures.append(error)
            return len(failures)

        inputs = [x if place else np.asarray(x, order="C") for x in given]
        arguments = self.handle, _described(self.region.input_names, inputs), _Allocate(allocate)
        try:
            with place.doing("run an engine") if place else contextlib.nullcontext():
                call_in(self.table, "execute", *arguments, place.stream if place else None)
        finally:
            if failures:
                raise failures[0]
        return [outputs[index] for index in sorted(outputs)]
