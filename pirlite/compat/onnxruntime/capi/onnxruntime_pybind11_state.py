"""Re-exports ONNX Runtime's exception classes.

They are defined elsewhere, since Python runs this module again if it is imported under
`onnxruntime`.
"""

from pirlite.compat.onnxruntime.errors import *  # noqa: F403
