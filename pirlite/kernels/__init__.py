"""Only an import path that the released manual uses. Kernels are in `pirlite.codegen`."""
