"""Lists the LLVM kernels of ops that reduce, sort or scan elements along axes."""

from pirlite.codegen.llvm.backend.entries import in_any_dtype, in_float32, plain
from pirlite.codegen.llvm.schedules import (
    argmax,
    reduction,
    rnn,
    scan,
    softmax,
    sort,
    topk,
)
from pirlite.codegen.llvm.schedules.pooling import PoolSchedule, WindowReductionSchedule
from pirlite.codegen.registry import ANY
from pirlite.dialects.pd_op.normalization import Softmax
from pirlite.dialects.pd_op.pooling import Pool2d
from pirlite.dialects.pd_op.recurrent import Rnn
from pirlite.dialects.pd_op.reductions import CumProd, CumSum, Reduction
from pirlite.dialects.pd_op.sorting import ArgMax, ArgSort, TopK

KERNELS = [
    plain(Pool2d, PoolSchedule, "NHWC", late=True),
    plain(Reduction, WindowReductionSchedule, ANY, in_float32(WindowReductionSchedule.accepts)),
    plain(Reduction, reduction.ReductionSchedule, ANY, reduction.ReductionSchedule.accepts),
    *in_any_dtype(scan.ScanSchedule, CumSum, CumProd),
    plain(Softmax, softmax.SoftmaxSchedule),
    *in_any_dtype(argmax.ArgMaxSchedule, ArgMax),
    *in_any_dtype(topk.TopKSchedule, TopK),
    *in_any_dtype(sort.SortSchedule, ArgSort, TopK),
    *in_any_dtype(rnn.RnnSchedule, Rnn),
]
