"""Lists the LLVM kernels of ops whose result sizes depend on data."""

from pirlite.codegen.llvm.backend.entries import in_any_dtype
from pirlite.codegen.llvm.schedules import masks, multiclass_nms, nms
from pirlite.dialects.onnx_ops import NonMaxSuppression
from pirlite.dialects.pd_op.detection import MulticlassNms3, Nms
from pirlite.dialects.pd_op.gathering import MaskedSelect, Nonzero

KERNELS = [
    *in_any_dtype(masks.NonzeroSchedule, Nonzero),
    *in_any_dtype(masks.MaskedSelectSchedule, MaskedSelect),
    *in_any_dtype(multiclass_nms.MulticlassNmsSchedule, MulticlassNms3),
    *in_any_dtype(nms.NmsSchedule, Nms),
    *in_any_dtype(nms.OnnxNmsSchedule, NonMaxSuppression),
]
