"""Element types, and the rules for converting between them."""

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
"""The real dtypes, which generated kernels, devices and ONNX files have too."""
EVERY_DTYPE_NAME = SHORT_DTYPE_NAMES | {"complex64": "c64", "complex128": "c128"}


def as_dtype(spec: Any) -> DType:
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
    """The real ones."""
    return list(map(as_dtype, SHORT_DTYPE_NAMES))


@functools.lru_cache
def name_of(dtype: DType) -> str:
    """NumPy works it out anew each time."""
    return dtype.name


def is_bfloat16(dtype: DType) -> bool:
    return name_of(dtype) == "bfloat16"


def kind_of(dtype: DType) -> str:
    """NumPy's letter: b, i, u, f or c. NumPy itself does not know that bfloat16 is a float."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def real_dtype(dtype: DType) -> DType:
    """That of each part of a complex number. A real dtype stays."""
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def is_half(dtype: DType) -> bool:
    return name_of(dtype) in ("float16", "bfloat16")


def is_subnormal(x: Array) -> Array:
    """For each element of float32 or float64."""
    smallest = np.finfo(x.dtype).smallest_normal
    mask: Array = (x < smallest) & (x > -smallest) & (x != 0)
    return mask


def widened(x: Array) -> Array:
    """The 16-bit floats are computed in float32, and rounded once at the end of each op."""
    return x.astype(FLOAT32) if is_half(x.dtype) else x


def is_python_float(given: object, array: Array) -> bool:
    """Whether the array was made of Python's floats, which stand for float32."""
    is_numpy = isinstance(given, np.generic)  # NumPy's float64 is a subclass of `float`
    return isinstance(given, list | tuple | float) and not is_numpy and array.dtype.kind == "f"


def converted(values: Any, dtype: DType) -> Array:
    """Numbers in another dtype. A float truncates and saturates to an integer; NaN gives 0."""
    array = widened(np.asarray(values))
    with np.errstate(all="ignore"):
        if array.dtype.kind != "f" or dtype.kind not in "iu":
            return array.astype(dtype)
        limits, whole = np.iinfo(dtype), np.trunc(array.astype(FLOAT64))
        # The largest int64 is no float, but the number after it is.
        is_over = whole >= float(limits.max + 1)
        inside = np.where(is_over | np.isnan(whole), 0, np.maximum(whole, limits.min))
        return np.where(is_over, dtype.type(limits.max), inside.astype(dtype))


def fitted(numbers: Any, dtype: DType) -> Array:
    """Python numbers as an array. Floats may round, but no integer may change."""
    with np.errstate(all="ignore"):
        array = np.asarray(numbers).astype(dtype)
    if kind_of(dtype) in "biu" and not np.array_equal(array, np.array(numbers, object)):
        raise mismatch(f"numbers that fit {dtype}", reprlib.repr(numbers))
    return array
