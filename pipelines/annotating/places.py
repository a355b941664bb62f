"""Which functions lack a comment, and where each one's would go."""

import re
from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from pipelines.annotating.file_text import Edit, FileText
from pipelines.languages.description import Language
from pipelines.languages.kinds import COMMENT
from pipelines.languages.styles import Style
from pipelines.parsing.functions import Function, preamble_nodes
from pipelines.parsing.summaries import DIRECTIVE

# The spaces and tabs that begin a line
_INDENT = re.compile(rb"[ \t]*")
# @typing.overload
_OVERLOAD = re.compile(rb"@\s*(\w+\.)?overload\b")
# A signature in a comment, which must stay right below the `def`: # type: (int) -> int
_TYPE_COMMENT = re.compile(rb"\s*#\s*type:\s*\(")
# ("Adds one."
_PARENTHESISED_DOCSTRING = re.compile(rb"\(\s*[rRuU]?[\"']")
# These speak of the whole file, or work only at its top, so they stay above a new comment:
# #!/usr/bin/env node, # frozen_string_literal: true, // @ts-nocheck
_ABOUT_THE_FILE = re.compile(
    r"#!|///\s*<reference|\W*((en)?coding\s*[:=]|frozen_string_literal|typed:|warn_indent|shareable_constant"
    r"|@ts-(no)?check|@flow|@jsx|go:build|\+build|copyright|SPDX-)",
    re.IGNORECASE,
)


class Place(NamedTuple):
    """Where a comment goes."""

    row: int
    # The bytes of the row that are replaced. They are white space, and usually there are none.
    start: int
    end: int
    # Of the comment's lines. None puts the comment within the row.
    indent: str | None
    # Text to add around the comment's lines.
    before: str = ""
    after: str = ""

    def edit(self, summary: str, name: str, style: Style) -> Edit:
        if self.indent is None:
            return Edit(self.row, self.start, self.end, f"{style.one_line(summary, name)} ")
        lines = "".join(f"{self.indent}{line}\n" for line in style.lines(summary, name, self.indent))
        return Edit(self.row, self.start, self.end, f"{self.before}{lines}{self.after}")


class _PreambleStart(NamedTuple):
    """The first of the attributes and comments that cling to a function, or else the function itself."""

    node: Node
    is_documentation: bool


def _text(node: Node, source: bytes) -> str:
    return source[node.start_byte : node.end_byte].decode()


def _begins_its_line(node: Node, source: bytes) -> bool:
    line_start = node.start_byte - node.start_point.column
    return not source[line_start : node.start_byte].strip()


def _lacks_docstring(function: Function) -> bool:
    is_stub = _OVERLOAD.search(function.source, function.root.start_byte, function.node.start_byte)
    if function.comment or is_stub:
        return False
    body = function.node.child_by_field_name("body")
    return body is None or not _PARENTHESISED_DOCSTRING.match(function.source, body.start_byte)


