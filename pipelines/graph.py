"""The nodes of a function's program graph (paper 2.2), with its tokens and its code, from one walk of its tree."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from tree_sitter import Node

from pipelines.languages.description import Language
from pipelines.languages.grammars import grammar_of
from pipelines.languages.kinds import Kind, Role, kinds_of
from pipelines.rejection import MAX_DEPTH, MAX_FUNCTION_BYTES, Reason, Rejected
from pipelines.secret_literals import Binding, find_binding, redact_literal
from pipelines.secret_names import mentions_secret
from schemas.graph import FIRST_TERMINAL, MAX_NODES, NodeType
from schemas.words import split_words

MAX_STRING_WORDS = 12
_LONGEST_CACHED = 100

# Reading a member of an enum is slow, and the walk below is the hot loop of preprocessing.
_SYMBOL, _OPERATOR, _KEYWORD, _WORDS, _STRING, _COMMENT, _BRANCH, _WRAPPER, _STATEMENT = Role
_FUNCTION, _CALL, _ANNOTATION = int(NodeType.FUNCTION), int(NodeType.CALL), int(NodeType.ANNOTATION)
_NAME, _IDENTIFIER, _STRING_TYPE = int(NodeType.NAME), int(NodeType.IDENTIFIER), int(NodeType.STRING)
_KEPT_WHEN_EMPTY = (int(NodeType.STATEMENT), _FUNCTION)
_DOC_ATTRIBUTE = re.compile(rb"#!?\[\s*doc\b")
_CODE_IN_STRING = re.compile(r"interpolat(ion|ed_\w+)$|substitution|variable_name|(access|subscript)_expression")
_STRING_SYNTAX = re.compile(r"""^[a-zA-Z@$]{1,3}#*(?=["'])|\\(x\w\w|u\w{4}|[\\nrtbdsw])|%[-\d.]*[a-z]\b""")
_CALLEE_FIELDS = ("name", "method", "function", "attribute", "property", "field", "constructor", "macro", "type")
_REMOVED = "\0"
_EMPTIED_LINE = re.compile(rf"^[ \t]*{_REMOVED}[ \t{_REMOVED}]*(\n|\Z)", re.MULTILINE)
_GAP = re.compile(rf"(?<![ \t])[ \t]*{_REMOVED}[ \t{_REMOVED}]*(\n|\Z)?")


# A node's value, type and kind.
Label = tuple[str, int, str]


class Graph(NamedTuple):
    """Nodes in pre-order. `schemas/edges.py` derives the edges from `parents` and `values`."""

    values: Sequence[str]
    types: Sequence[int]
    kinds: Sequence[str]
    parents: Sequence[int]
    uncut_size: int
    code: str
    tokens: list[str]
    identifier_tokens: list[int]
    calls: list[str]
    # The token at which each indented block ends, in a language whose tokens don't show it.
    block_ends: list[int]


@lru_cache(maxsize=100_000)
def _terminal(text: bytes, node_type: int, kind: str) -> tuple[str, list[Label]]:
    """Its token, and a label for each of its words."""
    token = text.decode()
    return token, [(word, node_type, kind) for word in split_words(token) or token.split()]


def _string(text: str, binding: Binding | None) -> tuple[str, list[str]]:
    """A string without its secrets, and its first words."""
    text = redact_literal(text, binding)
    return text, split_words(_STRING_SYNTAX.sub(" ", text[:400]))[:MAX_STRING_WORDS]


_short_string = lru_cache(maxsize=20_000)(_string)


@cache
def _keyword(rule: str, keyword: str) -> list[Label]:
    implied = keyword in rule.split("_")
    return [] if implied else [(word, int(NodeType.KEYWORD), keyword) for word in keyword.lower().split()]


def _is_bare_string(statement: Node) -> bool:
    return statement.child_count == 1 and statement.children[0].type in ("string", "concatenated_string")


@cache
def _callee_fields(language: Language) -> list[int]:
    return list(filter(None, map(grammar_of(language).field_id_for_name, _CALLEE_FIELDS)))


def _callee(call: Node, kinds: list[Kind], fields: list[int]) -> Node | None:
    """The last name in what is called: `c` in `a.b.c<T>()`."""
    node = call
    while True:
        for field in fields:
            if inner := node.child_by_field_id(field):
                break
        else:
            parts = [part for part in node.named_children if not part.is_extra and "argument" not in part.type]
            if not parts:
                return None
            inner = parts[0 if node is call else -1]
        if kinds[inner.kind_id][0] is _WORDS:
            return inner
        node = inner


