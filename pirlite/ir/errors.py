"""The name under which stored pickles and tracebacks know pirlite's exceptions."""

from pirlite.runtime.errors import PirliteError, ShapeError

__all__ = ["PirliteError", "ShapeError"]
