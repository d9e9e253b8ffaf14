"""This module defines the element types, and the rules for converting between them."""

import functools
import reprlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pirlite.runtime.errors import mismatch, unknown
from pirlite.runtime.interruptions import reraise_interruption

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

BOOL, INT32, INT64 = np.dtype("bool"), np.dtype("int32"), np.dtype("int64")
FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")

SHORT_DTYPE_NAMES = {
    "bool": "i1",
    "int8": "i8",
    "uint8": "ui8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
}
"""The text form's name for each real dtype. Generated kernels, devices and ONNX have these too."""
EVERY_DTYPE_NAME = SHORT_DTYPE_NAMES | {"complex64": "c64", "complex128": "c128"}


def as_dtype(spec: Any) -> DType:
    """Converts a name or a dtype to a supported NumPy dtype, or raises `PirliteError`."""
    if isinstance(spec, str) and spec == "bfloat16":
        import ml_dtypes  # it takes longer to load than all of pirlite

        spec = ml_dtypes.bfloat16
    try:
        # NumPy reads None as float64.
        name = None if spec is None else name_of(np.dtype(spec))
    except (TypeError, ValueError, SyntaxError) as error:
        reraise_interruption(error)
        name = None
    if name not in EVERY_DTYPE_NAME:
        raise unknown("dtype", str(spec), EVERY_DTYPE_NAME)
    return np.dtype(name)


def all_dtypes() -> list[DType]:
    """Returns the supported dtypes, except the complex ones."""
    return list(map(as_dtype, SHORT_DTYPE_NAMES))


@functools.lru_cache
def name_of(dtype: DType) -> str:
    """Returns `dtype.name`, cached because NumPy computes it anew each time."""
    return dtype.name


def is_bfloat16(dtype: DType) -> bool:
    return name_of(dtype) == "bfloat16"


def kind_of(dtype: DType) -> str:
    """Returns the dtype's kind: b, i, u, f or c. Unlike `dtype.kind`, it is "f" for bfloat16."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def real_dtype(dtype: DType) -> DType:
    """Returns the dtype of a complex number's parts. A real dtype is returned as it is."""
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def is_half(dtype: DType) -> bool:
    return name_of(dtype) in ("float16", "bfloat16")


def is_subnormal(x: Array) -> Array:
    """Returns a mask of the subnormal elements of a float32 or float64 array."""
    smallest = np.finfo(x.dtype).smallest_normal
    mask: Array = (x < smallest) & (x > -smallest) & (x != 0)
    return mask


def widened(x: Array) -> Array:
    """Casts 16-bit floats to float32. Ops compute in that, and round once at the end."""
    return x.astype(FLOAT32) if is_half(x.dtype) else x


def is_python_float(given: object, array: Array) -> bool:
    """Whether the array was made of Python's floats, which stand for float32."""
    is_numpy = isinstance(given, np.generic)  # NumPy's float64 is a subclass of `float`
    return isinstance(given, list | tuple | float) and not is_numpy and array.dtype.kind == "f"


def converted(values: Any, dtype: DType) -> Array:
    """Casts numbers to a dtype. Float to integer truncates and saturates, and NaN gives 0."""
    array = widened(np.asarray(values))
    with np.errstate(all="ignore"):
        if array.dtype.kind != "f" or dtype.kind not in "iu":
            return array.astype(dtype)
        limits, whole = np.iinfo(dtype), np.trunc(array.astype(FLOAT64))
        # A float64 cannot hold the largest int64 exactly, but can hold that number plus 1.
        is_over = whole >= float(limits.max + 1)
        inside = np.where(is_over | np.isnan(whole), 0, np.maximum(whole, limits.min))
        return np.where(is_over, dtype.type(limits.max), inside.astype(dtype))


def fitted(numbers: Any, dtype: DType) -> Array:
    """Converts Python numbers to an array. Floats may round, but an integer dtype must be exact."""
    with np.errstate(all="ignore"):
        array = np.asarray(numbers).astype(dtype)
    if kind_of(dtype) in "biu" and not np.array_equal(array, np.array(numbers, object)):
        raise mismatch(f"numbers that fit {dtype}", reprlib.repr(numbers))
    return array
