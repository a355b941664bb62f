"""Which functions lack a comment, and where each one's would go."""

import re
from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from pipelines.functions import Function, preamble_nodes
from pipelines.languages.description import Language
from pipelines.languages.kinds import COMMENT
from pipelines.languages.styles import GO_DOC, Style
from pipelines.summaries import DIRECTIVE
from pipelines.writing.text import Edit, FileText

_INDENT = re.compile(rb"[ \t]*")
_OVERLOAD = re.compile(rb"@\s*(\w+\.)?overload\b")
_TYPE_COMMENT = re.compile(rb"\s*#\s*type:\s*\(")
_PARENTHESISED_DOCSTRING = re.compile(rb"\(\s*[rRuU]?[\"']")
# These speak of the whole file, or work only at its top, so they stay above a new comment.
_ABOUT_THE_FILE = re.compile(
    r"#!|///\s*<reference|\W*((en)?coding\s*[:=]|frozen_string_literal|typed:|warn_indent|shareable_constant"
    r"|@ts-(no)?check|@flow|@jsx|go:build|\+build|copyright|SPDX-)",
    re.IGNORECASE,
)


class Place(NamedTuple):
    row: int
    # The bytes of the row that are replaced. They are white space, and usually there are none.
    start: int
    end: int
    # Of the comment's lines. None puts the comment within the row.
    indent: str | None
    before: str = ""
    after: str = ""

    def edit(self, summary: str, name: str, style: Style) -> Edit:
        if self.indent is None:
            return Edit(self.row, self.start, self.end, f"{style.one_line(summary, name)} ")
        lines = "".join(f"{self.indent}{line}\n" for line in style.lines(summary, name, self.indent))
        return Edit(self.row, self.start, self.end, f"{self.before}{lines}{self.after}")


class Places:
    """For the functions of one file."""

    def __init__(self, file: FileText, functions: list[Function], language: Language) -> None:
        self._file, self._functions, self._language = file, functions, language

    def _indent(self, row: int) -> str:
        indent: bytes = _INDENT.findall(self._file.lines[row])[0]
        return indent.decode()

    @cached_property
    def root(self) -> Node:
        """Of the whole file, which must have a function."""
        node = self._functions[0].root
        while node.parent:
            node = node.parent
        return node

    @cached_property
    def _preamble(self) -> tuple[list[Node], list[int]]:
        nodes = preamble_nodes(self.root, self._language)
        return nodes, [node.end_byte for node in nodes]

    @cached_property
    def _indent_step(self) -> str:
        """What the file adds for a block, as its first function with one shows."""
        for function in self._functions:
            body = function.node.child_by_field_name("body")
            outer, inner = (self._indent(node.start_point.row) for node in (function.node, body or function.node))
            if inner.startswith(outer) and inner != outer:
                return inner.removeprefix(outer)
        return "\t" if b"\n\t" in self._file.source else "    "

    def _inside(self, function: Function) -> Place | None:
        """A docstring. It goes above the body's own comments, which may speak of the next line."""
        lines, body = self._file.lines, function.node.child_by_field_name("body")
        colon = next(child for child in function.node.children if child.type == ":")
        assert body is not None
        first = next(child for child in body.named_children if not child.is_extra)
        row, column = colon.end_point
        if first.start_point.row > row:
            if lines[row][column:].strip() == b"\\":
                return None
            row += 1 + bool(_TYPE_COMMENT.match(lines[row + 1]))
            return Place(row, 0, 0, self._indent(first.start_point.row))
        # A comment after a one-line function may be a directive for the `def`, from which expanding would part it.
        last = next(child for child in reversed(body.children) if not child.is_extra).end_point
        if lines[last.row][last.column :].strip():
            return None
        indent = self._indent(function.node.start_point.row) + self._indent_step
        return Place(row, column, first.start_point.column, indent, "\n", indent)

    def _is_about_the_file(self, comment: str) -> bool:
        # Rust's inner documentation opens as Doxygen's ordinary kind does.
        is_inner = comment.startswith(("//!", "/*!")) and comment[:3] not in self._language.doc_markers
        return is_inner or bool(_ABOUT_THE_FILE.match(comment))

    def _preamble_start(self, function: Function) -> tuple[Node, bool]:
        """The first of the attributes and comments that cling to the function, and whether one of them documents it.

        A new comment goes above them all, since any may be a directive for the next line.
        """
        (nodes, ends), first, source = self._preamble, function.root, function.source
        for index in range(bisect_right(ends, first.start_byte) - 1, -1, -1):
            node = nodes[index]
            if node.end_byte > first.start_byte:
                continue
            gap, text = source[node.end_byte - 1 : first.start_byte], source[node.start_byte : node.end_byte].decode()
            # Rows that only seem blank hold macros, which the parser was spared.
            rows = range(first.start_point.row - gap.count(b"\n") + 1, first.start_point.row)
            is_comment, is_apart = COMMENT.fullmatch(node.type), not all(self._file.lines[row].strip() for row in rows)
            trails_code = source[node.start_byte - node.start_point.column : node.start_byte].strip()
            if gap[1:].strip() or (is_comment and (is_apart or trails_code or self._is_about_the_file(text))):
                break
            if (
                is_comment
                and text.startswith(self._language.doc_markers)
                and text.strip("/# \n")
                and not DIRECTIVE.match(text)
            ):
                return node, True
            first = node
        return first, False

    def _above(self, function: Function) -> Place | None:
        first, _ = self._preamble_start(function)
        (row, column), lines = first.start_point, self._file.lines
        line_start = first.start_byte - column
        if function.source[line_start : first.start_byte].strip():
            return Place(row, column, column, None) if self._language.style.fits_within_a_line else None
        indent, unread = self._indent(row), self._language.without_macros
        while row and lines[row - 1].strip() and not unread(lines[row - 1] + b"\nx")[:-1].strip():
            row -= 1
        if row and lines[row - 1].endswith(b"\\"):
            return None
        if self._language.style is not GO_DOC:
            return Place(row, 0, 0, indent)
        # gofmt parts a comment from the code above it, and from its directives, with an empty line.
        before, after = "\n" * bool(row and lines[row - 1].strip()), "//\n" * bool(re.match(rb"//[a-z]", lines[row]))
        return Place(row, 0, 0, indent, before, after)

    def lacks_comment(self, function: Function) -> bool:
        if self._language.doc_markers:
            is_documented = function.comment and not DIRECTIVE.match(function.comment)
            is_documented = is_documented and not self._is_about_the_file(function.comment)
            return not (is_documented or self._preamble_start(function)[1])
        body, source = function.node.child_by_field_name("body"), function.source
        is_stub = _OVERLOAD.search(source, function.root.start_byte, function.node.start_byte)
        return not (function.comment or is_stub or (body and _PARENTHESISED_DOCSTRING.match(source, body.start_byte)))

    def place(self, function: Function) -> Place | None:
        """None, if a comment cannot go anywhere without disturbing the code."""
        place = self._above(function) if self._language.doc_markers else self._inside(function)
        return place if place and self._file.is_exact(place.row, place.end) else None
