"""The node and edge types of the program graph (paper 2.2), shared by every language."""

from enum import IntEnum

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