class Places:
    """For the functions of one file."""

    def __init__(self, file: FileText, functions: list[Function], language: Language) -> None:
        self._file = file
        self._functions = functions
        self._language = language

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
        """Every comment and attribute of the file, and where each ends."""
        nodes = preamble_nodes(self.root, self._language)
        return nodes, [node.end_byte for node in nodes]

    @cached_property
    def _indent_step(self) -> str:
        """What the file adds for a block, as its first function with one shows."""
        for function in self._functions:
            body = function.node.child_by_field_name("body") or function.node
            outer = self._indent(function.node.start_point.row)
            inner = self._indent(body.start_point.row)
            if inner.startswith(outer) and inner != outer:
                return inner.removeprefix(outer)
        return "\t" if b"\n\t" in self._file.source else "    "

    def _inside(self, function: Function) -> Place | None:
        """A docstring. It goes above the body's own comments, which may speak of the next line."""
        lines = self._file.lines
        body = function.node.child_by_field_name("body")
        assert body is not None
        colon = next(child for child in function.node.children if child.type == ":")
        row, column = colon.end_point
        first_statement = next(child for child in body.named_children if not child.is_extra)

        if first_statement.start_point.row > row:
            if lines[row][column:].strip() == b"\\":
                return None
            row += 1
            if _TYPE_COMMENT.match(lines[row]):
                row += 1
            return Place(row, start=0, end=0, indent=self._indent(first_statement.start_point.row))

        # A comment after a one-line function may be a directive for the `def`, from which expanding would part it.
        body_end = next(child for child in reversed(body.children) if not child.is_extra).end_point
        if lines[body_end.row][body_end.column :].strip():
            return None
        indent = self._indent(function.node.start_point.row) + self._indent_step
        return Place(
            row, start=column, end=first_statement.start_point.column, indent=indent, before="\n", after=indent
        )

    def _is_about_the_file(self, comment: str) -> bool:
        # Rust's inner documentation opens as Doxygen's ordinary kind does.
        is_inner = comment.startswith(("//!", "/*!")) and comment[:3] not in self._language.doc_markers
        return is_inner or bool(_ABOUT_THE_FILE.match(comment))

    def _clings_to(self, node: Node, following: Node, source: bytes) -> bool:
        """Whether a comment or an attribute belongs to the node that follows it."""
        if source[node.end_byte : following.start_byte].strip():
            return False
        if not COMMENT.fullmatch(node.type):
            return True
        # In some grammars a comment includes its line end.
        line_ends = source.count(b"\n", node.end_byte - 1, following.start_byte)
        rows_between = range(following.start_point.row - line_ends + 1, following.start_point.row)
        # The file's own lines are asked, since rows that the parser saw blank may hold macros.
        if any(not self._file.lines[row].strip() for row in rows_between):
            return False
        return _begins_its_line(node, source) and not self._is_about_the_file(_text(node, source))

    def _is_documentation(self, node: Node, source: bytes) -> bool:
        text = _text(node, source)
        if not COMMENT.fullmatch(node.type) or not text.startswith(self._language.doc_markers):
            return False
        return bool(text.strip("/# \n")) and not DIRECTIVE.match(text)

    def _preamble_start(self, function: Function) -> _PreambleStart:
        """A new comment goes above all that clings to the function, since any may be a directive for the next line."""
        nodes, ends = self._preamble
        first = function.root
        for index in reversed(range(bisect_right(ends, first.start_byte))):
            node = nodes[index]
            if node.end_byte > first.start_byte:  # Inside an attribute that was passed already.
                continue
            if not self._clings_to(node, first, function.source):
                break
            if self._is_documentation(node, function.source):
                return _PreambleStart(node, is_documentation=True)
            first = node
        return _PreambleStart(first, is_documentation=False)

    def _holds_only_macros(self, line: bytes) -> bool:
        # A macro is recognised only where code follows it.
        without_macros = self._language.without_macros(line + b"\nx").removesuffix(b"x")
        return bool(line.strip()) and not without_macros.strip()

    def _above(self, function: Function) -> Place | None:
        lines = self._file.lines
        style = self._language.style
        first = self._preamble_start(function).node
        row, column = first.start_point
        if not _begins_its_line(first, function.source):
            return Place(row, start=column, end=column, indent=None) if style.fits_within_a_line else None

        indent = self._indent(row)
        while row > 0 and self._holds_only_macros(lines[row - 1]):
            row -= 1
        line_above = lines[row - 1] if row > 0 else b""
        if line_above.endswith(b"\\"):
            return None
        before, after = style.separators(line_above, lines[row])
        return Place(row, start=0, end=0, indent=indent, before=before, after=after)

    def _lacks_comment_above(self, function: Function) -> bool:
        comment = function.comment
        if comment and not DIRECTIVE.match(comment) and not self._is_about_the_file(comment):
            return False
        return not self._preamble_start(function).is_documentation

    def lacks_comment(self, function: Function) -> bool:
        """Any documentation counts, even one that preprocessing would reject."""
        if self._language.doc_markers:
            return self._lacks_comment_above(function)
        return _lacks_docstring(function)

    def place(self, function: Function) -> Place | None:
        """None, if a comment cannot go anywhere without disturbing the code."""
        place = self._above(function) if self._language.doc_markers else self._inside(function)
        if place is None or not self._file.is_exact(place.row, place.end):
            return None
        return place
