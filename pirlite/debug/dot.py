"""`as_dot` writes a program as a graph in Graphviz's DOT language.

Constants are shown as text in the boxes of their users, and ops that pack or unpack vectors are
hidden, so that the boxes and arrows are only those of the computation.
"""

import itertools
import re
import textwrap
from collections.abc import Iterator, Mapping

from xdsl.ir import Block

from pirlite.analysis.shape_arithmetic import shape_arithmetic
from pirlite.debug.overview import shape_with_names
from pirlite.dialects.builtin import Combine, Split
from pirlite.dialects.cf import Yield, yielded_by
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.kernel import source_name
from pirlite.dialects.pd_op.control_flow import If
from pirlite.dialects.pd_op.fusion import FusionGroup
from pirlite.dialects.pd_op.io import Data
from pirlite.ir.location import label_of, printable
from pirlite.ir.op import Op, ops_of
from pirlite.ir.printer import print_attributes
from pirlite.ir.program import Program
from pirlite.ir.types import tensors_in
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import EVERY_DTYPE_NAME
from pirlite.runtime.tensor_type import TensorType, show_shape

_LINE_LENGTH, _MOST_LINES, _LONGEST_LABEL = 44, 4, 60
_ENDS, _PLAIN, _SHAPES = "#d9f0d3", "#ffffff", "#f0f0f0"
_GROUP, _ENGINE, _BLOCK = "#dbe9f6", "#fde3c8", "#faf5d7"
_HEADER = """digraph program {
graph [fontname="Helvetica", fontsize=11, labeljust=l, nodesep=0.25, ranksep=0.28, mclimit=4];
node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", margin=0.08];
edge [color="#555555", arrowsize=0.6];"""


def as_dot(program: Program, names: Mapping[Value, str]) -> str:
    return "\n".join([_HEADER, *_Drawing(program, names).lines(), "}\n"])


