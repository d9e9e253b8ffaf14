"""Generates CPU kernels with LLVM. Nothing imports this package below `opt=2`."""
