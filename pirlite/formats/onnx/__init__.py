"""ONNX. `reader.py` imports it with `importers/`, and `model.py` exports it with `ops/`."""
