"""This module walks an ONNX graph, with its subgraphs and functions, and builds the ops.

An "item" is whatever an ONNX name is bound to: a value, a constant array, a sequence or None.
"""

import contextlib
import functools
import inspect
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from onnx import AttributeProto, NodeProto, helper

from pirlite.builder.builder import Builder
from pirlite.formats.onnx.definitions import Definition, Definitions, domain_of, name_of, opsets_of
from pirlite.formats.onnx.halves import Halves
from pirlite.formats.onnx.importers.control_flow import Fork
from pirlite.formats.onnx.known import Known
from pirlite.formats.onnx.node import Node, Unsupported, need
from pirlite.formats.onnx.ordering import needed_in_order, nested_nodes
from pirlite.formats.onnx.tensors import TensorReader, supported
from pirlite.ir import location
from pirlite.ir.value import Value
from pirlite.runtime.errors import PirliteError, cause_of, expect
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.limits import expect_within

LACKING: Any = object()
"""Stands in for the result of an unsupported node, so that the walk can find further ones."""
MALFORMED = ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError
"""The built-in errors that arise when a file's contents violate the ONNX specification."""


class _Lacking(Exception):
    """A node or a subgraph depends on an unsupported node that is already recorded."""


@attrs.frozen
class GraphScope:
    """The names, opsets and attributes visible to the nodes of one graph or function."""

    items: ChainMap[str, Any]
    """A value, an array for a constant, a sequence, or None for an empty optional."""
    opsets: Mapping[str, int]
    arguments: Mapping[str, AttributeProto] = attrs.Factory(dict)
    """Inside a function, the attributes of the node that calls it."""
    is_located: bool = False
    """Whether nodes keep the calling node's location, because they are not in the file."""

    def inner(self) -> "GraphScope":
        return attrs.evolve(self, items=self.items.new_child())


