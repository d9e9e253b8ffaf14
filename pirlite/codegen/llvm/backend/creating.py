"""Lists the LLVM kernels of ops that create a tensor: fills, ranges and random numbers."""

from pirlite.codegen.llvm.backend.entries import in_any_dtype
from pirlite.codegen.llvm.schedules import (
    creation,
    float_ranges,
)
from pirlite.dialects.pd_op.creation import Arange, FullLike, FullWithTensor
from pirlite.dialects.pd_op.random import Gaussian

KERNELS = [
    *in_any_dtype(creation.FillSchedule, FullWithTensor, FullLike),
    *in_any_dtype(creation.GaussianSchedule, Gaussian),
    *in_any_dtype(creation.ArangeSchedule, Arange),
    *in_any_dtype(float_ranges.FloatArangeSchedule, Arange),
]
