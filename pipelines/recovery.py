"""An unclosed bracket or quote makes a parser swallow the functions that follow. Indentation shows where it should
have stopped, so the broken block is blanked out and the file is parsed again."""

import re
from typing import NamedTuple

from tree_sitter import Node

from pipelines.functions import Function, functions_in
from pipelines.languages.description import Language
from pipelines.languages.grammars import parse

_MAX_REPAIRS = 5
_INDENT = re.compile(rb"[ \t]*")
_NOT_LINE_END = re.compile(rb"[^\n]")


class ParsedFile(NamedTuple):
    functions: list[Function]
    # The lines of syntax errors that lie in none of `functions`.
    error_lines: list[int]


def _first_error(node: Node, language: Language) -> tuple[Node, Node]:
    """The broken function or unreadable stretch that comes first, and the node at which it seems to begin."""
    while not (node.is_error or node.type in language.functions):
        inner = next((child for child in node.children if child.has_error), None)
        if inner is None:
            break
        node = inner
    children, start = node.children, node
    for index, child in enumerate(children[:-1] if node.is_error else []):
        if child.type in (*language.functions, *language.wrappers) and not child.has_error:
            start = next((later for later in children[index + 1 :] if not later.is_extra), start)
            if start.type not in (*language.functions, *language.wrappers):
                break
    return node, start


def _block_around(start: Node, source: bytes) -> tuple[int, int]:
    """From the node's line to the next line that begins something new at the same depth or less."""
    first = start.start_byte - start.start_point.column
    depth = len(_INDENT.findall(source, first, start.start_byte)[0])
    next_block = re.compile(
        rb"\n(?=[ \t]{0,%d}(?!end\b)[^\s)\]}{]%s)" % (depth, rb"|[ \t]{0,%d}\S" % (depth - 1) * bool(depth))
    )
    end = next_block.search(source, start.start_byte)
    return first, end.start() if end else len(source)


def _whole(functions: list[Function]) -> int:
    return sum(not function.root.has_error for function in functions)


def parse_file(source: bytes, language: Language) -> ParsedFile:
    source = language.without_macros(source)
    root = parse(source, language).root_node
    functions, error_lines = list(functions_in(root, source, language)), list[int]()
    while root.has_error and len(error_lines) < _MAX_REPAIRS:
        broken, start = _first_error(root, language)
        first, last = _block_around(start, source)
        if broken.end_byte <= last:
            break
        mended = source[:first] + _NOT_LINE_END.sub(b" ", source[first:last]) + source[last:]
        mended_root = parse(mended, language).root_node
        mended_functions = list(functions_in(mended_root, mended, language))
        if _whole(mended_functions) <= _whole(functions):
            break
        source, root, functions = mended, mended_root, mended_functions
        error_lines.append(start.start_point.row + 1)
    if root.has_error and _whole(functions) == len(functions):  # It may hide a function that was not even recognised.
        error_lines.append(_first_error(root, language)[1].start_point.row + 1)
    return ParsedFile([function for function in functions if function.name_node], error_lines)
