"""A file for each kind of kernel.

Each has a function that writes the kernel from what the program fixes, and a schedule that
turns the sizes of one call into launches of it.
"""
