"""Finds the functions in source text, each with its name, its class and its comment."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tree_sitter import Node, Query, QueryCursor

from pipelines.languages.description import Language
from pipelines.languages.grammars import grammar_of, parse
from pipelines.languages.kinds import COMMENT, Role, kinds_of
from pipelines.languages.styles import MACHINE_MARK
from pipelines.parsing.summaries import DIRECTIVE
from pipelines.rejection import Reason, Rejected

# #[doc = "Adds one."], which is Rust's long form of `///`
_DOC_ATTRIBUTE = re.compile(r'#\[\s*doc\s*=\s*r?#*"(.*)"#*\s*\]', re.DOTALL)
# The "bool() const" of C++'s "operator bool() const", whose name node holds the whole declarator
_CONVERSION_OPERATOR = re.compile(r"(?<=^operator )([^(]+)\(.*", re.DOTALL)


@dataclass
class Function:
    """A function in a parsed file, with its raw comment, which is empty if it has none."""

    source: bytes
    node: Node
    # The function with its decorators, its `export`, or the binding that names it.
    root: Node
    name_node: Node | None
    class_name: str
    comment: str

    @property
    def name(self) -> str:
        if self.name_node is None:
            return ""
        return _CONVERSION_OPERATOR.sub(r"\1", _text(self.name_node))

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
    groups = {"function": list(language.functions), "class": list(language.classes)}
    if language.doc_markers:
        comments = {name for role, name, _ in kinds_of(language) if role is Role.COMMENT and not name.startswith("_")}
        comments.discard("doc_comment")  # In Rust it is the inside of another comment.
        groups["preamble"] = sorted(comments) + list(language.attributes)
    patterns = [f"({kind}) @{group}" for group, kinds in groups.items() for kind in kinds]
    return Query(grammar_of(language), " ".join(patterns))


def _with_wrappers(node: Node, language: Language) -> Node:
    while language.wrappers:
        outer = node.parent
        if outer is None or outer.type not in language.wrappers:
            break
        # `var a = f, b = g` is the wrapper of neither, and `private def f` only of its one argument.
        shared = outer.type.endswith(("declaration", "list")) and outer.type != "template_declaration"
        if shared and sum(1 for child in outer.named_children if not child.is_extra) > 1:
            break
        node = outer
    return node


def _docstring(function: Node) -> str:
    body = function.child_by_field_name("body")
    first = body.named_child(0) if body and body.named_child_count else None
    if first is None or first.type != "expression_statement" or first.child_count != 1:
        return ""
    return _text(first) if first.children[0].type in ("string", "concatenated_string") else ""


def preamble_nodes(root: Node, language: Language) -> list[Node]:
    """Every comment and attribute, in the order in which they end."""
    captures = QueryCursor(_query(language)).captures(root)
    return _sorted_preamble(captures)


def _sorted_preamble(captures: dict[str, list[Node]]) -> list[Node]:
    return sorted(captures.get("preamble", []), key=lambda node: node.end_byte)


def _comment_above(start: int, preamble: list[Node], ends: list[int], source: bytes, language: Language) -> str:
    """The nearest block comment or run of line comments, past any attributes and directives."""
    run: list[str] = []
    run_marker = ""
    directive = ""
    for index in reversed(range(bisect_right(ends, start))):
        node = preamble[index]
        if node.end_byte > start:  # Inside an attribute that was passed already.
            continue
        # The gap starts a byte early, because some grammars count a comment's line feed as part of it.
        gap = source[node.end_byte - 1 : start]
        if gap[1:].strip():
            break
        start = node.start_byte
        text = source[start : node.end_byte].decode().rstrip()
        doc_attribute = _DOC_ATTRIBUTE.fullmatch(text)
        if doc_attribute:
            text = f"/// {doc_attribute[1]}"
        elif not COMMENT.fullmatch(node.type):
            continue
        marker = next(filter(text.startswith, language.doc_markers), "")
        is_block = text.startswith(("/*", "=begin"))
        trails_code = source[start - node.start_point.column : start].strip()
        # Documentation tools look past blank lines, but a plain comment above one is about something else.
        is_apart = gap.count(b"\n") > 1 and (bool(run) or marker not in ("/**", "/*!"))
        if is_apart or (trails_code and marker != "/**"):
            break
        if DIRECTIVE.match(text) and MACHINE_MARK not in text:
            directive = text
        elif run and (is_block or marker != run_marker):
            break
        elif marker and is_block:
            return text
        elif marker:
            run_marker = marker
            run.append(text)
    return "\n".join(reversed(run)) or directive


def _class_name(node: Node) -> str:
    while inner := node.child_by_field_name("name") or node.child_by_field_name("type"):
        node = inner
    return _text(node) if node.child_count == 0 else ""


def functions_in(root: Node, source: bytes, language: Language) -> Iterator[Function]:
    """Every function in order of position, anonymous ones too."""
    captures = QueryCursor(_query(language)).captures(root)
    preamble = _sorted_preamble(captures)
    ends = [node.end_byte for node in preamble]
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
        whole = _with_wrappers(node, language)
        if language.doc_markers:
            comment = _comment_above(whole.start_byte, preamble, ends, source, language)
        else:
            comment = _docstring(node)
        yield Function(source, node, whole, language.name_of(node), class_name, comment)


def framed_functions(code: str, language: Language) -> Iterator[tuple[list[Function], int]]:
    """For code that was cut from its class or file: its functions in each frame that parses, and the lines that the
    frame puts before it."""
    for frame in language.frames:
        source = language.without_macros((frame % code).encode())
        root = parse(source, language).root_node
        if not root.has_error:
            functions = list(functions_in(root, source, language))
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
