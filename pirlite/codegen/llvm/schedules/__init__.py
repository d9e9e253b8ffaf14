"""The CPU kernels of the built-in ops, with one module for each kind of kernel.

A module has a function that emits the kernel from compile-time parameters, and a schedule that
turns the sizes of one call into launches of that kernel.
"""
