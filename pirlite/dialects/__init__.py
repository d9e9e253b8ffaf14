"""The ops. Importing this package registers them all."""

from pirlite.dialects import builtin, cf, custom_engine, pd_op
from pirlite.dialects import kernel  # isort: skip (it derives an op from each of the above)

__all__ = ["builtin", "cf", "custom_engine", "kernel", "pd_op"]
