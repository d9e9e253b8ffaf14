"""The entries of ops that reduce or order elements along axes."""

from pirlite.codegen.llvm.backend.entries import in_any_dtype, in_float32, plain
from pirlite.codegen.llvm.schedules import (
    argmax,
    softmax,
    topk,
)
from pirlite.codegen.llvm.schedules.pooling import PoolSchedule, ReductionSchedule
from pirlite.codegen.registry import ANY
from pirlite.dialects.pd_op.normalization import Softmax
from pirlite.dialects.pd_op.pooling import Pool2d
from pirlite.dialects.pd_op.reductions import Reduction
from pirlite.dialects.pd_op.sorting import ArgMax, TopK

KERNELS = [
    plain(Pool2d, PoolSchedule, "NHWC", late=True),
    plain(Reduction, ReductionSchedule, ANY, in_float32(ReductionSchedule.accepts)),
    plain(Softmax, softmax.SoftmaxSchedule),
    *in_any_dtype(argmax.ArgMaxSchedule, ArgMax),
    *in_any_dtype(topk.TopKSchedule, TopK),
]
