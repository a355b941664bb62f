"""What the graph builder does with a node."""

from enum import IntEnum


class Role(IntEnum):
    SYMBOL = 0  # A bracket or separator: a token, but no node.
    OPERATOR = 1
    KEYWORD = 2  # A node unless its parent's rule implies it.
    WORDS = 3
    STRING = 4
    COMMENT = 5
    BRANCH = 6
    WRAPPER = 7  # Its children take its place.
    STATEMENT = 8  # A wrapper that passes its type to its child.
