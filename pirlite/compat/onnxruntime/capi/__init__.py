"""Packages import ONNX Runtime's errors from here."""

from pirlite.compat.onnxruntime.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
