"""This module finds what defines an ONNX op: a converter, a schema or a function body."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx
from onnx import FunctionProto, NodeProto, TypeProto, defs, helper

from pirlite.formats.onnx import importers  # noqa: F401 (importing registers the converters)
from pirlite.formats.onnx.node import IMPORTERS, NEWEST_OPSET, Importer, need
from pirlite.formats.onnx.ordering import nested_nodes
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.limits import expect_within

OLDEST_OPSET = 7


def domain_of(proto: Any) -> str:
    return "" if proto.domain == "ai.onnx" else str(proto.domain)


def name_of(node: NodeProto) -> str:
    """Returns the node's op type, prefixed with its domain unless that is the default one."""
    return f"{domain_of(node)}.{node.op_type}".removeprefix(".")


def opsets_of(owner: Any) -> dict[str, int]:
    """Returns the opset versions that a model or a function imports, by domain."""
    return {domain_of(entry): entry.version for entry in owner.opset_import}


class Definition(NamedTuple):
    """The converter, schema and function available for an op. Any of them may be None."""

    importer: Importer | None = None
    schema: Any = None
    function: FunctionProto | None = None
    """A model-local function."""

    @property
    def has_body(self) -> bool:
        schema = self.schema
        is_standard = schema and (schema.has_function or schema.has_context_dependent_function)
        return self.function is not None or bool(is_standard)

    def body(self, node: NodeProto, opset: int, inputs: Sequence[Any]) -> FunctionProto:
        """Returns the function body that implements `node`.

        ONNX generates context-dependent bodies from the node's attributes and input types.
        """
        if self.function is not None:
            return self.function
        schema = self.schema
        if schema.has_context_dependent_function:
            version = _nearest(schema.context_dependent_function_opset_versions, opset)
            types = [_type_proto(x).SerializeToString() for x in inputs]
            write = schema.get_context_dependent_function_with_opset_version
            data = write(version, node.SerializeToString(), types)
        else:
            data = schema.get_function_with_opset_version(
                _nearest(schema.function_opset_versions, opset)
            )
        need(data, "with these attributes and types")
        return FunctionProto.FromString(data)


class Definitions:
    """Looks up ops among a model's local functions, the converters and ONNX's schemas."""

    def __init__(self, functions: Sequence[FunctionProto]) -> None:
        self.functions = {(domain_of(x), x.name, x.overload): x for x in functions}

    def of(self, node: NodeProto, opsets: Mapping[str, int]) -> Definition:
        """Returns the definition of the node's op, or raises `Unsupported` if there is none."""
        if (function := self.functions.get(_key_of(node))) is not None:
            return Definition(function=function)
        importer, domain = IMPORTERS.get(name_of(node)), domain_of(node)
        opset = opsets.get(domain, 1 if domain else None)
        expect(opset, "the model to say which opset it uses", "none")
        assert opset
        schema = _schema(node.op_type, opset, domain)
        if not domain:
            need(
                opset <= defs.onnx_opset_version(),
                f"of opset {opset}, which needs a newer onnx package",
            )
        if schema is None:
            need(importer and not importer.is_standard, f"in opset {opset}" if importer else "")
            return Definition(importer)
        if not domain and opset < OLDEST_OPSET:
            is_unchanged = (
                schema.since_version == _schema(node.op_type, OLDEST_OPSET, "").since_version
            )
            need(
                is_unchanged,
                f"of opset {opset} (convert the model to opset {OLDEST_OPSET} or later)",
            )
        found = Definition(importer if schema.since_version <= NEWEST_OPSET else None, schema)
        need(found.importer or found.has_body, f"of opset {opset}" if importer else "")
        return found

    def check_size(self, nodes: Sequence[NodeProto]) -> None:
        """Checks the node count, with functions inlined, and rejects recursive functions."""
        bodies = {key: list(nested_nodes(x.node)) for key, x in self.functions.items()}
        calls: nx.DiGraph[Any] = nx.DiGraph()
        calls.add_nodes_from(bodies)
        calls.add_edges_from(
            (_key_of(node), key)
            for key, body in bodies.items()
            for node in body
            if _key_of(node) in bodies
        )
        if not nx.is_directed_acyclic_graph(calls):
            raise PirliteError(f"the function {nx.find_cycle(calls)[0][0][1]!r} calls itself")
        expect_within("NESTING", nx.dag_longest_path_length(calls), "a chain of functions")
        counts: dict[Any, int] = {}
        for key in nx.topological_sort(calls):
            counts[key] = 1 + sum(counts.get(_key_of(node), 1) for node in bodies[key])
        expect_within(
            "OPS", sum(counts.get(_key_of(x), 1) for x in nested_nodes(nodes)), "the model"
        )


def _key_of(node: NodeProto) -> tuple[str, str, str]:
    return domain_of(node), node.op_type, node.overload


@functools.lru_cache(maxsize=1024)
def _schema(name: str, opset: int, domain: str) -> Any:
    with contextlib.suppress(defs.SchemaError, TypeError):
        return defs.get_schema(name, opset, domain)
    return None


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _type_proto(item: Any) -> TypeProto:
    if hasattr(item, "shape"):
        return helper.make_tensor_type_proto(
            helper.np_dtype_to_tensor_dtype(item.dtype), item.shape
        )
    if item is None:
        return TypeProto()
    return helper.make_sequence_type_proto(
        helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(item.dtype), None)
    )