def build_graph(root: Node, name: Node | None, source: bytes, language: Language) -> Graph:
    """The graph of the function at `root`, which must be free of syntax errors."""
    if root.end_byte - root.start_byte > MAX_FUNCTION_BYTES:
        raise Rejected(Reason.TOO_LARGE)
    grammar_kinds, callee_fields = kinds_of(language), _callee_fields(language)
    name_start = name.start_byte if name else -1
    has_docstrings = not language.doc_markers
    labels: list[Label] = [(root.type, _FUNCTION, root.type)]
    parents = [-1]
    tokens: list[str] = []
    identifier_tokens: list[int] = []
    calls: list[str] = []
    block_ends: list[int] = []
    edits: list[tuple[int, int, str]] = []
    may_bind_secret: bool | None = None  # Found out at the first string, since many functions have none.

    def add_text(start: int, end: int, kind: str, parent: int, binding: Binding | None) -> None:
        written = source[start:end].decode()
        # A macro's body is one token, and its trailing comment is part of it.
        text = written.partition("//")[0].rstrip() if kind == "preproc_arg" else written
        text, words = _string(text, binding) if len(text) > _LONGEST_CACHED else _short_string(text, binding)
        if text != written:
            edits.append((start, end, text))
        if text.strip():
            tokens.append(text)
            for word in words:
                labels.append((word, _STRING_TYPE, kind))
                parents.append(parent)

    def add_string(string: Node, kind: str, parent: int, depth: int) -> None:
        nonlocal may_bind_secret
        if may_bind_secret is None:
            may_bind_secret = mentions_secret(source[root.start_byte : root.end_byte].decode().lower())
        binding = find_binding(string, tokens, source) if may_bind_secret else None
        start, first = string.start_byte, len(labels)
        for part in string.named_children:
            if _CODE_IN_STRING.search(part.type):
                add_text(start, part.start_byte, kind, parent, binding)
                visit([part], kind, parent, depth + 2)
                start = part.end_byte
        add_text(start, string.end_byte, kind, parent, binding)
        if len(labels) == first and kind != "jsx_text":
            labels.append(('""', _STRING_TYPE, kind))
            parents.append(parent)

    def visit(nodes: list[Node], rule: str, parent: int, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise Rejected(Reason.TOO_DEEP)
        for node in nodes:
            role, kind, node_type = grammar_kinds[node.kind_id]
            if role is _SYMBOL:
                tokens.append(kind)
            elif role is _WORDS:
                start = node.start_byte
                if start == name_start:
                    node_type = _NAME
                elif node_type == _IDENTIFIER:
                    identifier_tokens.append(len(tokens))
                token, words = _terminal(source[start : node.end_byte], node_type, kind)
                tokens.append(token)
                for label in words:
                    labels.append(label)
                    parents.append(parent)
            elif role is _BRANCH:
                if node_type == _CALL:
                    if callee := _callee(node, grammar_kinds, callee_fields):
                        calls.append(source[callee.start_byte : callee.end_byte].decode())
                elif node_type == _ANNOTATION and _DOC_ATTRIBUTE.match(source, node.start_byte):
                    edits.append((*node.byte_range, _REMOVED))
                    continue
                index = len(labels)
                labels.append((kind, node_type, kind))
                parents.append(parent)
                if children := node.children:
                    visit(children, kind, index, depth + 1)
                elif text := source[node.start_byte : node.end_byte].decode().strip():
                    tokens.append(text)
                if has_docstrings and kind == "block":
                    block_ends.append(len(tokens))
                if len(labels) == index + 1 and node_type not in _KEPT_WHEN_EMPTY:
                    del labels[-1], parents[-1]
            elif role is _OPERATOR:
                tokens.append(kind)
                labels.append((kind, node_type, kind))
                parents.append(parent)
            elif role is _KEYWORD:
                tokens.append(kind)
                for label in _keyword(rule, kind):
                    labels.append(label)
                    parents.append(parent)
            elif role is _WRAPPER:
                visit(node.children, rule, parent, depth + 1)
            elif role is _STRING:
                add_string(node, kind, parent, depth)
            elif role is _COMMENT:
                edits.append((*node.byte_range, _REMOVED + "\n" * source.endswith(b"\n", 0, node.end_byte)))
            elif has_docstrings and _is_bare_string(node):
                following = node.next_sibling
                end = following.end_byte if following and following.type == ";" else node.end_byte
                alone = all(other is node or other.is_extra for other in nodes)
                edits.append((node.start_byte, end, "pass" if alone else _REMOVED))
            else:
                index = len(labels)
                visit(node.children, rule, parent, depth + 1)
                if index < len(labels) and labels[index][1] < FIRST_TERMINAL:
                    labels[index] = labels[index][0], node_type, labels[index][2]

    try:
        visit(root.children, root.type, 0, 0)
    finally:  # It refers to itself, and that cycle would leave all these lists to the garbage collector.
        visit = None  # type: ignore[assignment]
    values, types, kinds = zip(*labels[:MAX_NODES], strict=True)
    code = _edited_code(root, source, edits)
    nodes = values, types, kinds, parents[:MAX_NODES], len(labels)
    return Graph(*nodes, code, tokens, identifier_tokens, calls, block_ends)


def _edited_code(root: Node, source: bytes, edits: list[tuple[int, int, str]]) -> str:
    pieces, position = [], root.start_byte
    for start, end, replacement in edits:
        pieces += [source[position:start].decode(), replacement]
        position = end
    code = "".join(pieces) + source[position : root.end_byte].decode()
    if edits:
        code = _GAP.sub(lambda gap: " " if gap[1] is None else gap[1], _EMPTIED_LINE.sub("", code))
    indent = source[root.start_byte - root.start_point.column : root.start_byte]
    if indent.isspace():
        code = code.replace("\n" + indent.decode(), "\n")
    return code.strip()
