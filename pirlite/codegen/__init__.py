"""Generates kernels: `llvm` for the CPU, and `c` for devices. The two share the rest."""
