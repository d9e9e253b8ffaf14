"""This pass makes attention use the heads-last layout, so that its four transposes disappear."""

from pirlite.builder.builder import Builder
from pirlite.dialects.composites import Attention
from pirlite.dialects.pd_op.shapes import Transpose
from pirlite.ir.value import Value
from pirlite.passes.canonicalize.rules import maker_of
from pirlite.passes.rewrite import rewrite


@rewrite(Transpose, repeat=False)
def attention_in_place(op: Transpose, b: Builder) -> Value | None:
    """Fold the transposes that move the heads axis into the attention op between them."""
    attention = maker_of(op.x)
    if not (isinstance(attention, Attention) and op.x.has_one_use) or attention.heads_last:
        return None
    swaps = [maker_of(x) for x in (*attention.inputs[:3], op.result)]
    rank = len(op.x.shape)
    order = (*range(rank - 3), rank - 2, rank - 3, rank - 1)
    sources = [x.x for x in swaps if isinstance(x, Transpose) and x.order == order]
    if len(sources) < len(swaps) or attention.parent is not op.parent:
        return None
    fields = attention.fields_with([*sources[:3], *attention.inputs[3:]]) | {"heads_last": True}
    with b.program.from_origin(attention.location):
        return b.program.add(Attention, **fields).result
