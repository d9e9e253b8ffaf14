"""Kernels for devices, as source in C, OpenCL C or CUDA. All three share every schedule."""
