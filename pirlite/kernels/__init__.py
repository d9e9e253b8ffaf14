"""This package keeps an import path of the released manual. Kernels are in `pirlite.codegen`."""
