"""`as_html` shows a program in a notebook: its inputs, outputs, op counts and first ops."""

from collections import Counter
from collections.abc import Iterator

from xdsl.ir import Block

from pirlite.debug.tables import Table, counted, page
from pirlite.ir.location import label_of
from pirlite.ir.names import heading, numbered
from pirlite.ir.op import Op, ops_of
from pirlite.ir.printer import print_attributes
from pirlite.ir.program import Program
from pirlite.ir.value import Value
from pirlite.runtime.tensor_type import show_shape


def as_html(program: Program) -> str:
    ops, names = list(_with_depths(program.block)), numbered(program.block)
    megabytes = sum(weight.nbytes for weight in program.weights.values()) / 1e6
    weights = f"{counted(len(program.weights), 'weight')} ({megabytes:.3g} MB)"
    ends = [
        (kind, name, _type_at_an_end(op))
        for kind in ("input", "output")
        for name, op in program.declared(kind).items()
    ]
    kinds = Counter(op.name for op, _ in ops)
    counts = ((f"{count:,}", name) for name, count in kinds.most_common())
    listing = (_row(op, depth, names) for op, depth in ops)
    return page(
        f"Program of {counted(len(ops), 'op')} and {weights}",
        Table(("", "name", "type"), ends, len(ends)).html(),
        "<details><summary>Count of each op</summary>",
        Table(("count", "op"), counts, len(kinds), numeric=1).html(),
        "</details>",
        Table(("op", "type", "label"), listing, len(ops)).html(),
    )


def shape_with_names(op: Op) -> str:
    """Formats an input's shape with the names of its sizes, as in [batch, ?, 4]."""
    shape = op.result.shape
    pairs = zip(op.settings.get("size_names") or [""] * len(shape), shape, strict=True)
    return f"[{', '.join(name or str('?' if size is None else size) for name, size in pairs)}]"


def _type_at_an_end(op: Op) -> str:
    if op.results:
        return f"{op.result.dtype}{shape_with_names(op)}"
    return f"{op.inputs[0].dtype}{show_shape(op.inputs[0].shape)}"


def _with_depths(block: Block, depth: int = 0) -> Iterator[tuple[Op, int]]:
    for op in ops_of(block):
        yield op, depth
        for region in op.regions:
            yield from _with_depths(region.block, depth + 1)


def _row(op: Op, depth: int, names: dict[Value, str]) -> tuple[str, str, str]:
    operands = ", ".join(names.get(value, "%undefined") for value in op.inputs)
    line = f"{'  ' * depth}{heading(op, names)}({operands}){print_attributes(op)}"
    return line, ", ".join(str(value.type) for value in op.outputs), label_of(op.location)
