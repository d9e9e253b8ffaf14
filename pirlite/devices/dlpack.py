"""DLPack capsules for memory on a device."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from pirlite.ir.dtypes import Array, DType, all_dtypes, is_bfloat16
from pirlite.ir.errors import expect

HOST_TYPE, CUDA_TYPE, OPENCL_TYPE, MANAGED_TYPE = 1, 2, 4, 13
PINNED_HOST_TYPES = 3, 11
_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
_BFLOAT_CODE = 4
_VERSIONED_HEADER_BYTES = 16 + 2 * ctypes.sizeof(ctypes.c_void_p)

# Private prototypes, since those of `ctypes.pythonapi` are shared with other libraries.
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_index", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_uint64),
    )


class Shared(NamedTuple):
    address: int
    offset: int
    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...]
    """In bytes."""


class _Lender:
    """Shows NumPy an address, and keeps its owner alive."""

    def __init__(self, owner: object, shared: Shared, is_read_only: bool = False) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (shared.address + shared.offset, is_read_only),
            "shape": shared.shape,
            "strides": shared.strides or None,
            "typestr": f"={'i' if shared.dtype.itemsize > 1 else 'u'}{shared.dtype.itemsize}",
        }


def _code_of(dtype: DType) -> int:
    return _BFLOAT_CODE if is_bfloat16(dtype) else _CODES[dtype.kind]


def _tensor_in(capsule: object) -> _Tensor:
    name = _name_of(capsule)
    header = _VERSIONED_HEADER_BYTES * (name == b"dltensor_versioned")
    return _Tensor.from_address(_pointer_in(capsule, name) + header)


def capsule_of(owner: object, shared: Shared, device: tuple[int, int], max_version: Any) -> object:
    """NumPy makes it, with a deleter in C, and never reads the data. Then it is relabelled."""
    capsule = np.asarray(_Lender(owner, shared)).__dlpack__(max_version=max_version)
    tensor = _tensor_in(capsule)
    (tensor.device_type, tensor.device_index), tensor.code = device, _code_of(shared.dtype)
    return capsule


def shared_by(capsule: object) -> Shared:
    """The capsule stays unused, so its memory lives for as long as it does."""
    tensor = _tensor_in(capsule)
    kind = tensor.code, tensor.bits, tensor.lanes
    dtypes = [x for x in all_dtypes() if (_code_of(x), 8 * x.itemsize, 1) == kind]
    expect(dtypes, "a supported dtype", f"DLPack's code, bits and lanes {kind}")
    shape = tuple(tensor.shape[: tensor.rank])
    steps = tensor.strides[: tensor.rank] if tensor.strides else ()
    strides = tuple(step * dtypes[0].itemsize for step in steps)
    return Shared(tensor.data or 0, tensor.offset, shape, dtypes[0], strides)


def is_dense(shared: Shared) -> bool:
    return bool(np.asarray(_Lender(None, shared._replace(address=1))).flags.c_contiguous)


def host_array(capsule: object) -> Array:
    """Unlike `np.from_dlpack`, this knows bfloat16."""
    shared = shared_by(capsule)
    if 0 in shared.shape:
        return np.empty(shared.shape, shared.dtype)
    return np.asarray(_Lender(capsule, shared, is_read_only=True)).view(shared.dtype)
