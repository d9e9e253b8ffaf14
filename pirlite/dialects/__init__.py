"""The ops. Importing this package registers them all."""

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
