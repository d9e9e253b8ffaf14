"""Compiles the kernels that users write for their own ops.

This package is a layer over `KernelBuilder` that checks types, scopes and indices.
`docs/own-kernels.md` describes all that is public.
"""
