"""Generates CPU kernels with LLVM. Nothing imports this below `opt=2`."""
