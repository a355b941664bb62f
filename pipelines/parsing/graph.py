"""The nodes of a function's program graph (paper 2.2), with its tokens and its code, from one walk of its tree."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from tree_sitter import Node

from pipelines.languages.description import Language
from pipelines.languages.grammars import grammar_of
from pipelines.languages.kinds import Kind, kinds_of
from pipelines.languages.roles import Role
from pipelines.parsing.secret_literals import Binding, find_binding, redact_literal
from pipelines.parsing.secret_names import mentions_secret
from pipelines.rejection import MAX_DEPTH, MAX_FUNCTION_BYTES, Reason, Rejected
from schemas.graph import FIRST_TERMINAL, MAX_NODES, NodeType
from schemas.words import split_words

MAX_STRING_WORDS = 12
_STRING_CHARACTERS_READ = 400
_LONGEST_CACHED_STRING = 100

# Reading a member of an enum is slow, and the walk below is the hot loop of preprocessing.
_SYMBOL = Role.SYMBOL
_OPERATOR = Role.OPERATOR
_KEYWORD = Role.KEYWORD
_WORDS = Role.WORDS
_STRING = Role.STRING
_COMMENT = Role.COMMENT
_BRANCH = Role.BRANCH
_WRAPPER = Role.WRAPPER
_FUNCTION_TYPE = int(NodeType.FUNCTION)
_CALL_TYPE = int(NodeType.CALL)
_ANNOTATION_TYPE = int(NodeType.ANNOTATION)
_NAME_TYPE = int(NodeType.NAME)
_IDENTIFIER_TYPE = int(NodeType.IDENTIFIER)
_STRING_TYPE = int(NodeType.STRING)
_KEPT_WHEN_EMPTY = (int(NodeType.STATEMENT), _FUNCTION_TYPE)

# The rules interpolation, template_substitution and member_access_expression
_CODE_IN_STRING = re.compile(r"interpolat(ion|ed_\w+)$|substitution|variable_name|(access|subscript)_expression")
# The f, the \n and the %s of f"Hello\n%s", which are no words
_STRING_SYNTAX = re.compile(r"""^[a-zA-Z@$]{1,3}#*(?=["'])|\\(x\w\w|u\w{4}|[\\nrtbdsw])|%[-\d.]*[a-z]\b""")
# The fields under which grammars keep what a call calls, the most specific first.
_CALLEE_FIELDS = ("name", "method", "function", "attribute", "property", "field", "constructor", "macro", "type")
# Marks the place of a comment until the white space around it is tidied.
_REMOVED = "\0"
# A line that held only a comment
_EMPTIED_LINE = re.compile(rf"^[ \t]*{_REMOVED}[ \t{_REMOVED}]*(\n|\Z)", re.MULTILINE)
# The place of the comment in "a /* note */ + b" or "a  // note", with its spaces and any line end
_GAP = re.compile(rf"(?<![ \t])[ \t]*{_REMOVED}[ \t{_REMOVED}]*(?P<line_end>\n|\Z)?")


# A node's value, type and kind.
Label = tuple[str, int, str]
# The start and end of some bytes of the source, and the text that takes their place in `code`.
Edit = tuple[int, int, str]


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
    words = split_words(token) or token.split()
    return token, [(word, node_type, kind) for word in words]


def _string(text: str, binding: Binding | None) -> tuple[str, list[str]]:
    """A string without its secrets, and its first words."""
    text = redact_literal(text, binding)
    plain = _STRING_SYNTAX.sub(" ", text[:_STRING_CHARACTERS_READ])
    return text, split_words(plain)[:MAX_STRING_WORDS]


_short_string = lru_cache(maxsize=20_000)(_string)


@cache
def _keyword(rule: str, keyword: str) -> list[Label]:
    """A label for each of its words, unless its rule implies it, as `if_statement` does `if`."""
    if keyword in rule.split("_"):
        return []
    return [(word, int(NodeType.KEYWORD), keyword) for word in keyword.lower().split()]


def _comment_removal(comment: Node, source: bytes) -> Edit:
    includes_line_end = source.endswith(b"\n", 0, comment.end_byte)
    replacement = _REMOVED + "\n" if includes_line_end else _REMOVED
    return comment.start_byte, comment.end_byte, replacement


def _docstring_removal(docstring: Node, block: list[Node], empty_statement: str) -> Edit:
    following = docstring.next_sibling
    end = following.end_byte if following and following.type == ";" else docstring.end_byte
    is_alone = all(statement is docstring or statement.is_extra for statement in block)
    return docstring.start_byte, end, empty_statement if is_alone else _REMOVED


@cache
def _callee_fields(language: Language) -> list[int]:
    grammar = grammar_of(language)
    field_ids = [grammar.field_id_for_name(field) for field in _CALLEE_FIELDS]
    return [field_id for field_id in field_ids if field_id]


