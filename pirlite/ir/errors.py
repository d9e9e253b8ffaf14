"""This module re-exports the exceptions under the path that stored pickles and tracebacks use."""

from pirlite.runtime.errors import PirliteError, ShapeError

__all__ = ["PirliteError", "ShapeError"]
