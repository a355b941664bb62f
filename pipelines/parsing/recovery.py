"""An unclosed bracket or quote makes a parser swallow the functions that follow. Indentation shows where it should
have stopped, so the broken block is blanked out and the file is parsed again."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from pipelines.languages.description import Language
from pipelines.languages.grammars import parse_leniently
from pipelines.languages.rewriting import overwritten, spaces_for
from pipelines.languages.rules.comments import ParsedSource
from pipelines.parsing.functions import Function, functions_in

_MAX_REPAIRS = 5
# The spaces of "    return x"
_INDENT = re.compile(rb"[ \t]*")


class ParsedFile(NamedTuple):
    functions: list[Function]
    # The lines of syntax errors that lie in none of `functions`.
    error_lines: list[int]
    # Functions without a name. One that lies inside another function is part of that, and is not listed.
    anonymous: Sequence[Function] = ()


def _first_error(node: Node, language: Language) -> tuple[Node, Node]:
    """The broken function or unreadable stretch that comes first, and the node at which it seems to begin."""
    while not (node.is_error or node.type in language.functions):
        inner = next((child for child in node.children if child.has_error), None)
        if inner is None:
            break
        node = inner
    if not node.is_error:
        return node, node
    # An unreadable stretch can start with whole functions. The trouble begins after the first run of them.
    function_kinds = (*language.functions, *language.wrappers)
    children = node.children
    start = node
    for index, child in enumerate(children[:-1]):
        if child.type in function_kinds and not child.has_error:
            start = next((later for later in children[index + 1 :] if not later.is_extra), start)
            if start.type not in function_kinds:
                break
    return node, start


def _block_around(start: Node, source: bytes) -> tuple[int, int]:
    """From the node's line to the next line that begins something new at the same depth or less."""
    line_start = start.start_byte - start.start_point.column
    depth = len(_INDENT.findall(source, line_start, start.start_byte)[0])
    # At a depth of 4: "    def next():", but not "    }" or "    end", which close the block
    next_line = rb"[ \t]{0,%d}(?!end\b)[^\s)\]}{]" % depth
    if depth > 0:
        # At a depth of 4: "}", or anything else that is indented less
        next_line += rb"|[ \t]{0,%d}\S" % (depth - 1)
    end = re.compile(rb"\n(?=%s)" % next_line).search(source, start.start_byte)
    return line_start, end.start() if end else len(source)


def _start_of_comments(node: Node, line_start: int) -> int:
    """Where the comments begin that stand right above the node's line."""
    while node.parent is not None and node.parent.start_byte >= line_start:
        node = node.parent
    above = node.prev_sibling
    while above is not None and above.is_extra and not above.is_error:
        line_start = min(line_start, above.start_byte)
        above = above.prev_sibling
    return line_start


def _count_whole(functions: list[Function]) -> int:
    return sum(1 for function in functions if not function.root.has_error)


def _stray_error(root: Node, language: Language) -> Node | None:
    """The first error that lies in no function. It may hide functions that were not even recognised."""
    pending = [root]
    while pending:
        node = pending.pop()
        if node.is_error or node.is_missing:
            return node
        pending += [
            child for child in reversed(node.children) if child.has_error and child.type not in language.functions
        ]
    return None


class _Attempt(NamedTuple):
    parsed: ParsedSource
    functions: list[Function]


def _attempt(source: bytes, language: Language, headers: Sequence[bytes]) -> _Attempt:
    parsed = parse_leniently(source, language)
    return _Attempt(parsed, list(functions_in(parsed, language, headers)))


def _suspects(attempt: _Attempt, language: Language) -> Iterator[Node]:
    """The nodes at which a block may begin that has swallowed later functions."""
    broken, start = _first_error(attempt.parsed.root, language)
    _, block_end = _block_around(start, attempt.parsed.written)
    if broken.end_byte > block_end:
        yield start
    first_broken = next((function.root for function in attempt.functions if function.root.has_error), None)
    if first_broken is not None and _stray_error(attempt.parsed.root, language):
        yield first_broken


def _without_block(start: Node, source: bytes) -> bytes:
    """Its comment goes too, or the next function would take it."""
    line_start, block_end = _block_around(start, source)
    block_start = _start_of_comments(start, line_start)
    return overwritten(source, [(block_start, spaces_for(source[block_start:block_end]))])


def _outermost_anonymous(functions: list[Function]) -> list[Function]:
    anonymous = []
    end_of_outermost = 0
    for function in functions:
        if function.node.start_byte >= end_of_outermost:
            end_of_outermost = function.node.end_byte
            if function.name_node is None:
                anonymous.append(function)
    return anonymous


def parse_file(source: bytes, language: Language, headers: Sequence[bytes] = ()) -> ParsedFile:
    """The named functions of a file, with as many as possible saved from the syntax errors of others."""
    attempt = _attempt(source, language, headers)
    error_lines: list[int] = []
    while attempt.parsed.root.has_error and len(error_lines) < _MAX_REPAIRS:
        for start in _suspects(attempt, language):
            mended = _attempt(_without_block(start, attempt.parsed.written), language, headers)
            if _count_whole(mended.functions) > _count_whole(attempt.functions):
                attempt = mended
                error_lines.append(start.start_point.row + 1)
                break
        else:
            break
    root = attempt.parsed.root
    named = [function for function in attempt.functions if function.name_node]
    if root.has_error and _count_whole(named) == len(named):
        # The error may hide a function that was not even recognised.
        _, start = _first_error(root, language)
        error_lines.append(start.start_point.row + 1)
    elif root.has_error and (stray := _stray_error(root, language)):
        error_lines.append(stray.start_point.row + 1)
    return ParsedFile(named, error_lines, _outermost_anonymous(attempt.functions))
