"""Builds a model as a shared library for C callers, and loads such a library into Python."""
