"""This module infers the element types of tensor arrays, which `create_array` may omit."""

from pirlite.formats.paddle.encoding import (
    PARAMETER,
    Json,
    blocks_of,
    ids_of,
    read_hint,
    read_name,
    walk,
)
from pirlite.runtime.dtypes import FLOAT32
from pirlite.runtime.tensor_type import TensorType


def element_types(records: list[Json]) -> dict[int, TensorType]:
    """Maps each `create_array` result's id to the rank and dtype first written to the array."""
    import networkx as nx  # here, because it is slow to import and few files have arrays

    same: nx.Graph[int] = nx.Graph()  # joins the ids that a value goes by
    types, arrays, writes = {}, [], []
    for record in walk(records):
        if record["#"] == PARAMETER:
            types[record["O"]["%"]] = record["O"]["TT"]
            continue
        name, operands, results = read_name(record), ids_of(record["I"]), ids_of(record["O"])
        types |= {result["%"]: result["TT"] for result in record["O"]}
        if name == "pd_op.create_array":
            arrays += results
        if name in ("pd_op.array_write_", "pd_op.array_pop"):
            same.add_edge(operands[0], results[0])
            writes += [operands[:2]] if name == "pd_op.array_write_" else []
        for block in blocks_of(record):
            types |= {argument["#"]: argument["TT"] for argument in block["args"]}
            yielded = ids_of(block["ops"][-1]["I"]) if block["ops"] else []
            for aliases in (operands[1:], [argument["#"] for argument in block["args"]], yielded):
                same.add_edges_from(zip(aliases[::-1], results[::-1], strict=False))

    found = {}
    same.add_nodes_from(arrays)
    for array in arrays:
        names = nx.node_connected_component(same, array)
        source = next((tensor for target, tensor in writes if target in names), array)
        hint = read_hint(types[source]) or TensorType((), FLOAT32)
        found[array] = hint.with_shape([None] * hint.rank)
    return found