class GraphReader:
    """Converts ONNX graphs with a builder, and records every unsupported feature it meets."""

    def __init__(
        self, b: Builder, definitions: Definitions, tensors: TensorReader, file: str
    ) -> None:
        self.b, self.known, self.definitions, self.tensors = b, Known(b), definitions, tensors
        self.file, self.visits = file, 0
        self.lacking: dict[Any, str] = {}
        """Unsupported features, keyed by node because a loop's body is read several times."""
        self._halves = Halves()
        self._arrays: dict[int, tuple[Any, Any]] = {}

    @property
    def lacks(self) -> Counter[str]:
        return Counter(self.lacking.values())

    def graph(self, graph: Any, frame: GraphScope, arguments: Mapping[str, Any]) -> list[Any]:
        """Converts a graph whose inputs are `arguments`, and returns the items of its outputs."""
        frame, outputs = frame.inner(), [x.name for x in graph.output]
        order, read = needed_in_order(graph.node, outputs)
        for tensor in (*graph.initializer, *graph.sparse_initializer):
            if (name := getattr(tensor, "values", tensor).name) in read:
                frame.items[name] = array = self.array(tensor)
                self.known.name(array, name)
        frame.items.update(arguments)
        ranks = [len(x.type.tensor_type.shape.dim) or None for x in graph.output]
        return _NodeWalk(self, graph.node, graph.name, read, outputs, ranks).finish(order, frame)

    def subgraph(self, frame: GraphScope, graph: Any, arguments: Sequence[Any]) -> list[Any]:
        """Converts the body of a control-flow node, and returns its results as operands."""
        names = [x.name for x in graph.input]
        expect(len(names) == len(arguments), f"a subgraph of {len(arguments)} inputs", len(names))
        results = self.graph(graph, frame, dict(zip(names, arguments, strict=True)))
        if any(result is LACKING for result in results):
            raise _Lacking
        return list(map(self.as_operand, results))

    def array(self, tensor: Any) -> Any:
        if id(tensor) not in self._arrays:
            self._arrays[id(tensor)] = tensor, self.tensors.read(tensor)
        return self._arrays[id(tensor)][1]

    def as_operand(self, item: Any) -> Any:
        """Turns a constant array into a value, and refuses dtypes that pirlite lacks."""
        if isinstance(item, np.ndarray):
            supported(item.dtype)
            return self.known.value(item)
        need(not hasattr(item, "quantised"), f"of {getattr(item, 'dtype', '')}")
        return item

    def node(self, proto: NodeProto, frame: GraphScope, read: set[str]) -> list[Any]:
        """Converts a node and returns an item for each output. An `If` may raise `Fork`."""
        self.visits += 1
        expect_within("OPS", self.visits // 4, "the model, with its loops traced,")
        for name in filter(None, proto.input):
            expect(name in frame.items, "an input that something defines", repr(name))
        inputs = [frame.items[name] if name else None for name in proto.input]
        try:
            if any(item is LACKING for item in inputs):
                raise _Lacking
            definition = self.definitions.of(proto, frame.opsets)
            results = self._defined(proto, definition, frame, inputs, read)
        except Unsupported as lack:
            self.lacking[proto.SerializeToString()] = f"{name_of(proto)} {lack}".strip()
        except _Lacking:
            self._look_through(proto, frame)
        else:
            return [self.known.simplified(x) if isinstance(x, Value) else x for x in results]
        return [LACKING] * len(proto.output)

    def _look_through(self, proto: NodeProto, frame: GraphScope) -> None:
        """Records the unsupported ops nested in a node that cannot be converted."""
        for node in nested_nodes([proto]):
            try:
                function = self.definitions.of(node, frame.opsets).function
            except Unsupported as lack:
                self.lacking[node.SerializeToString()] = f"{name_of(node)} {lack}".strip()
                continue
            for inner in function.node if function else ():
                self._look_through(inner, frame)

    def _defined(
        self,
        proto: NodeProto,
        definition: Definition,
        frame: GraphScope,
        inputs: list[Any],
        read: set[str],
    ) -> list[Any]:
        """Converts a node with its converter or, failing that, by inlining its function body."""
        given = _given_attributes(proto, frame)
        defaults = _default_attributes(definition, given)
        opset = frame.opsets.get(domain_of(proto), 1)
        if definition.importer:
            attributes = {name: self._attribute(x) for name, x in (defaults | given).items()}
            used = [name in read for name in proto.output]
            run = functools.partial(self.subgraph, frame)
            node = Node(proto.op_type, opset, attributes, used, self.known, run)
            unusual = {name for name, x in given.items() if not _is_same(x, defaults.get(name))}
            try:
                with self.b.program.attempt():
                    return self._converted(node, definition, inputs, unusual)
            except Unsupported:
                if not definition.has_body:
                    raise
        call = NodeProto(op_type=proto.op_type, input=proto.input, output=proto.output)
        call.attribute.extend(given.values())
        for position in (at for at, item in enumerate(inputs) if item is None):
            call.input[position] = ""
        body = definition.body(call, opset, inputs)
        expect(len(inputs) <= len(body.input), f"at most {len(body.input)} inputs", len(inputs))
        items = dict.fromkeys(body.input) | dict(zip(body.input, inputs, strict=False))
        is_located = frame.is_located or definition.function is None
        inner = GraphScope(
            ChainMap(items), {**frame.opsets, **opsets_of(body)}, defaults | given, is_located
        )
        outputs = [
            own if name in read else ""
            for own, name in zip(body.output, proto.output, strict=False)
        ]
        order, inner_read = needed_in_order(body.node, outputs)
        return _NodeWalk(self, body.node, body.name, inner_read, outputs).finish(order, inner)

    def _converted(
        self, node: Node, definition: Definition, inputs: list[Any], unusual: set[str]
    ) -> list[Any]:
        importer, schema, _ = definition
        assert importer
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        try:
            _signature(importer.convert).bind(node, *inputs)
        except TypeError:
            raise Unsupported(f"with {len(inputs)} inputs") from None
        operands = inputs if importer.takes_arrays else list(map(self.as_operand, inputs))
        operands, dtypes = (
            (operands, {}) if importer.takes_halves else self._halves.widened(operands, schema)
        )
        returned = importer.convert(node, *operands)
        for name in sorted(unusual.difference(node.read, importer.ignored)):
            raise Unsupported(f"with the attribute {name}")
        results = returned if isinstance(returned, list) else [returned]
        need(not any(node.used_outputs[len(results) :]), f"with {len(node.used_outputs)} outputs")
        return self._halves.rounded(results, schema, dtypes)

    def _attribute(self, attribute: AttributeProto) -> Any:
        value = helper.get_attribute_value(attribute)
        if attribute.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR):
            return self.array(value)
        if attribute.type == AttributeProto.STRINGS:
            return [text.decode() for text in value]
        return value.decode() if isinstance(value, bytes) else value


