"""This package builds programs: op methods, in-place writes, and tracing of `if` and `while`."""
