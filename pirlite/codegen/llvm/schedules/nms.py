"""The kernels of Paddle's `nms` and ONNX's `NonMaxSuppression`, which give indices of boxes."""

import functools
from collections.abc import Iterator

import numpy as np

from pirlite.codegen.launch import Count, CountingSchedule, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.compaction import CompactingSchedule
from pirlite.codegen.llvm.schedules.kept_boxes import (
    Box,
    KeptBoxes,
    columns_for,
    in_first_lane,
    larger,
    paddle_box,
    paddle_suppresses,
    shared_sides,
    smaller,
)
from pirlite.codegen.llvm.schedules.ranking import Ranking, is_above, score_rank, trees_for
from pirlite.codegen.llvm.values import Condition, Floats, Int, Vector
from pirlite.dialects.onnx_ops import NonMaxSuppression
from pirlite.dialects.pd_op.detection import Nms
from pirlite.runtime.dtypes import FLOAT32, INT64, DType


def _suppress_in_order(k: KernelBuilder) -> None:
    """Emits Paddle's `nms` as one task. A box with no area neither suppresses nor is suppressed."""
    (boxes, threshold), (length,) = k.buffers("boxes", "threshold"), k.sizes("length")
    (survivors, total), kept = k.tables("survivors", "total"), KeptBoxes(k, length)
    suppresses = functools.partial(paddle_suppresses, k, k.broadcast(threshold), 0.0)

    def append(index: Int) -> None:
        survivors[total[0]] = index
        total[0] += 1

    total[0] = 0
    for index in k.range(0, length):
        box = paddle_box(k, boxes + index * 4, 0.0)
        for has_area in k.either(in_first_lane(box.area > 0)):
            if has_area:
                with kept.adding(box, suppresses):
                    append(index)
            else:
                append(index)


def _copy_indices(k: KernelBuilder) -> None:
    (survivors, out), (count,) = k.memories("survivors", "out"), k.sizes("count")
    k.copy_bytes(out, survivors, count * INT64.itemsize)


class NmsSchedule(PlainSchedule, CountingSchedule):
    def __init__(self, op: Nms, compile: Compiler) -> None:
        self.suppress, self.copy = compile(_suppress_in_order), compile(_copy_indices)

    @staticmethod
    def accepts(op: Nms) -> bool:
        return op.x.dtype == FLOAT32

    def count(self, call: KernelCall) -> Count:
        (boxes,), length = call.inputs, call.inputs[0].shape[0]
        survivors, total = call.scratch((length,), INT64), call.scratch((), INT64)
        launch = self.suppress.launch(
            1,
            200 * length,
            boxes=boxes,
            threshold=np.array(call.op.threshold, FLOAT32),
            length=length,
            survivors=survivors,
            total=total,
            columns=columns_for(call, length),
        )
        return Count([launch], total, {"survivors": survivors})

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        out = call.output
        yield self.copy.launch(1, out.size, out=out, count=out.size, **call.counted)


def _onnx_box(k: KernelBuilder, row: Floats) -> Box:
    """Loads a box, given as any two opposite corners, into every lane."""
    corners = [k.broadcast(row + at) for at in range(4)]
    left, top, right, bottom = (
        pick(k, corners[axis], corners[axis + 2]) for pick in (smaller, larger) for axis in (0, 1)
    )
    return Box(left, top, right, bottom, (right - left) * (bottom - top))


def _onnx_suppresses(k: KernelBuilder, limit: Vector, kept: Box, new: Box) -> Condition:
    """Tests whether the boxes' intersection over union exceeds `limit`. NaN does not suppress."""
    width, height = (larger(k, side, k.constant(0)) for side in shared_sides(k, kept, new))
    shared = width * height
    return shared / (kept.area + new.area - shared) > limit


def _suppress_by_score(k: KernelBuilder, most_dtype: DType, has_least: bool) -> None:
    """Emits ONNX's suppression, best score first. A task is one class of one image."""
    boxes, scores, limit = k.buffers("boxes", "scores", "limit")
    least = [score_rank(k, x) for x in k.buffer_list("least", has_least)]
    most = k.memories("most")[0].integer(0, most_dtype)
    survivors, counts = k.tables("survivors", "counts")
    classes, length = k.sizes("classes", "length")
    ranking, kept = Ranking(k, length), KeptBoxes(k, length)
    suppresses = functools.partial(_onnx_suppresses, k, k.broadcast(limit))

    def entry(task: Int, position: Int) -> tuple[Int, Condition]:
        rank = score_rank(k, scores + (task * length + position))
        return rank, is_above(rank, *least) if least else position >= 0

    for task in k.tasks():
        kept.clear()
        ranking.fill(functools.partial(entry, task))
        for index, trying in ranking.best_first(length):
            trying.leave_if(kept.count.value >= most)
            box = _onnx_box(k, boxes + (task // classes * length + index) * 4)
            with kept.adding(box, suppresses) as row:
                survivors[task * length + row] = index
        counts[task] = kept.count.value


def _list_selected(k: KernelBuilder) -> None:
    survivors, starts, out = k.tables("survivors", "starts", "out")
    classes, length = k.sizes("classes", "length")
    for task in k.tasks():
        image, label = k.unravel(task, [classes])
        for row in k.range(starts[task], starts[task + 1]):
            index = survivors[task * length + row - starts[task]]
            out[3 * row], out[3 * row + 1], out[3 * row + 2] = image, label, index


class OnnxNmsSchedule(CompactingSchedule):
    def __init__(self, op: NonMaxSuppression, compile: Compiler) -> None:
        super().__init__(op, compile)
        has_least = op.score_threshold is not None
        self.suppress = compile(_suppress_by_score, op.most_per_class.dtype, has_least)
        self.list_selected = compile(_list_selected)

    @staticmethod
    def accepts(op: NonMaxSuppression) -> bool:
        return op.boxes.dtype == FLOAT32

    def count(self, call: KernelCall) -> Count:
        boxes, scores, most, limit, *least = call.inputs
        images, classes, length = scores.shape
        counts = call.scratch((images, classes), INT64)
        survivors = call.scratch(scores.shape, INT64)
        launch = self.suppress.launch(
            images * classes,
            20 * length,
            boxes=boxes,
            scores=scores,
            most=most,
            limit=limit,
            least=least,
            trees=trees_for(call, length),
            columns=columns_for(call, length),
            survivors=survivors,
            counts=counts,
            classes=classes,
            length=length,
        )
        return self.summed(
            call, [launch], counts, survivors=survivors, classes=classes, length=length
        )

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        (images, classes, _), out = call.inputs[1].shape, call.output
        tasks = images * classes
        yield self.list_selected.launch(tasks, out.size // tasks, out=out, **call.counted)
