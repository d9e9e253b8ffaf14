"""This package generates device kernels in C, OpenCL C or CUDA, which share every schedule."""
