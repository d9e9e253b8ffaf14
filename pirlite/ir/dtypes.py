"""Element types, and the rules for converting between them."""

import reprlib
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from pirlite.ir.errors import mismatch, unknown

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

BOOL, INT32, INT64 = np.dtype("bool"), np.dtype("int32"), np.dtype("int64")
FLOAT16, BFLOAT16 = np.dtype("float16"), np.dtype(ml_dtypes.bfloat16)
FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")

SHORT_DTYPE_NAMES: dict[DType, str] = {
    BOOL: "i1",
    np.dtype("int8"): "i8",
    np.dtype("uint8"): "ui8",
    np.dtype("int16"): "i16",
    INT32: "i32",
    INT64: "i64",
    FLOAT16: "f16",
    BFLOAT16: "bf16",
    FLOAT32: "f32",
    FLOAT64: "f64",
}


def as_dtype(spec: Any) -> DType:
    try:
        # NumPy reads None as float64.
        dtype: DType | None = None if spec is None else np.dtype(spec).newbyteorder("=")
    except (TypeError, ValueError, SyntaxError):
        dtype = None
    if dtype is None or dtype not in SHORT_DTYPE_NAMES:
        raise unknown("dtype", str(spec), map(str, SHORT_DTYPE_NAMES))
    return np.dtype(dtype.name)


def kind_of(dtype: DType) -> str:
    """NumPy's letter: b, i, u or f. NumPy itself does not know that bfloat16 is a float."""
    return "f" if dtype == BFLOAT16 else dtype.kind


def is_half(dtype: DType) -> bool:
    return dtype in (FLOAT16, BFLOAT16)


def widened(x: Array) -> Array:
    """The 16-bit floats are computed in float32, and rounded once at the end of each op."""
    return x.astype(FLOAT32) if is_half(x.dtype) else x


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
    if kind_of(dtype) != "f" and not np.array_equal(array, np.array(numbers, object)):
        raise mismatch(f"numbers that fit {dtype}", reprlib.repr(numbers))
    return array
