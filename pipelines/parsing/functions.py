"""Finds the functions in source text, each with its name, its class and its comment."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from tree_sitter import Node, Query, QueryCursor

from pipelines.languages.description import Language
from pipelines.languages.grammars import grammar_of, parse_leniently
from pipelines.languages.kinds import kinds_of
from pipelines.languages.roles import Role
from pipelines.languages.rules.comments import Comments, Definition, ParsedSource, Surroundings
from pipelines.rejection import Reason, Rejected

_CACHED_HEADERS = 128


@dataclass
class Function:
    """A function in a parsed file."""

    source: bytes
    node: Node
    # The function with its decorators, its `export`, or the binding that names it.
    root: Node
    name_node: Node | None
    name: str
    class_name: str
    # As it was written. It is empty if there is none.
    comment: str
    # The comment without what it says to tools.
    prose: str
    # Any documentation counts, even one that gives no summary.
    is_documented: bool
    # Of the whole file.
    comments: Comments

    @property
    def comment_is_directive(self) -> bool:
        return bool(self.comment) and not self.prose

    @property
    def line(self) -> int:
        return (self.name_node or self.node).start_point.row + 1


class _Class(NamedTuple):
    name: str
    end_byte: int


def _text(node: Node) -> str:
    return (node.text or b"").decode()


@cache
def _query(language: Language) -> Query:
    """One query finds all that is needed, so that the tree is walked once."""
    groups = {"function": language.functions, "class": language.classes, "declaration": language.comments.declarations}
    if language.comments.reads_comment_nodes:
        comments = {name for role, name, _ in kinds_of(language) if role is Role.COMMENT and not name.startswith("_")}
        groups["preamble"] = tuple(sorted(comments))
    patterns = [f"({kind}) @{group}" for group, kinds in groups.items() for kind in kinds]
    return Query(grammar_of(language), " ".join([*patterns, *language.comments.preamble_patterns]))


def _with_wrappers(node: Node, language: Language) -> Node:
    while language.wrappers:
        outer = node.parent
        if outer is None or outer.type not in language.wrappers or not language.wraps(outer, node):
            break
        node = outer
    return node


def _comments(
    parsed: ParsedSource, captures: dict[str, list[Node]], language: Language, headers: Sequence[bytes]
) -> Comments:
    def comments_of_headers(words: Sequence[bytes]) -> list[Comments]:
        # A search is hundreds of times cheaper than a parse, and few headers mention any one function.
        relevant = [header for header in headers if all(word in header for word in words)]
        return [_comments_of_header(header, language) for header in relevant]

    preamble = sorted(captures.get("preamble", []), key=lambda node: node.end_byte)
    return language.comments(Surroundings(parsed, preamble, captures.get("declaration", []), comments_of_headers))


@lru_cache(maxsize=_CACHED_HEADERS)
def _comments_of_header(header: bytes, language: Language) -> Comments:
    lines = header.removeprefix(codecs.BOM_UTF8).splitlines()
    parsed = parse_leniently(b"\n".join(lines).decode(errors="replace").encode(), language)
    return _comments(parsed, QueryCursor(_query(language)).captures(parsed.root), language, headers=())


def _class_name(node: Node) -> str:
    while inner := node.child_by_field_name("name") or node.child_by_field_name("type"):
        node = inner
    return _text(node) if node.child_count == 0 else ""


def functions_in(parsed: ParsedSource, language: Language, headers: Sequence[bytes] = ()) -> Iterator[Function]:
    """Every function in order of position, anonymous ones too. `headers` are those that the source includes."""
    captures = QueryCursor(_query(language)).captures(parsed.root)
    comments = _comments(parsed, captures, language, headers)
    unopened = sorted(captures.get("class", []), key=lambda node: -node.start_byte)
    enclosing: list[_Class] = []
    for node in sorted(captures.get("function", []), key=lambda node: node.start_byte):
        while unopened and unopened[-1].start_byte <= node.start_byte:
            opened = unopened.pop()
            enclosing.append(_Class(_class_name(opened), opened.end_byte))
        while enclosing and enclosing[-1].end_byte <= node.start_byte:
            enclosing.pop()
        owner = language.owner_of and language.owner_of(node)
        if owner:
            class_name = _class_name(owner)
        elif enclosing:
            class_name = enclosing[-1].name
        else:
            class_name = ""
        root = _with_wrappers(node, language)
        name_node = language.name_of(node)
        name = language.tidy_name(_text(name_node)) if name_node else ""
        text, prose, is_documented = comments.comment_of(Definition(node, root, name_node))
        yield Function(parsed.source, node, root, name_node, name, class_name, text, prose, is_documented, comments)


def framed_functions(code: str, language: Language) -> Iterator[tuple[list[Function], int]]:
    """For code that was cut from its class or file: its functions in each frame that parses, and the lines that the
    frame puts before it."""
    for frame in language.frames:
        parsed = parse_leniently((frame % code).encode(), language)
        if not parsed.root.has_error:
            functions = list(functions_in(parsed, language))
            for function in functions:
                if not function.class_name.strip("_"):  # The frame's own class.
                    function.class_name = ""
            opening, _, _ = frame.partition("%s")
            yield functions, opening.count("\n")


def lone_function(code: str, language: Language) -> Function:
    """The function in a corpus row."""
    reason = Reason.SYNTAX_ERROR
    for functions, _ in framed_functions(code, language):
        if functions:
            return functions[0]
        reason = Reason.NO_FUNCTION
    raise Rejected(reason)