class _Drawing:
    def __init__(self, program: Program, names: Mapping[Value, str]) -> None:
        self.program, self.names, self.shape_ops = program, names, shape_arithmetic(program)
        self.boxes: dict[Value, list[str]] = {}
        """The boxes that a value comes from: several for a vector, and none for a constant."""
        self.outer: dict[Value, Value] = {}
        """The outer value that each block argument of an engine's region stands for."""
        self.arrows: dict[str, None] = {}
        self.ids = (f"n{number}" for number in itertools.count())

    def lines(self) -> list[str]:
        return [*self.block(self.program.block), *self.arrows]

    def block(self, block: Block) -> Iterator[str]:
        for op in ops_of(block):
            if op.is_constant:
                self.boxes[op.result] = []
            elif isinstance(op, Combine | Split):
                self.boxes |= dict.fromkeys(op.outputs, self.sources(op.inputs))
            elif op.BRANCHES:
                yield from self.control_flow(op)
            elif isinstance(op, EngineOp):
                yield from self.engine(op)
            elif isinstance(op, FusionGroup):
                yield self.group(op)
            elif not isinstance(op, Yield):
                fill = _ENDS if op.declares() else _SHAPES if op in self.shape_ops else _PLAIN
                lines = [
                    *_scope(label_of(op.location)),
                    *_about(op, [self.outer.get(x, x) for x in op.inputs]),
                    *self.results(op.outputs),
                ]
                yield self.box(lines, fill, op.inputs, op.outputs)

    def sources(self, values: list[Value]) -> list[str]:
        return [box for value in values for box in self.boxes[value]]

    def results(self, values: list[Value]) -> list[str]:
        return [" ".join(filter(None, ["→", self.names.get(x), _type_of(x)])) for x in values]

    def box(self, lines: list[str], fill: str, reads: list[Value], makes: list[Value]) -> str:
        id = next(self.ids)
        # The arrows of shape arithmetic must not pull the main line of the model apart.
        style = ' [style=dashed, color="#999999"]' if fill == _SHAPES else " [weight=4]"
        self.arrows |= dict.fromkeys(f"{source} -> {id}{style};" for source in self.sources(reads))
        self.boxes |= {value: [id] for value in makes}
        return f'{id} [label={_label(lines)}, fillcolor="{fill}"];'

    def group(self, op: FusionGroup) -> str:
        outer = dict(zip(map(Value, op.body.args), op.inputs, strict=True))
        lines = ["fusion group"]
        runs = itertools.groupby(op.members, lambda member: label_of(member.location))
        for index, (label, members) in enumerate(runs):
            lines += _scope(label) or ["in no scope"] * (index > 0)
            for member in members:
                lines += _about(member, [outer.get(x, x) for x in member.inputs])
        return self.box([*lines, *self.results(op.outputs)], _GROUP, op.inputs, op.outputs)

    def cluster(self, title: str, fill: str, inside: list[str]) -> Iterator[str]:
        yield f"subgraph cluster_{next(self.ids)} {{"
        yield f'label={_label([title])}; style="rounded,filled"; fillcolor="{fill}";'
        yield from inside
        yield "}"

    def engine(self, op: EngineOp) -> Iterator[str]:
        given: list[Value] = []
        for vector in op.inputs:
            if isinstance(vector.producer, Combine):
                given += vector.producer.inputs
            else:
                given += [vector] * len(tensors_in(vector.type))
        arguments = dict(zip(map(Value, op.body.args), given, strict=False))
        self.boxes |= {inner: self.boxes[outer] for inner, outer in arguments.items()}
        self.outer |= arguments
        inside = list(self.block(op.body))
        read = yielded_by(op.body) if op.body_ops else op.inputs
        inside.append(self.box(["results", *self.results(op.outputs)], _PLAIN, read, op.outputs))
        return self.cluster(f"engine {op.engine} {op.region_name}".strip(), _ENGINE, inside)

    def control_flow(self, op: Op) -> Iterator[str]:
        titles = ("then", "else") if isinstance(op, If) else ("while",)
        read = op.inputs[:1] if isinstance(op, If) else []
        for title, block in zip(titles, op.blocks, strict=True):
            arguments = list(map(Value, block.args))
            lines = ["loop values", *self.results(arguments)]
            start = [] if isinstance(op, If) else [self.box(lines, _BLOCK, op.inputs, arguments)]
            yield from self.cluster(title, _BLOCK, [*start, *self.block(block)])
            read += yielded_by(block)
        lines = [f"end of {op.name.removeprefix('pd_op.')}", *self.results(op.outputs)]
        yield self.box([*_scope(label_of(op.location)), *lines], _BLOCK, read, op.outputs)


def _scope(label: str) -> list[str]:
    return [f"in {printable(label, _LONGEST_LABEL)}"] if label else []


def _about(op: Op, operands: list[Value]) -> list[str]:
    """Returns the lines for an op: its name with its constant operands, then its attributes."""
    if taken := op.declares():
        return [f"{taken.kind} {taken.name}"]
    constants = [_constant(x) for x in operands if x.producer and x.producer.is_constant]
    title = f"{source_name(op).removeprefix('pd_op.')}  {' '.join(constants)}".rstrip()
    attributes = print_attributes(op)[2:-1].replace(" = ", "=").replace(", ", ",").replace('"', "")
    spaced = re.sub(r",(?=\w+=)", " ", attributes)
    wrapped = textwrap.wrap(spaced, _LINE_LENGTH, max_lines=_MOST_LINES)
    return [title, *(f"   {line}" for line in wrapped)]


def _constant(value: Value) -> str:
    array = value.constant
    if array is not None and array.size == 1:
        return f"{array.item():.4g}"
    return show_shape(value.shape).replace(" ", "")


def _type_of(value: Value) -> str:
    op, type = value.producer, value.type
    if isinstance(op, Data):
        return EVERY_DTYPE_NAME[value.dtype.name] + shape_with_names(op)
    tensors = (EVERY_DTYPE_NAME[x.dtype.name] + show_shape(x.shape) for x in tensors_in(type))
    return next(tensors) if isinstance(type, TensorType) else f"list of {', '.join(tensors)}"


def _label(lines: list[str]) -> str:
    """Quotes lines as a DOT label.

    Names come from model files, and Graphviz would interpret quotes, backslashes and entities in
    them.
    """
    shown = (printable(line, 100) for line in lines)
    escaped = (x.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for x in shown)
    return '"' + "".join(f"{line}\\l" for line in escaped) + '"'
