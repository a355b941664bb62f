"""Which comment belongs to a function, and where a new one goes. Each language answers in its own subclass."""

import re
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from tree_sitter import Node

from pipelines.languages.styles import MACHINE_MARK, Style

# The spaces and tabs that begin a line
_INDENT = re.compile(rb"[ \t]*")
# The A of "// A"
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
# Tools that serve many languages: NOSONAR, noinspection unused, #region Helpers, cspell:ignore
_COMMON_DIRECTIVES = (
    r"NOSONAR | noinspection\b | (\#|(?<=/))(end)?region\b | (end)?region: | </?editor-fold | @formatter:o"
    r"| (cspell|spell-checker|codespell|spotless): | nosemgrep\b | (codeql|lgtm)\ ?\[ | LCOV_ | (?<=\#)!/"
)


class Comment(NamedTuple):
    """What is written about one function."""

    text: str = ""
    # The same without what it says to tools. The summary is taken from this.
    prose: str = ""
    # Whether a new comment would be a second one, or otherwise out of place.
    is_documentation: bool = False

    @property
    def is_directive(self) -> bool:
        return bool(self.text) and not self.prose


NO_COMMENT = Comment()


class Definition(NamedTuple):
    node: Node
    # The function with its decorators, its `export`, or the binding that names it.
    root: Node
    name_node: Node | None


class Place(NamedTuple):
    """Where a new comment goes."""

    row: int
    # The bytes of the row that are replaced. They are white space, and usually there are none.
    start: int
    end: int
    # Of the comment's lines. None puts the comment within the row.
    indent: str | None
    # Text to add around the comment's lines.
    before: str = ""
    after: str = ""


class ParsedSource(NamedTuple):
    root: Node
    # What the nodes' offsets refer to.
    source: bytes
    # The same before anything was blanked out.
    written: bytes


class Surroundings(NamedTuple):
    """All that the comments of a file's functions are looked for in."""

    parsed: ParsedSource
    # Every comment and attribute, in the order in which they end.
    preamble: list[Node]
    # The nodes of the kinds in `Comments.declarations`.
    declarations: list[Node]
    # Reads the comments of those headers that the file includes and that hold all of these words.
    headers: Callable[[Sequence[bytes]], Sequence["Comments"]]


def indent_of(line: bytes) -> str:
    indent: bytes = _INDENT.findall(line)[0]
    return indent.decode()


def has_words(text: str) -> bool:
    return _LETTER_OR_DIGIT.search(text) is not None


def directives(own: str = "(?!)") -> re.Pattern[str]:
    """A pattern for a comment that begins with a common directive, or with one in the verbose pattern `own`."""
    return re.compile(rf"\s*(//+|/\*[*!]*|\#+)\s*({_COMMON_DIRECTIVES} | {own})", re.VERBOSE)


class Comments:
    """Answers for the functions of one file."""

    # A comment, or a line of one, that speaks to a tool and not to a reader.
    directive: ClassVar[re.Pattern[str]] = directives()
    # Query patterns that capture as `@preamble` what stands before a function without parting it from its comment.
    preamble_patterns: ClassVar[tuple[str, ...]] = ()
    # Kinds that declare a function apart from its body.
    declarations: ClassVar[tuple[str, ...]] = ()
    # Whether the file's comment nodes are needed at all.
    reads_comment_nodes: ClassVar[bool] = True

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self.source = surroundings.parsed.source

    @classmethod
    def prose_of(cls, text: str) -> str:
        """A comment without its directives. It is empty if they were all that it said."""
        if text.startswith("/*"):
            return "" if cls._is_directive(text) else text
        lines = text.split("\n")
        kept = [line for line in lines if not cls._is_directive(line)]
        if len(kept) == len(lines):
            return text
        prose = "\n".join(kept)
        return prose if has_words(prose) else ""

    @classmethod
    def _is_directive(cls, text: str) -> bool:
        return cls.directive.match(text) is not None and MACHINE_MARK not in text

    def comment_of(self, function: Definition) -> Comment:
        raise NotImplementedError

    def place_for(self, function: Definition, lines: Sequence[bytes], style: Style) -> Place | None:
        """None, if a comment cannot go anywhere without disturbing the code. `lines` are those of the file."""
        raise NotImplementedError
