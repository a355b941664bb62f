"""What the shared code needs to know about a language. Kinds are the names of its grammar's rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from tree_sitter import Node

from pipelines.languages.markup import PLAIN, Markup
from pipelines.languages.roles import Role
from pipelines.languages.rules.base import Rules
from pipelines.languages.rules.comments import Comments
from pipelines.languages.styles import BLOCK, Style
from schemas.graph import NodeType

Parse = Callable[[bytes], Node]
# Given a source and a parser, it returns a source with the same offsets and lines.
Rewrite = Callable[[bytes, Parse], bytes]


class Named(Protocol):
    """A function, as far as `Language.is_special` looks at it."""

    node: Node
    class_name: str

    @property
    def name(self) -> str: ...


def name_field(function: Node) -> Node | None:
    return function.child_by_field_name("name")


def has_body_field(function: Node) -> bool:
    return function.child_by_field_name("body") is not None


def _unchanged(source: bytes, parse: Parse) -> bytes:
    return source


@dataclass(frozen=True, eq=False)
class Language:
    name: str
    suffixes: tuple[str, ...]
    grammar: Callable[[], object]
    functions: tuple[str, ...]
    classes: tuple[str, ...]
    # Which comment belongs to a function, and where a new one goes.
    comments: type[Comments]
    style: Style = BLOCK
    # What its documentation tool reads in a comment, beyond what all of them do.
    markup: Markup = PLAIN
    # Which functions `she annotate` leaves alone.
    rules: type[Rules] = Rules

    # Kinds around a function that its comment stands above, such as `export` or `template`.
    wrappers: tuple[str, ...] = ()
    # Whether a node of one of those kinds exists only for this child of it.
    wraps: Callable[[Node, Node], bool] = lambda wrapper, child: True
    name_of: Callable[[Node], Node | None] = name_field
    # The name, given the text of its node.
    tidy_name: Callable[[str], str] = str
    has_body: Callable[[Node], bool] = has_body_field
    # The class of a method that is written outside it.
    owner_of: Callable[[Node], Node | None] | None = None
    # Whether it is a constructor, an operator, or another method that the language itself calls or defines.
    is_special: Callable[[Named], bool] = lambda function: False

    # A function cut from its file is tried in each frame, at `%s`, until one parses.
    frames: tuple[str, ...] = ("%s",)
    # Adds what the code of a table's cell needs to be read as a file.
    as_file: Callable[[str], str] = str
    # Blanks out what the grammar cannot read, such as macros. Rows lose it too.
    without_unreadable: Rewrite = _unchanged
    # After a syntax error, spells newer syntax in a way that the grammar knows. Rows keep the text as it was written.
    respelled: Rewrite = _unchanged
    # Blanks out what the grammar may read in two ways, before trees with and without new comments are compared.
    without_ambiguity: Callable[[bytes], bytes] = bytes
    # The names of the headers that a source includes, whose declarations may document its functions.
    included_headers: Callable[[bytes], list[str]] | None = None
    # Whether a source is in this language, where its suffix is another's too.
    claims: Callable[[bytes], bool] = lambda source: True

    # Kinds for which the patterns in `kinds.py` are wrong.
    kinds: Mapping[str, tuple[Role, NodeType]] = field(default_factory=dict)
    # Whether a statement or an annotation is documentation, and so must stay out of graphs as comments do.
    is_comment_in_code: Callable[[Node], bool] | None = None
    # The kind of a block that only indentation closes, and the statement that stands in an empty one.
    indented_block: str = ""
    empty_statement: str = ""
    # Kinds of text that run to the end of their line, each with what opens a comment there.
    comment_in_text: Mapping[str, str] = field(default_factory=dict)