def _callee(call: Node, kinds: list[Kind], fields: list[int]) -> Node | None:
    """The last name in what is called: `c` in `a.b.c<T>()`."""
    node = call
    while True:
        for field in fields:
            inner = node.child_by_field_id(field)
            if inner:
                break
        else:
            parts = [part for part in node.named_children if not part.is_extra and "argument" not in part.type]
            if not parts:
                return None
            inner = parts[0] if node is call else parts[-1]
        role, _, _ = kinds[inner.kind_id]
        if role is _WORDS:
            return inner
        node = inner


def build_graph(root: Node, name: Node | None, source: bytes, language: Language) -> Graph:
    """The graph of the function at `root`, which must be free of syntax errors."""
    if root.end_byte - root.start_byte > MAX_FUNCTION_BYTES:
        raise Rejected(Reason.TOO_LARGE)
    # The walk is made of closures over these, since local names are quicker to read than attributes.
    grammar_kinds = kinds_of(language)
    callee_fields = _callee_fields(language)
    name_start = name.start_byte if name else -1
    is_comment_in_code = language.is_comment_in_code
    indented_block = language.indented_block
    comment_in_text = language.comment_in_text
    labels: list[Label] = [(root.type, _FUNCTION_TYPE, root.type)]
    parents = [-1]
    tokens: list[str] = []
    identifier_tokens: list[int] = []
    calls: list[str] = []
    block_ends: list[int] = []
    edits: list[Edit] = []
    may_bind_secret: bool | None = None  # Found out at the first string, since many functions have none.

    def add_text(start: int, end: int, kind: str, parent: int, binding: Binding | None) -> None:
        written = source[start:end].decode()
        text = written.partition(comment_in_text[kind])[0].rstrip() if kind in comment_in_text else written
        read_string = _string if len(text) > _LONGEST_CACHED_STRING else _short_string
        text, words = read_string(text, binding)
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
        start = string.start_byte
        labels_before = len(labels)
        for part in string.named_children:
            if _CODE_IN_STRING.search(part.type):
                add_text(start, part.start_byte, kind, parent, binding)
                visit([part], kind, parent, depth + 2)
                start = part.end_byte
        add_text(start, string.end_byte, kind, parent, binding)
        if len(labels) == labels_before and kind != "jsx_text":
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
                    node_type = _NAME_TYPE
                elif node_type == _IDENTIFIER_TYPE:
                    identifier_tokens.append(len(tokens))
                token, words = _terminal(source[start : node.end_byte], node_type, kind)
                tokens.append(token)
                for label in words:
                    labels.append(label)
                    parents.append(parent)
            elif role is _BRANCH:
                if node_type == _CALL_TYPE:
                    callee = _callee(node, grammar_kinds, callee_fields)
                    if callee:
                        calls.append(source[callee.start_byte : callee.end_byte].decode())
                elif node_type == _ANNOTATION_TYPE and is_comment_in_code and is_comment_in_code(node):
                    edits.append((node.start_byte, node.end_byte, _REMOVED))
                    continue
                index = len(labels)
                labels.append((kind, node_type, kind))
                parents.append(parent)
                children = node.children
                if children:
                    visit(children, kind, index, depth + 1)
                else:
                    text = source[node.start_byte : node.end_byte].decode().strip()
                    if text:
                        tokens.append(text)
                if kind == indented_block:
                    block_ends.append(len(tokens))
                if len(labels) == index + 1 and node_type not in _KEPT_WHEN_EMPTY:
                    labels.pop()
                    parents.pop()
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
                edits.append(_comment_removal(node, source))
            elif is_comment_in_code and is_comment_in_code(node):
                edits.append(_docstring_removal(node, nodes, language.empty_statement))
            else:  # A statement that only wraps an expression gives it its type.
                index = len(labels)
                visit(node.children, rule, parent, depth + 1)
                if index < len(labels):
                    value, inner_type, inner_kind = labels[index]
                    if inner_type < FIRST_TERMINAL:
                        labels[index] = (value, node_type, inner_kind)

    try:
        visit(root.children, root.type, 0, 0)
    finally:  # It refers to itself, and that cycle would leave all these lists to the garbage collector.
        visit = None  # type: ignore[assignment]
    values, types, kinds = zip(*labels[:MAX_NODES], strict=True)
    return Graph(
        values=values,
        types=types,
        kinds=kinds,
        parents=parents[:MAX_NODES],
        uncut_size=len(labels),
        code=_edited_code(root, source, edits),
        tokens=tokens,
        identifier_tokens=identifier_tokens,
        calls=calls,
        block_ends=block_ends,
    )


def _edited_code(root: Node, source: bytes, edits: list[Edit]) -> str:
    """The function's text without its comments, its secrets or the indent of its class."""
    pieces = []
    position = root.start_byte
    for start, end, replacement in edits:
        pieces.append(source[position:start].decode())
        pieces.append(replacement)
        position = end
    pieces.append(source[position : root.end_byte].decode())
    code = "".join(pieces)
    if edits:
        code = _EMPTIED_LINE.sub("", code)
        code = _GAP.sub(lambda gap: " " if gap["line_end"] is None else gap["line_end"], code)
    indent = source[root.start_byte - root.start_point.column : root.start_byte]
    if indent.isspace():
        code = code.replace("\n" + indent.decode(), "\n")
    return code.strip()
