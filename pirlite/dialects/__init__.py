"""This package defines every built-in op. Importing the package registers them all."""

from pirlite.dialects import (
    builtin,
    cf,
    composites,
    custom_engine,
    extern,
    kernel,
    onnx_ops,
    pd_op,
    quantized,
    rank_guesses,
)

__all__ = [
    "builtin",
    "cf",
    "composites",
    "custom_engine",
    "extern",
    "kernel",
    "onnx_ops",
    "pd_op",
    "quantized",
    "rank_guesses",
]
