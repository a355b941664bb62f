"""The usual rule: a function's comment stands above it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import ClassVar

from tree_sitter import Node

from pipelines.languages.rules.comments import (
    NO_COMMENT,
    Comment,
    Comments,
    Definition,
    Place,
    Surroundings,
    has_words,
    indent_of,
)
from pipelines.languages.styles import MACHINE_MARK, Style

NOTHING = re.compile("(?!)")
# The line feed before an empty line, with that line's spaces
_BLANK_LINE = re.compile(rb"\n[ \t]*(?=\n)")
# // Copyright 2020, or # SPDX-License-Identifier: MIT
_LICENCE = re.compile(r"\W*(copyright\b|SPDX-)", re.IGNORECASE)


class Form(Enum):
    # The language's own tool reads it.
    DOCUMENTATION = 1
    # Any other comment.
    REMARK = 2
    ATTRIBUTE = 3


@dataclass(slots=True)
class Block:
    """A block comment, a run of line comments, or an attribute."""

    # From the last to the first.
    nodes: list[Node]
    text: str
    form: Form
    blank_lines_below: int
    # Code stands before it on its line.
    is_trailing: bool


class CommentsAbove(Comments):
    """The nearest documentation comment, past remarks, attributes and blank lines, as documentation tools look."""

    # How a documentation comment opens: /**, but not /**/
    documentation: ClassVar[re.Pattern[str]] = re.compile(r"/\*\*(?!/)")
    # How a comment that needs no marker on each line opens.
    block_openers: ClassVar[tuple[str, ...]] = ("/*",)
    # Whether all the documentation comments above a function are one text.
    joins_documentation: ClassVar[bool] = False
    # Whether an ordinary comment right above a function documents it, and how many blank lines may lie between.
    reads_remarks: ClassVar[bool] = False
    blank_lines_below_remark: ClassVar[int] = 0
    # Found in a comment that documents something else, such as the file or a type.
    other_subject: ClassVar[re.Pattern[str]] = NOTHING
    # A comment that works only at the top of the file, and so stays above a new one.
    stays_on_top: ClassVar[re.Pattern[str]] = NOTHING
    # What may precede a file's header. None where a comment at the top, with a blank line below, is no header.
    before_header: ClassVar[re.Pattern[bytes] | None] = None
    # Code that may stand between a comment and its function, such as a line for the preprocessor.
    passed_over: ClassVar[re.Pattern[bytes] | None] = None

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self.preamble = surroundings.preamble
        self.ends = [node.end_byte for node in self.preamble]
        self._written = surroundings.parsed.written

    def read(self, node: Node) -> tuple[str, Form]:
        """The text and the form of a comment or an attribute."""
        if not node.type.endswith("comment"):
            return "", Form.ATTRIBUTE
        text = self.source[node.start_byte : node.end_byte].decode().rstrip()
        if self.documentation.match(text) and not self._is_directive(text):
            return text, Form.DOCUMENTATION
        return text, Form.REMARK

    def comment_from(self, text: str) -> Comment:
        prose = self.prose_of(text)
        is_licence = _LICENCE.match(text) is not None and MACHINE_MARK not in text
        return Comment(text, prose, is_documentation=bool(prose) and not is_licence)

    def comment_of(self, function: Definition) -> Comment:
        comment = self.documentation_of(function)
        if comment.is_documentation:
            return comment
        elsewhere = self.declared_comment(function)
        if elsewhere.is_documentation and self.documentation.match(elsewhere.text):
            return elsewhere
        own = comment if comment.text else self.remark_above(self.start_of(function))
        if elsewhere.is_documentation and not own.is_documentation:
            return elsewhere
        return own

    def start_of(self, function: Definition) -> int:
        """The byte above which the function's comment stands."""
        return function.root.start_byte

    def documentation_of(self, function: Definition) -> Comment:
        comment = self.documentation_above(self.start_of(function))
        return comment if comment.text else self.documentation_in_head(function)

    def declared_comment(self, function: Definition) -> Comment:
        """The comment on a declaration of the function that stands apart from its body."""
        return NO_COMMENT

    def documentation_in_head(self, function: Definition) -> Comment:
        """One that stands after the function's attributes, and before its name."""
        name = function.name_node or function.node
        head_end = max(name.start_byte, function.node.start_byte)
        first = bisect_right(self.ends, function.root.start_byte)
        for node in reversed(self.preamble[first : bisect_right(self.ends, head_end)]):
            if self.read(node)[1] is Form.DOCUMENTATION:
                return self.documentation_above(node.end_byte)
        return NO_COMMENT

    def documentation_above(self, start: int) -> Comment:
        texts = []
        for block in self.blocks_above(start):
            if block.form is not Form.DOCUMENTATION:
                continue
            if self._has_other_subject(block):
                break
            texts.append(block.text)
            if not self.joins_documentation:
                break
        return self.comment_from("\n".join(reversed(texts))) if texts else NO_COMMENT

    def remark_above(self, start: int) -> Comment:
        """Failing a remark that counts as documentation, a directive."""
        found = NO_COMMENT
        for block in self.blocks_above(start):
            if block.form is Form.ATTRIBUTE:
                continue
            if block.blank_lines_below > self.blank_lines_below_remark or block.is_trailing:
                break
            if block.form is Form.DOCUMENTATION or self._has_other_subject(block):
                break
            comment = self.comment_from(block.text)
            if self.reads_remarks and (comment.is_documentation or comment.prose) and has_words(block.text):
                return comment
            if comment.is_directive:
                found = comment
            if block.blank_lines_below:
                break
        return found

    def blocks_above(self, start: int) -> Iterator[Block]:
        """All that stands between the byte and the code before it, nearest first."""
        block = None
        for index in range(bisect_right(self.ends, start) - 1, -1, -1):
            node = self.preamble[index]
            end = self.ends[index]
            if end > start:  # Inside an attribute that was passed already.
                continue
            if self._has_code(end, start):
                break
            # From a byte early, since some grammars count a comment's line feed as part of it.
            blank_lines = len(_BLANK_LINE.findall(self._written, end - 1, start))
            start = node.start_byte
            text, form = self.read(node)
            is_trailing = not self._begins_its_line(node)
            if block and not blank_lines and not is_trailing and self._continues(block, text, form):
                block.nodes.append(node)
                block.text = f"{text}\n{block.text}"
                continue
            if block:
                yield block
            block = Block([node], text, form, blank_lines, is_trailing)
        if block:
            yield block

    def _continues(self, block: Block, text_above: str, form: Form) -> bool:
        if form is not block.form or form is Form.ATTRIBUTE:
            return False
        return not text_above.startswith(self.block_openers) and not block.text.startswith(self.block_openers)

    def _has_code(self, start: int, end: int) -> bool:
        gap = self.source[start:end].strip()
        if gap and self.passed_over:
            return self.passed_over.fullmatch(gap) is None
        return bool(gap)

    def _begins_its_line(self, node: Node) -> bool:
        start = node.start_byte
        return not self.source[start - node.start_point.column : start].strip()

    def _has_other_subject(self, block: Block) -> bool:
        if block.blank_lines_below and block.nodes[-1].start_byte < self._end_of_header:
            return True
        return self.other_subject.search(block.text) is not None and MACHINE_MARK not in block.text

    @cached_property
    def _end_of_header(self) -> int:
        """Where the first block of comments in the file ends, if no code precedes it."""
        opening = self.before_header and self.before_header.match(self.source)
        if not opening:
            return 0
        position = opening.end()
        for node in self.preamble:
            if self.source[position : node.start_byte].strip():
                break
            position = max(position, node.end_byte)
            text, _ = self.read(node)
            if self.prose_of(text) and not _LICENCE.match(text):
                break
        return position

    def _top_of(self, function: Definition) -> Node:
        """The first of all that clings to the function. Any of it may be a directive for the next line."""
        top = function.root
        for block in self.blocks_above(top.start_byte):
            is_comment = block.form is not Form.ATTRIBUTE
            if is_comment and (block.blank_lines_below or block.is_trailing or self._has_other_subject(block)):
                break
            if _LICENCE.match(block.text):
                break
            for node in block.nodes:
                if self.stays_on_top.match(self.read(node)[0]) or self.source[node.end_byte : top.start_byte].strip():
                    return top
                top = node
        return top

    @cached_property
    def _parsed_lines(self) -> list[bytes]:
        return self.source.split(b"\n")

    def place_for(self, function: Definition, lines: Sequence[bytes], style: Style) -> Place | None:
        top = self._top_of(function)
        row, column = top.start_point
        if not self._begins_its_line(top):
            return Place(row, start=column, end=column, indent=None) if style.fits_within_a_line else None

        indent = indent_of(lines[row])
        # A line that the parser saw blank holds macros, which belong to the function.
        while row > 0 and lines[row - 1].strip() and not self._parsed_lines[row - 1].strip():
            row -= 1
        line_above = lines[row - 1] if row > 0 else b""
        if line_above.endswith(b"\\"):
            return None
        before, after = style.separators(line_above, lines[row])
        return Place(row, start=0, end=0, indent=indent, before=before, after=after)
