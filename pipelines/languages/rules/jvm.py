"""Java and Kotlin, which share their test runners and web frameworks."""

import re
from collections.abc import Collection, Mapping
from typing import ClassVar

from tree_sitter import Node

from pipelines.languages.rules.base import Rules, children_of, leading_name, siblings_before, text_of, unqualified
from pipelines.languages.rules.inheritance import InheritanceRules

# CartTest.java, CartTests.kt, CartIT.java
_TEST_FILE = re.compile(r"\w*[a-z0-9](Tests?|TestCase|IT)\.(java|kts?)")
# androidTest, testFixtures
_TEST_FOLDER = re.compile(r"[a-z]\w*Test|testFixtures")
# Test, ParameterizedTest, BeforeEach
_TEST_ANNOTATION = re.compile(
    r"(Parameterized|Repeated)?Test|Test(Factory|Template)|(Before|After)(Each|All|Class|Method|Test)"
)
# Generators of OpenAPI schemas read the comment of a handler: GetMapping, POST
_HANDLER_ANNOTATION = re.compile(r"(Request|Get|Post|Put|Patch|Delete)Mapping|GET|POST|PUT|PATCH|DELETE|Get|Post|Put")
_METHODS_OF_OBJECT = {"clone", "equals", "finalize", "hashCode", "toString"}


def _modifiers(function: Node) -> list[Node]:
    return [modifier for group in children_of(function, "modifiers") for modifier in group.children]


class _AnnotationRules(Rules):
    test_file_name = _TEST_FILE
    test_folder_name = _TEST_FOLDER

    def annotations(self, function: Node) -> list[Node]:
        return [modifier for modifier in _modifiers(function) if modifier.type.endswith("annotation")]

    def annotation_names(self, function: Node) -> list[str]:
        return [unqualified(leading_name(annotation)) for annotation in self.annotations(function)]

    def is_test(self, function: Node) -> bool:
        return any(_TEST_ANNOTATION.fullmatch(name) for name in self.annotation_names(function))

    def holds_tests(self, node: Node) -> bool:
        return node.type in ("method_declaration", "function_declaration") and self.is_test(node)

    def is_read_by_framework(self, function: Node) -> bool:
        return any(_HANDLER_ANNOTATION.fullmatch(name) for name in self.annotation_names(function))


class JavaRules(_AnnotationRules, InheritanceRules):
    class_kinds = (
        "class_declaration",
        "interface_declaration",
        "enum_declaration",
        "record_declaration",
        "object_creation_expression",
        "enum_constant",
    )
    member_kinds = ("method_declaration",)
    body_kinds = ("class_body", "interface_body", "enum_body", "enum_body_declarations")
    known_bases: ClassVar[Mapping[str, Collection[str]]] = {
        "AutoCloseable": {"close"},
        "Cloneable": set(),
        "Closeable": {"close"},
        "Comparable": {"compareTo"},
        "Iterable": {"forEach", "iterator", "spliterator"},
        "Object": set(),
        "RandomAccess": set(),
        "Runnable": {"run"},
        "Serializable": set(),
        "java.io.Serializable": set(),
    }

    def base_names(self, class_node: Node) -> list[str]:
        if class_node.type == "object_creation_expression":
            return [leading_name(base) for base in class_node.children_by_field_name("type")]
        bases = []
        for clause in children_of(class_node, "superclass", "super_interfaces", "extends_interfaces"):
            for child in clause.named_children:
                bases += child.named_children if child.type == "type_list" else [child]
        return [leading_name(base) for base in bases if not base.is_extra]

    def is_override(self, function: Node) -> bool:
        """`@Override` is optional, and much code leaves it out."""
        keywords = {modifier.type for modifier in _modifiers(function)}
        if function.type != "method_declaration" or keywords & {"private", "static"}:
            return False
        if "Override" in self.annotation_names(function) or self.member_name(function) in _METHODS_OF_OBJECT:
            return True
        class_node = self.class_of(function)
        if class_node is not None and class_node.type == "enum_constant":
            return True
        return self.is_inherited(function)


class KotlinRules(_AnnotationRules):
    def annotations(self, function: Node) -> list[Node]:
        # The grammar often takes an annotation with arguments for an expression that stands before the function.
        return [*super().annotations(function), *siblings_before(function, "prefix_expression")]

    def is_override(self, function: Node) -> bool:
        """An `actual` function has the documentation of its `expect`."""
        return any(text_of(modifier) in ("override", "actual") for modifier in _modifiers(function))
