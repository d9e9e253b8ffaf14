"""ONNX export. Only `model.py` needs the onnx package."""
