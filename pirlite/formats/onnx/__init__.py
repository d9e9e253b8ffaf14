"""This package imports and exports ONNX models.

`reader.py` imports, using the converters in `importers/`. `model.py` exports, using those in
`ops/`.
"""
