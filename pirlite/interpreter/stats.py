"""Re-exports `Stats` under the module name that stored pickles use."""

from pirlite.runtime.stats import Stats

__all__ = ["Stats"]
