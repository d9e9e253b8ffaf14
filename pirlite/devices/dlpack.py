"""Makes and reads DLPack capsules, through which libraries share tensors without a copy."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from pirlite.runtime.dtypes import Array, DType, all_dtypes, is_bfloat16
from pirlite.runtime.errors import expect

HOST_TYPE, CUDA_TYPE, OPENCL_TYPE, MANAGED_TYPE = 1, 2, 4, 13
PINNED_HOST_TYPES = 3, 11
_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
_BFLOAT_CODE = 4
VERSION = 1, 0
_READ_ONLY, _IS_COPIED = 1, 2

# Private prototypes, since those of `ctypes.pythonapi` are shared with other libraries.
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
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


class _VersionedTensor(ctypes.Structure):
    """In another major version, only the fields up to `flags` are sure to be there."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    )


class Shared(NamedTuple):
    """A description of the tensor in a DLPack capsule."""

    address: int
    offset: int
    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...]
    """In bytes. Empty means contiguous."""
    device: tuple[int, int]
    """DLPack's type, and an index."""
    is_read_only: bool = False
    is_copy: bool = False
    """Whether the producer copied the tensor for this exchange, so that only the consumer has it.
    """


class _Lender:
    """Presents an address to NumPy as an array, and keeps the memory's owner alive."""

    def __init__(self, owner: object, shared: Shared) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (shared.address + shared.offset, shared.is_read_only),
            "shape": shared.shape,
            "strides": shared.strides or None,
            "typestr": f"={'i' if shared.dtype.itemsize > 1 else 'u'}{shared.dtype.itemsize}",
        }


def _code_of(dtype: DType) -> int:
    return _BFLOAT_CODE if is_bfloat16(dtype) else _CODES[dtype.kind]


def _contents_of(capsule: object) -> tuple[_DLTensor, _VersionedTensor | None]:
    name = _name_of(capsule) if type(capsule).__name__ == "PyCapsule" else None
    is_fresh = name in (b"dltensor", b"dltensor_versioned")
    expect(is_fresh, "a DLPack capsule that has not been used", repr(capsule))
    if name == b"dltensor":
        return _DLTensor.from_address(_pointer_in(capsule, name)), None
    versioned = _VersionedTensor.from_address(_pointer_in(capsule, name))
    found = f"version {versioned.major}.{versioned.minor}"
    expect(versioned.major == VERSION[0], f"DLPack's version {VERSION[0]}", found)
    return versioned.tensor, versioned


def capsule_of(owner: object, shared: Shared, max_version: Any) -> object:
    """Returns a DLPack capsule for the tensor, which keeps `owner` alive.

    NumPy makes the capsule, with a deleter in C, and never reads the data. The capsule's device and
    dtype are then overwritten.
    """
    capsule = np.asarray(_Lender(owner, shared)).__dlpack__(max_version=max_version)
    tensor, versioned = _contents_of(capsule)
    (tensor.device_type, tensor.device_index), tensor.code = shared.device, _code_of(shared.dtype)
    if versioned and shared.is_copy:
        versioned.flags |= _IS_COPIED
    return capsule


def shared_by(capsule: object) -> Shared:
    """Describes a capsule's tensor. The capsule is not consumed, so it still owns the memory."""
    tensor, versioned = _contents_of(capsule)
    kind = tensor.code, tensor.bits, tensor.lanes
    dtypes = [x for x in all_dtypes() if (_code_of(x), 8 * x.itemsize, 1) == kind]
    expect(dtypes, "a supported dtype", f"DLPack's code, bits and lanes {kind}")
    shape = tuple(tensor.shape[: tensor.rank])
    steps = tensor.strides[: tensor.rank] if tensor.strides else ()
    strides = tuple(step * dtypes[0].itemsize for step in steps)
    flags = versioned.flags if versioned else 0
    return Shared(
        tensor.data or 0,
        tensor.offset,
        shape,
        dtypes[0],
        strides,
        (tensor.device_type, tensor.device_index),
        is_read_only=bool(flags & _READ_ONLY),
        is_copy=bool(flags & _IS_COPIED),
    )


def is_dense(shared: Shared) -> bool:
    return bool(np.asarray(_Lender(None, shared._replace(address=1))).flags.c_contiguous)


def host_array(capsule: object, shared: Shared) -> Array:
    """Returns a read-only view of a host capsule. Unlike `np.from_dlpack`, it knows bfloat16."""
    return np.asarray(_Lender(capsule, shared._replace(is_read_only=True))).view(shared.dtype)
