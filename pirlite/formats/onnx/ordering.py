"""This module finds the nodes that an ONNX graph's outputs need, in topological order."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import networkx as nx

from pirlite.runtime.errors import PirliteError
from pirlite.runtime.limits import expect_within


def subgraphs_of(node: Any) -> list[Any]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def nested_nodes(nodes: Iterable[Any], depth: int = 0) -> Iterator[Any]:
    """Yields each node, followed by the nodes of its subgraphs."""
    expect_within("NESTING", depth, "a graph")
    for node in nodes:
        yield node
        for graph in subgraphs_of(node):
            yield from nested_nodes(graph.node, depth + 1)


def names_read_by(node: Any) -> set[str]:
    """Returns the node's input names and the outer names that its subgraphs capture."""
    names = set(node.input)
    for graph in subgraphs_of(node):
        inner = {x.name for x in graph.output}.union(*map(names_read_by, graph.node))
        own = {x.name for x in (*graph.input, *graph.initializer)}
        names |= inner - own.union(*(each.output for each in graph.node))
    return names - {""}


def needed_in_order(nodes: Sequence[Any], outputs: Iterable[str]) -> tuple[list[int], set[str]]:
    """Returns the live nodes' positions in topological order, and the names that are read.

    Not every exporter sorts its nodes.
    """
    makers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if makers.setdefault(name, position) != position:
                raise PirliteError(f"two nodes write the value {name!r}")
    end, reads = len(nodes), [*map(names_read_by, nodes), set(outputs)]
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_edges_from(
        (makers[x], at) for at, names in enumerate(reads) for x in names if x in makers
    )
    graph.add_node(end)
    needed = nx.ancestors(graph, end)
    graph.remove_nodes_from(set(graph) - needed)
    try:
        order = list(nx.lexicographical_topological_sort(graph))
    except nx.NetworkXUnfeasible:
        names = [repr(nodes[at].name or nodes[at].op_type) for at, _ in nx.find_cycle(graph)]
        raise PirliteError(
            f"the graph has a cycle, through the nodes {', '.join(names[:5])}"
        ) from None
    return order, reads[end].union(*(reads[at] for at in order))
