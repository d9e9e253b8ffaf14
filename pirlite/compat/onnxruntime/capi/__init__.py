"""This package has the path from which other packages import ONNX Runtime's errors."""

from pirlite.compat.onnxruntime.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
