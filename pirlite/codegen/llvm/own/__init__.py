"""Kernels that users write for their own ops. `docs/own-kernels.md` describes all that is public.

It is a layer over `KernelBuilder` that checks types, scopes and indices.
"""
