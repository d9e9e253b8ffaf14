"""The name under which stored pickles know `Stats`."""

from pirlite.runtime.stats import Stats

__all__ = ["Stats"]
