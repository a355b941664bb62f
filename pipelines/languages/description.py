"""What the shared code needs to know about a language. Kinds are the names of its grammar's rules."""

from collections.abc import Callable
from dataclasses import dataclass

from tree_sitter import Node

from pipelines.languages.rules.base import Rules
from pipelines.languages.styles import BLOCK, Style


def name_field(function: Node) -> Node | None:
    return function.child_by_field_name("name")


def has_body_field(function: Node) -> bool:
    return function.child_by_field_name("body") is not None


@dataclass(frozen=True, eq=False)
class Language:
    name: str
    suffixes: tuple[str, ...]
    grammar: Callable[[], object]
    functions: tuple[str, ...]
    classes: tuple[str, ...]
    # How a documentation comment opens. None at all means docstrings.
    doc_markers: tuple[str, ...]
    style: Style = BLOCK
    # Kinds around a function that its comment stands above, such as `export` or `template`.
    wrappers: tuple[str, ...] = ()
    # Kinds that may stand between a comment and its function.
    attributes: tuple[str, ...] = ()
    # A function cut from its file is tried in each frame, at `%s`, until one parses.
    frames: tuple[str, ...] = ("%s",)
    name_of: Callable[[Node], Node | None] = name_field
    has_body: Callable[[Node], bool] = has_body_field
    # Blanks out what the grammar cannot read without a preprocessor, and keeps every offset.
    without_macros: Callable[[bytes], bytes] = bytes
    # The class of a method that is written outside it.
    owner_of: Callable[[Node], Node | None] | None = None
    # Which functions `she annotate` leaves alone.
    rules: type[Rules] = Rules
