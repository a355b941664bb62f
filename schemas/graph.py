"""The node and edge types of the program graph (paper 2.2), shared by every language."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, TypedDict

MAX_NODES = 400


class NodeType(IntEnum):
    FUNCTION = 0
    PARAMETER = 1
    BLOCK = 2
    STATEMENT = 3
    CALL = 4
    EXPRESSION = 5
    TYPE = 6
    ANNOTATION = 7
    # The rest are terminals.
    NAME = 8
    IDENTIFIER = 9
    TYPE_NAME = 10
    STRING = 11
    CONSTANT = 12
    KEYWORD = 13
    OPERATOR = 14


FIRST_TERMINAL = NodeType.NAME
NODE_TYPES = [node_type.name.lower() for node_type in NodeType]

# Shards store an edge's type as its index here. To add a type, append its name, and give `edges.py` its function.
EDGE_TYPES = ["default", "NextNode", "SameToken"]
# A model also reads the reverse of each stored edge, and a self-loop at each node. Their types follow the stored ones.
FIRST_REVERSE_EDGE_TYPE = len(EDGE_TYPES)
SELF_LOOP_EDGE_TYPE = 2 * len(EDGE_TYPES)
EDGE_TYPE_COUNT = SELF_LOOP_EDGE_TYPE + 1


class GraphNode(TypedDict):
    value: str
    # One of `NODE_TYPES`.
    type: str
    # What its language's grammar calls it.
    kind: str
    parent: int


class GraphEdge(TypedDict):
    source: int
    target: int
    # One of `EDGE_TYPES`.
    type: str


class Graph(TypedDict):
    """One function's graph, as `she graph` prints it. Parents and edges name nodes by their index."""

    name: str
    code: str
    nodes: list[GraphNode]
    edges: list[GraphEdge]


NODE_COLUMNS = ["node_values", "node_types", "node_kinds", "parents"]
EDGE_COLUMNS = ["edge_src", "edge_dst", "edge_type"]
GRAPH_COLUMNS = ["name", "code", *NODE_COLUMNS, *EDGE_COLUMNS]


def graph_of_columns(
    row: Mapping[str, Any], node_types: Sequence[str] = NODE_TYPES, edge_types: Sequence[str] = EDGE_TYPES
) -> Graph:
    """The graph in a row's `GRAPH_COLUMNS`. For a stored row, pass the types that its manifest lists."""
    nodes = [
        GraphNode(value=value, type=node_types[node_type], kind=kind, parent=parent)
        for value, node_type, kind, parent in zip(*(row[column] for column in NODE_COLUMNS), strict=True)
    ]
    edges = [
        GraphEdge(source=source, target=target, type=edge_types[edge_type])
        for source, target, edge_type in zip(*(row[column] for column in EDGE_COLUMNS), strict=True)
    ]
    return Graph(name=row["name"], code=row["code"], nodes=nodes, edges=edges)
