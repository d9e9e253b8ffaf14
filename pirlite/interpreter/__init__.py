"""Runs lowered programs: it builds their host functions, and does the steps that need Python."""
