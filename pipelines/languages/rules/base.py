"""Which functions a new comment would harm. Each language answers in its own subclass of `Rules`."""

import re
from collections.abc import Iterator
from enum import Enum
from functools import cache
from pathlib import PurePath
from typing import ClassVar

import tree_sitter
from tree_sitter import Node, Query, QueryCursor

# tests, __tests__, testdata
_TEST_FOLDER = re.compile(r"tests?|__tests__|test_?data|unit_?tests?", re.IGNORECASE)
# The `Test` of `@org.junit.Test(timeout = 1)`, before its qualifiers are dropped: `org.junit.Test`
_DOTTED_NAME = re.compile(r"[\w.:\\]+")
# The `.` of `a.b`, and likewise `a::b` and `a\b`
_QUALIFIER_END = re.compile(r"[.:\\]")


class Exemption(Enum):
    """Why an undocumented function is left alone by default."""

    OVERRIDE = "override"
    TEST = "test"
    READ_BY_FRAMEWORK = "read by a framework"


def text_of(node: Node | None) -> str:
    if node is None or node.text is None:
        return ""
    return node.text.decode()


def field_text(node: Node, field: str) -> str:
    return text_of(node.child_by_field_name(field))


def children_of(node: Node, *kinds: str) -> list[Node]:
    return [child for child in node.children if child.type in kinds]


def leading_name(node: Node) -> str:
    """The first name in the node, with its qualifiers: `a.B` for `@a.B(1)` or for `a.B<T>`."""
    name = _DOTTED_NAME.search(text_of(node))
    return name[0] if name else ""


def unqualified(name: str) -> str:
    return _QUALIFIER_END.split(name)[-1]


def siblings_before(node: Node, *kinds: str) -> Iterator[Node]:
    """The unbroken run of these kinds that stands before the node, nearest first. Comments do not break it."""
    sibling = node.prev_sibling
    while sibling is not None and (sibling.type in kinds or sibling.is_extra):
        if not sibling.is_extra:
            yield sibling
        sibling = sibling.prev_sibling


@cache
def _query_for(grammar: tree_sitter.Language, kinds: tuple[str, ...]) -> Query:
    # JavaScript and TypeScript share their rules, but not all their kinds.
    known = [kind for kind in kinds if grammar.id_for_node_kind(kind, True)]
    return Query(grammar, " ".join(f"({kind}) @found" for kind in known))


class Rules:
    """Answers for the functions of one file. By itself it exempts none."""

    # Each must match a whole name. The usual names of test folders count in every language.
    test_file_name: ClassVar[re.Pattern[str] | None] = None
    test_folder_name: ClassVar[re.Pattern[str] | None] = None

    def __init__(self, root: Node, grammar: tree_sitter.Language) -> None:
        self.root = root
        self._grammar = grammar
        self._is_test_code: dict[Node, bool] = {}

    @classmethod
    def is_test_folder(cls, folder: PurePath) -> bool:
        """Whether it, or a folder above it in this path, holds tests."""
        patterns = [pattern for pattern in (_TEST_FOLDER, cls.test_folder_name) if pattern]
        return any(pattern.fullmatch(name) for name in folder.parts for pattern in patterns)

    @classmethod
    def is_test_file(cls, path: PurePath) -> bool:
        if cls.test_file_name and cls.test_file_name.fullmatch(path.name):
            return True
        return cls.is_test_folder(path.parent)

    def takes_comment(self, function: Node) -> bool:
        """False where the language allows no documentation comment at all."""
        return True

    def is_test(self, function: Node) -> bool:
        """Whether a test runner calls the function."""
        return False

    def holds_tests(self, node: Node) -> bool:
        """Whether the node, of any kind, exists only for tests, with all that is inside it."""
        return False

    def is_read_by_framework(self, function: Node) -> bool:
        """Whether the function's comment would become part of what a program does or shows."""
        return False

    def is_override(self, function: Node) -> bool:
        """Whether the function may inherit documentation, which a comment of its own would hide."""
        return False

    def exemption(self, function: Node, tests_are_wanted: bool) -> Exemption | None:
        if self.is_test(function):
            return None if tests_are_wanted else Exemption.TEST
        if not tests_are_wanted and self._lies_in_test_code(function):
            return Exemption.TEST
        if self.is_read_by_framework(function):
            return Exemption.READ_BY_FRAMEWORK
        if self.is_override(function):
            return Exemption.OVERRIDE
        return None

    def is_test_code(self, function: Node) -> bool:
        """Whether the function is a test, or lies in code that exists only for tests."""
        return self.is_test(function) or self._lies_in_test_code(function)

    def nodes_of(self, *kinds: str) -> list[Node]:
        """Every node of these kinds in the file."""
        return QueryCursor(_query_for(self._grammar, kinds)).captures(self.root).get("found", [])

    def _lies_in_test_code(self, function: Node) -> bool:
        """Each node is asked once, however many functions it holds."""
        unasked = []
        node: Node | None = function
        while node is not None and node not in self._is_test_code:
            unasked.append(node)
            node = node.parent
        verdict = node is not None and self._is_test_code[node]
        for node in reversed(unasked):
            verdict = verdict or self.holds_tests(node)
            self._is_test_code[node] = verdict
        return verdict
