"""This package has the schedules for devices, with a module for each kind of kernel.

A kernel works for any block size that is a power of two, down to one thread. All sizes are
arguments, so that few kernels are compiled. No thread leaves early, since all must reach each
barrier.
"""
