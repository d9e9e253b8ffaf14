"""This package generates kernels: `llvm` for the CPU and `c` for devices, which share the rest."""
