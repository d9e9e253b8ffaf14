"""It defines nothing, since Python runs it once more if it is imported under `onnxruntime`."""

from pirlite.compat.onnxruntime.errors import *  # noqa: F403
