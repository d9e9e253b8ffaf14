"""Builds programs: a method for each op, writes in place, and the tracing of `if` and `while`."""
