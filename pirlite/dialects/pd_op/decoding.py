"""These ops find the best sequence of tags or tokens."""

from typing import ClassVar

import numpy as np

from pirlite.dialects.samples import Samples, fed, weight
from pirlite.ir.fields import Indices
from pirlite.ir.op import Op
from pirlite.ir.sizes import ensured
from pirlite.ir.types import Type, expect_float, expect_one_dtype, expect_rank, same_shape
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import INT64, Array, widened
from pirlite.runtime.errors import expect
from pirlite.runtime.tensor_type import TensorType


class GatherTree(Op, name="pd_op.gather_tree"):
    """The full token sequence of each beam of a beam search, traced back through `parents`.

    `ids` and `parents` are [steps, batch, beams].
    """

    ids: Indices
    parents: Indices

    def infer(self, ids: TensorType, parents: TensorType) -> TensorType:
        expect_one_dtype(ids, parents)
        expect_rank("ids", ids, 3)
        return ids.with_shape(same_shape("ids and parents", ids.shape, parents.shape))

    def reference(self, ids: Array, parents: Array) -> Array:
        result, (_, batch, width) = np.empty_like(ids), ids.shape
        rows, beams = np.indices((batch, width) if ids.size else (0, 0))
        for step in reversed(range(len(ids) if ids.size else 0)):
            for beam in (beams.min(), beams.max()):
                expect(0 <= beam < width, f"parents from 0 to {width - 1}", beam)
            result[step], beams = ids[step, rows, beams], parents[step, rows, beams]
        return result

    @staticmethod
    def samples() -> Samples:
        parents = [[[0, 0]], [[1, 0]], [[1, 1]]]
        yield {"ids": fed(3, 1, 2, dtype="int64"), "parents": parents}


class ViterbiDecode(Op, name="pd_op.viterbi_decode"):
    """The score and the tags of each sequence's best path, by the Viterbi algorithm.

    Paths are padded with zeros to the longest length. With `include_bos_eos_tag`, the last row of
    the transitions scores the start of a path, and the row before it scores the end.
    """

    SIZES_DEPEND_ON_DATA: ClassVar[bool] = True

    potentials: Value
    transition_params: Value
    lengths: Indices
    include_bos_eos_tag: bool = True

    def infer(
        self, potentials: TensorType, transitions: TensorType, lengths: TensorType
    ) -> list[Type]:
        expect_float(potentials)
        expect_one_dtype(potentials, transitions)
        expect_rank("potentials", potentials, 3)
        batch, steps, tags = potentials.shape
        tags, _ = same_shape("transitions and the tags", transitions.shape, (tags, tags))
        (batch,) = same_shape("lengths and the batch", lengths.shape, (batch,))
        least = 1 + self.include_bos_eos_tag
        expect(tags is None or ensured(tags >= least), f"at least {least} tags", tags)
        expect(steps is None or ensured(steps > 0), "at least one step", potentials)
        return [potentials.with_shape((batch,)), TensorType((batch, None), INT64)]

    def reference(self, potentials: Array, transitions: Array, lengths: Array) -> list[Array]:
        steps, longest = widened(potentials), lengths.max(initial=0)
        for length in (lengths.min(initial=0), longest):
            expect(0 <= length <= steps.shape[1], f"lengths from 0 to {steps.shape[1]}", length)
        moves, origins = widened(transitions), []
        scores = steps[:, 0] + moves[-1] if self.include_bos_eos_tag else steps[:, 0]
        for step in range(1, longest):
            table, is_running = scores[..., None] + moves, step < lengths[:, None]
            origins.append(np.where(is_running, table.argmax(1), np.arange(len(moves))))
            scores = np.where(is_running, table.max(1) + steps[:, step], scores)
        if self.include_bos_eos_tag:
            scores = np.where(lengths[:, None] > 0, scores + moves[-2], scores)
        tags = [scores.argmax(1)]
        for origin in reversed(origins):
            tags.append(origin[np.arange(len(origin)), tags[-1]])
        path = np.stack(tags[::-1], 1)[:, :longest] * (np.arange(longest) < lengths[:, None])
        return [scores.max(1).astype(potentials.dtype), path.astype(INT64)]

    @staticmethod
    def samples() -> Samples:
        yield {"potentials": fed(3, 5, 4), "transition_params": weight(4, 4), "lengths": [4, 1, 3]}
