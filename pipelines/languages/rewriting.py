"""Changes to a source that keep every offset and line number."""

import re
from collections.abc import Iterable, Iterator

from tree_sitter import Node

# Each byte of "return x", but not the line feed after it
_NOT_LINE_END = re.compile(rb"[^\n]")
# The ( and ] of "f(a[0])"
_BRACKET = re.compile(rb"[()\[\]]")
_LONGEST_BRACKETED = 2000


def spaces_for(text: bytes) -> bytes:
    return _NOT_LINE_END.sub(b" ", text)


def overwritten(source: bytes, replacements: Iterable[tuple[int, bytes]]) -> bytes:
    """With each text written over the source, from its offset on."""
    result = bytearray(source)
    for start, text in replacements:
        result[start : start + len(text)] = text
    return bytes(result)


def end_of_brackets(source: bytes, start: int) -> int:
    """Where the first bracket from `start` on is closed, or `start` if that is nowhere near."""
    depth = 0
    for bracket in _BRACKET.finditer(source, start, start + _LONGEST_BRACKETED):
        depth += 1 if bracket[0] in b"([" else -1
        if depth == 0:
            return bracket.end()
    return start


def errors_in(root: Node) -> Iterator[Node]:
    """Each stretch that the parser could not read, and each missing token, or its parent if it is hidden."""
    pending = [root]
    while pending:
        node = pending.pop()
        broken_children = [child for child in node.children if child.has_error]
        if node.is_error or (node.has_error and not broken_children):
            yield node
        pending += broken_children
