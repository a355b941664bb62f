"""The nodes of a function's program graph (paper 2.2), with its tokens and its code, from one walk of its tree."""

import re
from dataclasses import dataclass, field
from functools import cache, lru_cache

from tree_sitter import Node

from pipelines import secrets
from pipelines.languages.description import Language
from pipelines.languages.kinds import Kind, Role, kinds_of
from pipelines.rejection import MAX_DEPTH, MAX_FUNCTION_BYTES, Reason, Rejected
from schemas.graph import FIRST_TERMINAL, MAX_NODES, NodeType
from schemas.words import split_words

MAX_STRING_WORDS = 12

# Reading a member of an enum is slow, and the walk below is the hot loop of preprocessing.
_SYMBOL, _OPERATOR, _KEYWORD, _WORDS, _STRING, _COMMENT, _BRANCH, _WRAPPER, _STATEMENT = Role
_IDENTIFIER, _CALL, _NAME = NodeType.IDENTIFIER, NodeType.CALL, NodeType.NAME
_KEPT_WHEN_EMPTY = (NodeType.STATEMENT, NodeType.FUNCTION)
_CODE_IN_STRING = re.compile(r"interpolat(ion|ed_\w+)$|substitution|variable_name|(access|subscript)_expression")
_STRING_SYNTAX = re.compile(r"""^[a-zA-Z@$]{1,3}#*(?=["'])|\\(x\w\w|u\w{4}|[\\nrtbdsw])|%[-\d.]*[a-z]\b""")
_CALLEE_FIELDS = ("name", "method", "function", "attribute", "property", "field", "constructor", "macro", "type")
_REMOVED = "\0"
_EMPTIED_LINE = re.compile(rf"^[ \t]*{_REMOVED}[ \t{_REMOVED}]*(\n|\Z)", re.MULTILINE)
_GAP = re.compile(rf"(?<![ \t])[ \t]*{_REMOVED}[ \t{_REMOVED}]*(\n|\Z)?")


@dataclass
class Graph:
    """Nodes in pre-order. `edges.py` derives the edges from `parents` and `values`."""

    values: list[str] = field(default_factory=list)
    types: list[int] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    uncut_size: int = 0
    code: str = ""
    tokens: list[str] = field(default_factory=list)
    identifier_tokens: list[int] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)


@lru_cache(maxsize=50_000)
def _token_and_words(text: bytes) -> tuple[str, list[str]]:
    token = text.decode()
    return token, split_words(token) or token.split()


@cache
def _implies(rule: str, keyword: str) -> bool:
    return keyword in rule.split("_")


def _is_bare_string(statement: Node) -> bool:
    return statement.child_count == 1 and statement.children[0].type in ("string", "concatenated_string")


def _callee(call: Node, kinds: list[Kind]) -> Node | None:
    """The last name in what is called: `c` in `a.b.c<T>()`."""
    node: Node | None = call
    while node is not None and kinds[node.kind_id].role is not _WORDS:
        inner = next(filter(None, map(node.child_by_field_name, _CALLEE_FIELDS)), None)
        if inner is None:
            parts = [part for part in node.named_children if not part.is_extra and "argument" not in part.type]
            inner = parts[0 if node is call else -1] if parts else None
        node = inner
    return node


def build_graph(root: Node, name: Node | None, source: bytes, language: Language) -> Graph:
    """The graph of the function at `root`, which must be free of syntax errors."""
    if root.end_byte - root.start_byte > MAX_FUNCTION_BYTES:
        raise Rejected(Reason.TOO_LARGE)
    graph, grammar_kinds = Graph(), kinds_of(language)
    values, types, kinds, parents, tokens = graph.values, graph.types, graph.kinds, graph.parents, graph.tokens
    name_start = name.start_byte if name else -1
    has_docstrings = not language.doc_markers
    edits: list[tuple[int, int, str]] = []

    def add(words: list[str], node_type: int, kind: str, parent: int) -> None:
        for word in words:
            values.append(word)
            types.append(node_type)
            kinds.append(kind)
            parents.append(parent)

    def add_text(start: int, end: int, kind: str, parent: int) -> None:
        written = source[start:end].decode()
        # A macro's body is one token, and its trailing comment is part of it.
        text = written.partition("//")[0].rstrip() if kind == "preproc_arg" else written
        if len(text) >= secrets.SHORTEST:
            text = secrets.redact(text)
        if text != written:
            edits.append((start, end, text))
        if text.strip():
            tokens.append(text)
            add(split_words(_STRING_SYNTAX.sub(" ", text[:400]))[:MAX_STRING_WORDS], NodeType.STRING, kind, parent)

    def add_string(string: Node, kind: str, parent: int, depth: int) -> None:
        start, first = string.start_byte, len(values)
        for part in string.named_children:
            if _CODE_IN_STRING.search(part.type):
                add_text(start, part.start_byte, kind, parent)
                visit([part], kind, parent, depth + 2)
                start = part.end_byte
        add_text(start, string.end_byte, kind, parent)
        if len(values) == first and kind != "jsx_text":
            add(['""'], NodeType.STRING, kind, parent)

    def visit(nodes: list[Node], rule: str, parent: int, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise Rejected(Reason.TOO_DEEP)
        for node in nodes:
            role, kind, node_type = grammar_kinds[node.kind_id]
            if role is _SYMBOL:
                tokens.append(kind)
            elif role is _WORDS:
                start, end = node.byte_range
                token, words = _token_and_words(source[start:end])
                if start == name_start:
                    node_type = _NAME
                elif node_type is _IDENTIFIER:
                    graph.identifier_tokens.append(len(tokens))
                tokens.append(token)
                add(words, node_type, kind, parent)
            elif role is _BRANCH:
                if kind.endswith("attribute_item") and re.match(rb"#!?\[\s*doc\b", node.text or b""):
                    edits.append((*node.byte_range, _REMOVED))
                    continue
                index = len(values)
                values.append(kind)
                types.append(node_type)
                kinds.append(kind)
                parents.append(parent)
                if node_type is _CALL and (callee := _callee(node, grammar_kinds)):
                    graph.calls.append(source[callee.start_byte : callee.end_byte].decode())
                if children := node.children:
                    visit(children, kind, index, depth + 1)
                elif text := source[node.start_byte : node.end_byte].decode().strip():
                    tokens.append(text)
                if len(values) == index + 1 and node_type not in _KEPT_WHEN_EMPTY and index:
                    del values[-1], types[-1], kinds[-1], parents[-1]
            elif role is _OPERATOR or role is _KEYWORD:
                tokens.append(kind)
                if role is _OPERATOR or not _implies(rule, kind):
                    add(kind.lower().split(), node_type, kind, parent)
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
                index = len(values)
                visit(node.children, rule, parent, depth + 1)
                if index < len(values) and types[index] < FIRST_TERMINAL:
                    types[index] = node_type

    add([root.type], NodeType.FUNCTION, root.type, -1)
    visit(root.children, root.type, 0, 0)
    graph.uncut_size = len(values)
    del values[MAX_NODES:], types[MAX_NODES:], kinds[MAX_NODES:], parents[MAX_NODES:]
    graph.code = _edited_code(root, source, edits)
    return graph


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
