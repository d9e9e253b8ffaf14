"""Computes attention in one fused kernel, whose scores never leave the cache.

A task takes a panel of queries, with one query in each lane. So the softmax needs no reduction
across lanes, and the keys and values are read in place, as the rows of the two matrix products.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import attrs

from pirlite.codegen.arithmetic import dot
from pirlite.codegen.formulas import elementary
from pirlite.codegen.launch import KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.emitter import Lanes
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.gemm import Accumulators, RegisterTile
from pirlite.codegen.llvm.values import Floats, Index, Int, Vector
from pirlite.codegen.strides import broadcast_strides
from pirlite.dialects.composites import Attention
from pirlite.ir.sizes import ceil_div, maximum
from pirlite.runtime.dtypes import BOOL, FLOAT32, DType
from pirlite.runtime.tensor_type import Size

_RUN = 256
"""Long sums are split into runs of this length, or late terms would vanish beside a large total."""
_TENSORS = "queries", "keys", "values", "out"


@attrs.frozen
class AttentionForm:
    """The compile-time parameters of an attention kernel."""

    tile: RegisterTile
    batch_rank: int
    depth: Size
    out_depth: Size
    scale: float
    fill: float
    mask_dtype: DType | None
    has_one_mask_row: bool


class _Task:
    """Emits the steps of one task: scores, mask, softmax and the product with the values."""

    def __init__(self, k: KernelBuilder, fixed: AttentionForm) -> None:
        self.k, self.fixed, self.width = k, fixed, fixed.tile.columns
        self.offsets = range(0, self.width, k.lanes)
        self.tensors = dict(zip(_TENSORS, k.buffers(*_TENSORS), strict=True))
        self.mask, workspace = k.buffers("mask", "workspace")
        self.strides = {
            name: k.size_list(f"{name}_strides", fixed.batch_rank + 2)
            for name in (*_TENSORS, "mask")
        }
        self.batch_shape = k.size_list("batch_shape", fixed.batch_rank)
        self.depth, self.out_depth = (
            k.size("depth", fixed.depth),
            k.size("out_depth", fixed.out_depth),
        )
        self.rows, self.key_count, panel_rows, score_rows, room = k.sizes(
            "rows", "key_count", "panel_rows", "score_rows", "room"
        )
        self.panel = workspace + k.thread * room
        """The queries, and later the results, with a row for each feature."""
        self.scores = self.panel + panel_rows * self.width
        self.turned_mask = self.scores + score_rows * self.width
        self.totals = k.floats_on_stack(self.width)

    def run(self, task: Int) -> None:
        k, panels = self.k, (self.rows + (self.width - 1)) // self.width
        *self.batch, panel = k.unravel(
            task, [*self.batch_shape[1:], panels] * bool(self.batch_shape)
        )
        self.first = panel * self.width
        self.count = k.min(self.rows - self.first, self.width)

        def query(row: Int, at: Int, count: Int) -> Vector:
            return k.load(self.row_of("queries", row) + at, count)

        self.turn_queries(query, self.depth, self.panel)
        self.multiply(
            self.key_count,
            lambda key: self.row_of("keys", key),
            1,
            self.depth,
            self.panel,
            self.scores,
        )
        if self.fixed.mask_dtype and not self.fixed.has_one_mask_row:
            self.turn_queries(self.mask_at, self.key_count, self.turned_mask)
        self.exponentiate(self.mask_scores())
        values, step = self.row_of("values", 0), self.strides["values"][-2]
        self.multiply(self.out_depth, values.__add__, step, self.key_count, self.scores, self.panel)
        self.write()

    def offset_of(self, name: str, row: Index) -> Index:
        return dot([*self.batch, row], self.strides[name][:-1])

    def row_of(self, name: str, row: Index) -> Floats:
        return self.tensors[name] + self.offset_of(name, row)

    def mask_at(self, row: Index, key: Int, count: Index) -> Vector:
        """Loads mask elements as floats. A bool mask becomes ones and zeros."""
        k, dtype, step = self.k, self.fixed.mask_dtype or FLOAT32, self.strides["mask"][-1]
        lanes = Lanes(k, k.lanes)
        source = lanes.element(self.mask.ir, self.offset_of("mask", row) + key * step, dtype)
        loaded = lanes.load_one(source, dtype)
        if isinstance(count, Int):
            along = lanes.load(source, dtype, count * step)
            loaded = k.builder.select(step.equals(0).ir, loaded, along)
        return Vector(k.builder, lanes.convert(loaded, BOOL, FLOAT32) if dtype == BOOL else loaded)

    def turn_queries(
        self, read: Callable[[Int, Int, Int], Vector], length: Index, target: Floats
    ) -> None:
        """Transposes per-query rows so that each query has a lane. Spare lanes repeat the last."""
        k, last = self.k, self.first + self.count - 1
        for lane in k.range(0, self.width, k.lanes):
            for at in k.range(0, length, k.lanes):
                rows = (k.min(self.first + lane + row, last) for row in range(k.lanes))
                count = k.min(length - at, k.lanes)
                for row, vector in enumerate(k.transposed([read(x, at, count) for x in rows])):
                    k.store(target + ((at + row) * self.width + lane), vector)

    def multiply(
        self,
        rows: Index,
        row_at: Callable[[Int], Floats],
        step: Index,
        depth: Index,
        panel: Floats,
        target: Floats,
    ) -> None:
        k, tile = self.k, self.fixed.tile
        for top in k.range(0, rows, tile.rows):
            sums = Accumulators(k, tile, self.width)
            left = [row_at(k.min(top + row, rows - 1)) for row in range(tile.rows)]
            sums.add(left, panel, depth, step)
            sums.put(target + top * self.width, self.width, adds=False)

    def mask_scores(self) -> list[Vector]:
        """Scales and masks the scores in place, and returns each query's largest score.

        The maximum may skip a NaN, but that NaN still reaches the softmax's sum.
        """
        k, fixed = self.k, self.fixed
        largest = [k.variable(k.constant(-math.inf)) for _ in self.offsets]
        for key in k.range(0, self.key_count):
            for offset, best in zip(self.offsets, largest, strict=True):
                at = key * self.width + offset
                score = k.load(self.scores + at) * fixed.scale
                if fixed.mask_dtype:
                    is_shared = fixed.has_one_mask_row
                    mask = self.mask_at(0, key, 1) if is_shared else k.load(self.turned_mask + at)
                    if fixed.mask_dtype == BOOL:
                        score = k.select(mask > 0, score, score.like(fixed.fill))
                    else:
                        score += mask
                k.store(self.scores + at, score)
                best.value = k.select(score > best.value, score, best.value)
        return [best.value for best in largest]

    def exponentiate(self, largest: Sequence[Vector]) -> None:
        k = self.k
        totals = [k.variable(k.constant(0.0)) for _ in largest]
        for start in k.range(0, self.key_count, _RUN):
            parts = [k.variable(k.constant(0.0)) for _ in largest]
            for key in k.range(start, k.min(start + _RUN, self.key_count)):
                for offset, best, part in zip(self.offsets, largest, parts, strict=True):
                    at = self.scores + (key * self.width + offset)
                    k.store(at, power := k.apply(elementary.exp_of_negative, k.load(at) - best))
                    part.value += power
            for total, part in zip(totals, parts, strict=True):
                total.value += part.value
        for offset, total in zip(self.offsets, totals, strict=True):
            # With no keys the result is an empty sum.
            k.store(self.totals + offset, k.select(total.value < 1, k.constant(1.0), total.value))

    def write(self) -> None:
        k = self.k
        for lane in k.range(0, self.count, k.lanes):
            share = 1.0 / k.load(self.totals + lane)
            for at in k.range(0, self.out_depth, k.lanes):
                rows = (k.min(at + row, self.out_depth - 1) for row in range(k.lanes))
                square = [k.load(self.panel + (row * self.width + lane)) * share for row in rows]
                # The lanes past the last query repeat it, so they write the same numbers.
                for row, vector in enumerate(k.transposed(square)):
                    query = self.first + k.min(lane + row, self.count - 1)
                    k.store(self.row_of("out", query) + at, vector, self.out_depth - at)


def _attention(k: KernelBuilder, fixed: AttentionForm) -> None:
    steps = _Task(k, fixed)
    for task in k.tasks():
        steps.run(task)


class AttentionSchedule(PlainSchedule):
    def __init__(self, op: Attention, compile: Compiler) -> None:
        self.op, lanes = op, compile.target.lanes
        self.fixed = AttentionForm(
            RegisterTile.choose(compile.target, 2 * lanes),
            len(op.result.shape) - 2,
            op.queries.shape[-1],
            op.values.shape[-1],
            op.scale,
            op.fill,
            None if op.mask is None else op.mask.dtype,
            op.mask is not None and op.mask.shape[-2:-1] in ((), (1,)),
        )
        self.kernel = compile(_attention, self.fixed)

    @staticmethod
    def accepts(op: Attention) -> bool:
        return op.result.dtype == FLOAT32

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        op, fixed, tile = self.op, self.fixed, self.fixed.tile
        (queries, keys, values, *masks), rank = call.inputs, fixed.batch_rank + 2
        tensors = dict(zip(_TENSORS, (queries, keys, values, call.output), strict=True))
        strides = {
            f"{name}_strides": list(op.heads_first(broadcast_strides(x.shape, rank)))
            for name, x in tensors.items()
        }
        *batch, rows, out_depth = op.heads_first(call.output.shape)
        depth, key_count = queries.shape[-1], op.heads_first(values.shape)[-2]
        spare = max(tile.rows, tile.lanes)  # tiles and squares are written whole
        panel_rows = maximum(depth, out_depth) + spare
        score_rows = key_count + spare
        turns_mask = bool(masks) and not fixed.has_one_mask_row
        room = (panel_rows + score_rows * (1 + turns_mask)) * tile.columns
        yield self.kernel.launch(
            math.prod(batch) * ceil_div(rows, tile.columns),
            key_count * (depth + out_depth + 20) + 500,
            **tensors,
            **strides,
            mask=masks[0] if masks else 0,
            mask_strides=broadcast_strides(masks[0].shape if masks else (), rank),
            workspace=call.scratch((call.threads, room), FLOAT32),
            batch_shape=batch,
            depth=depth,
            out_depth=out_depth,
            rows=rows,
            key_count=key_count,
            panel_rows=panel_rows,
            score_rows=score_rows,
            room=room,
        )
