"""The ops. Importing this package registers them all."""

from pirlite.dialects import builtin, cf, custom_engine, extern, kernel, pd_op

__all__ = ["builtin", "cf", "custom_engine", "extern", "kernel", "pd_op"]