@attrs.frozen
class _NodeWalk:
    """One pass over the nodes of a graph or a function."""

    reader: GraphReader
    nodes: Sequence[NodeProto]
    name: str
    read: set[str]
    outputs: Sequence[str]
    declared_ranks: Sequence[int | None] = ()

    def finish(self, order: Sequence[int], frame: GraphScope) -> list[Any]:
        """Converts the nodes at the positions in `order`, and returns the outputs' items."""
        for done, position in enumerate(order, 1):
            proto = self.nodes[position]
            try:
                with self._at(position, frame):
                    results = self.reader.node(proto, frame, self.read)
            except Fork as fork:
                rest = functools.partial(self._after, proto, order[done:], frame)
                with self._at(position, frame, is_labelled=False):
                    return fork.join(rest, len(order) - done, self.declared_ranks)
            frame.items.update(zip(proto.output, results, strict=False))
        for name in filter(None, self.outputs):
            expect(name in frame.items, "an output that something defines", repr(name))
        return [frame.items[name] if name else None for name in self.outputs]

    def _after(
        self, proto: NodeProto, order: Sequence[int], frame: GraphScope, results: list[Any]
    ) -> list[Any]:
        frame = frame.inner()
        frame.items.update(zip(proto.output, results, strict=False))
        items = self.finish(order, frame)
        expect(all(x is not LACKING for x in items), "ops that pirlite has", "others")
        return list(map(self.reader.as_operand, items))

    @contextlib.contextmanager
    def _at(self, position: int, frame: GraphScope, *, is_labelled: bool = True) -> Any:
        """Gives new ops and errors the node's location in the file, and its name as a label."""
        if frame.is_located:
            yield
            return
        proto, b = self.nodes[position], self.reader.b
        graph = f"{self.name!r} in " if len(frame.items.maps) > 2 and self.name else ""
        origin = location.named(f"node {position} ({proto.op_type}) of {graph}{self.reader.file}")
        label = b.scope(proto.name) if proto.name and is_labelled else contextlib.nullcontext()
        with b.program.from_origin(origin), label, b.program.adding(proto.op_type):
            try:
                yield
            except MALFORMED as error:
                reraise_interruption(error)
                raise PirliteError(f"the node is malformed ({cause_of(error)})") from error


_signature = functools.cache(inspect.signature)


def _given_attributes(proto: NodeProto, frame: GraphScope) -> dict[str, AttributeProto]:
    """Returns the node's attributes, resolving references to those of the calling node."""
    given = {}
    for attribute in proto.attribute:
        if not attribute.ref_attr_name:
            given[attribute.name] = attribute
        elif attribute.ref_attr_name in frame.arguments:
            given[attribute.name] = AttributeProto()
            given[attribute.name].CopyFrom(frame.arguments[attribute.ref_attr_name])
            given[attribute.name].name = attribute.name
    return given


def _default_attributes(
    definition: Definition, given: Mapping[str, AttributeProto]
) -> dict[str, AttributeProto]:
    """Returns the op's default attributes, and checks the given ones against the schema."""
    if definition.function is not None:
        return {attribute.name: attribute for attribute in definition.function.attribute_proto}
    if definition.schema is None:
        return {}
    declared = definition.schema.attributes
    for name, attribute in given.items():
        need(name in declared, f"with the attribute {name}")
        wanted, found = (
            AttributeProto.AttributeType.Name(int(x.type)) for x in (declared[name], attribute)
        )
        expect(found == wanted, f"the attribute {name} to be of type {wanted}", found)
    defaults = {name: attribute.default_value for name, attribute in declared.items()}
    return {name: default for name, default in defaults.items() if default.type}


def _is_same(attribute: AttributeProto, default: AttributeProto | None) -> bool:
    value_of = helper.get_attribute_value
    return default is not None and bool(value_of(attribute) == value_of(default))
