"""This module converts the legacy ops of object detectors."""

from typing import Any

from pirlite.dialects.pd_op.detection import MulticlassNms3
from pirlite.formats.paddle_legacy.operation import Operation, converts
from pirlite.formats.paddle_legacy.renaming import fields_for, renames

renames("box_coder", gives="OutputBox")
renames("deformable_conv deformable_conv_v1", "deformable_conv", x="Input", gives="Output")
renames(
    "distribute_fpn_proposals",
    gives="MultiFpnRois MultiLevelRoIsNum RestoreIndex",
    defaults={"pixel_offset": True},
)
renames(
    "generate_proposals_v2",
    "generate_proposals",
    pre_nms_top_n="pre_nms_topN",
    post_nms_top_n="post_nms_topN",
    gives="RpnRois RpnRoiProbs RpnRoisNum",
    defaults={"pixel_offset": True},
)
renames("matrix_nms", gives="Out Index RoisNum")
renames(
    "multiclass_nms2 multiclass_nms3",
    "multiclass_nms3",
    gives="Out Index NmsRoisNum",
    defaults={"background_label": 0},
)
renames("nms", x="Boxes", threshold="iou_threshold", gives="KeepBoxesIdxs")
renames("prior_box", gives="Boxes Variances", defaults={"flip": True, "clip": True})
renames("roi_align", boxes="ROIs", boxes_num="RoisNum", defaults={"aligned": False})
renames("roi_pool psroi_pool", boxes="ROIs", boxes_num="RoisNum")
renames("yolo_box", gives="Boxes Scores")


@converts("multiclass_nms")
def multiclass_nms(op: Operation) -> Any:
    """Converts the first version of the op, which gives `[[-1]]` if it finds nothing."""
    b, fields = op.b, {"background_label": 0} | fields_for(op, MulticlassNms3)
    rows, *_ = b.op(MulticlassNms3, **fields)
    return b.if_(b.shape64(rows)[0] > 0, lambda: rows, lambda: b.full([1, 1], -1, rows.dtype))
