"""This package converts pirlite's ops to ONNX nodes. Importing it registers every converter."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
