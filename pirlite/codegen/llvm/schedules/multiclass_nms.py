"""The kernels of `multiclass_nms3` for float32 boxes, with a task for each class of each image.

A class lists its surviving boxes by falling score, so an image's best are a prefix of each list.
"""

import functools
from collections.abc import Iterator

import numpy as np

from pirlite.codegen.launch import Count, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.compaction import CompactingSchedule
from pirlite.codegen.llvm.schedules.kept_boxes import (
    KeptBoxes,
    columns_for,
    paddle_box,
    paddle_suppresses,
)
from pirlite.codegen.llvm.schedules.ranking import Ranking, is_above, score_rank, trees_for
from pirlite.codegen.llvm.values import Condition, Int
from pirlite.dialects.pd_op.detection import MulticlassNms3
from pirlite.ir.sizes import LARGEST_SIZE, minimum
from pirlite.runtime.dtypes import FLOAT32, INT32, INT64


def _suppress_classes(k: KernelBuilder, pixel: float) -> None:
    boxes, scores, thresholds = k.buffers("boxes", "scores", "thresholds")
    survivors, counts = k.tables("survivors", "counts")
    classes, length, capacity = k.sizes("classes", "length", "capacity")
    background, most_tried = k.sizes("background", "most_tried")
    least, first_limit, eta = (
        score_rank(k, thresholds),
        *(k.broadcast(thresholds + x) for x in (1, 2)),
    )
    ranking, kept, limit = Ranking(k, length), KeptBoxes(k, capacity), k.variable(first_limit)

    def entry(task: Int, position: Int) -> tuple[Int, Condition]:
        rank = score_rank(k, scores + (task * length + position))
        return rank, is_above(rank, least)

    for task in k.tasks():
        image, label = k.unravel(task, [classes])
        kept.clear()
        limit.value = first_limit
        with k.when(label.differs(background)):
            ranking.fill(functools.partial(entry, task))
            for index, trying in ranking.best_first(most_tried):
                trying.leave_if(kept.count.value >= capacity)
                box = paddle_box(k, boxes + (image * length + index) * 4, pixel)
                suppresses = functools.partial(paddle_suppresses, k, now := limit.value, pixel)
                with kept.adding(box, suppresses) as row:
                    survivors[task * capacity + row] = index
                    limit.value = k.select((eta < 1) & (now > 0.5), now * eta, now)
        counts[task] = kept.count.value


def _keep_best(k: KernelBuilder) -> None:
    """Emits the kernel that trims each image's class lists to its `most` best boxes in all."""
    (scores,), (survivors, counts) = k.buffers("scores"), k.tables("survivors", "counts")
    classes, length, capacity, most = k.sizes("classes", "length", "capacity", "most")
    ranking = Ranking(k, classes * capacity)

    def entry(image: Int, position: Int) -> tuple[Int, Condition]:
        label, row = k.unravel(position, [capacity])
        own, rank = image * classes + label, k.variable(k.integer(0))
        with k.when(is_filled := row < counts[own]):
            rank.value = score_rank(k, scores + (own * length + survivors[own * capacity + row]))
        return rank.value, is_filled

    for image in k.tasks():
        ranking.fill(functools.partial(entry, image))
        for label in k.range(0, classes):
            counts[image * classes + label] = 0
        for position, _ in ranking.best_first(most):
            counts[image * classes + position // capacity] += 1


def _list_detections(k: KernelBuilder) -> None:
    """Emits the kernel that writes the surviving boxes to the results. A task is an image."""
    boxes, scores, rows = k.buffers("boxes", "scores", "rows")
    indices, totals = k.memories("indices", "totals")
    survivors, starts = k.tables("survivors", "starts")
    classes, length, capacity = k.sizes("classes", "length", "capacity")
    for image in k.tasks():
        first = image * classes
        totals.set_integer(image, starts[first + classes] - starts[first], INT32)
        for own in k.range(first, first + classes):
            for row in k.range(starts[own], starts[own + 1]):
                index = survivors[own * capacity + row - starts[own]]
                box, target = image * length + index, rows + row * 6
                k.store(target, k.to_floats(own - first), 1)
                k.copy_one(target + 1, scores + (own * length + index))
                k.store(target + 2, k.load(boxes + box * 4, 4), 4)
                indices.set_integer(row, box, INT32)


def _as_limit(top_k: int) -> int:
    return LARGEST_SIZE if top_k < 0 else min(top_k, LARGEST_SIZE)


class MulticlassNmsSchedule(CompactingSchedule):
    def __init__(self, op: MulticlassNms3, compile: Compiler) -> None:
        super().__init__(op, compile)
        self.suppress = compile(_suppress_classes, float(not op.normalized))
        self.keep_best, self.list_detections = compile(_keep_best), compile(_list_detections)

    @staticmethod
    def accepts(op: MulticlassNms3) -> bool:
        """Accepts float32 boxes, but not polygons or the form with `rois_num`."""
        return op.rois_num is None and op.bboxes.dtype == FLOAT32 and op.bboxes.shape[2] == 4

    def count(self, call: KernelCall) -> Count:
        op, (boxes, scores) = call.op, call.inputs
        images, classes, length = scores.shape
        most_tried, most = minimum(length, _as_limit(op.nms_top_k)), _as_limit(op.keep_top_k)
        capacity = minimum(most_tried, most)
        counts = call.scratch((images, classes), INT64)
        survivors = call.scratch((images, classes, capacity), INT64)
        lists = {"scores": scores, "survivors": survivors}
        sizes = {"classes": classes, "length": length, "capacity": capacity}
        shared = lists | sizes
        suppress = self.suppress.launch(
            images * classes,
            8 * length + 200 * capacity,
            boxes=boxes,
            thresholds=np.array([op.score_threshold, op.nms_threshold, op.nms_eta], FLOAT32),
            background=op.background_label,
            most_tried=most_tried,
            trees=trees_for(call, length),
            columns=columns_for(call, capacity),
            counts=counts,
            **shared,
        )
        launches = [suppress]
        if op.keep_top_k >= 0:
            trees, cycles = trees_for(call, classes * capacity), 30 * classes * capacity
            launches.append(
                self.keep_best.launch(
                    images, cycles, trees=trees, counts=counts, most=most, **shared
                )
            )
        return self.summed(call, launches, counts, boxes=boxes, **shared)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        rows, indices, totals = call.outputs
        cycles = 4 * rows.size // totals.size
        yield self.list_detections.launch(
            totals.size, cycles, rows=rows, indices=indices, totals=totals, **call.counted
        )
