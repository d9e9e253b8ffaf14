"""The pd_op dialect: Paddle's ops, a file for each family."""

from pirlite.dialects.pd_op import (
    activations,
    arithmetic,
    convolution,
    creation,
    fusion,
    io,
    matmul,
    normalization,
    pooling,
    resize,
    shapes,
)

__all__ = [
    "activations",
    "arithmetic",
    "convolution",
    "creation",
    "fusion",
    "io",
    "matmul",
    "normalization",
    "pooling",
    "resize",
    "shapes",
]
