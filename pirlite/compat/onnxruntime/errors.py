"""Defines ONNX Runtime's exception classes. Each is also a `PirliteError`."""

from pirlite.runtime.errors import PirliteError


class Fail(PirliteError):
    """A model cannot be compiled, or an op fails in a call."""


class InvalidArgument(PirliteError):
    """A feed has the wrong name, dtype or shape, or an output has an unknown name."""


class NoSuchFile(PirliteError):
    """There is no model at the path."""


class InvalidProtobuf(PirliteError):
    """The file is not an ONNX model."""


class NotImplemented(PirliteError):
    """Never raised, like the classes below. Packages name them in `except` clauses."""


class InvalidGraph(PirliteError):
    pass


class RuntimeException(PirliteError):
    pass


class EPFail(PirliteError):
    pass


def lacking(name: str) -> AttributeError:
    """Returns the error for a part of ONNX Runtime's API that the stand-in does not have."""
    return AttributeError(f"pirlite's stand-in for onnxruntime has no {name!r}")
