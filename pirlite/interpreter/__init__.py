"""This package runs lowered programs: it builds their host functions and does Python's steps."""
