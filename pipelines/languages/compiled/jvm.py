"""What Java, Kotlin and Scala share: their test runners and web frameworks."""

import re

from tree_sitter import Node

from pipelines.languages.rules.base import Rules, children_of, leading_name, unqualified

# CartTest.java, CartTests.kt, CartIT.java
_TEST_FILE = re.compile(r"\w*[a-z0-9](Tests?|TestCase|IT)\.(java|kts?|scala)")
# androidTest, testFixtures
_TEST_FOLDER = re.compile(r"[a-z]\w*Test|testFixtures")
# Test, ParameterizedTest, BeforeEach
_TEST_ANNOTATION = re.compile(
    r"(Parameterized|Repeated)?Test|Test(Factory|Template)|(Before|After)(Each|All|Class|Method|Test)"
)
# Generators of OpenAPI schemas read the comment of a handler: GetMapping, POST
_HANDLER_ANNOTATION = re.compile(r"(Request|Get|Post|Put|Patch|Delete)Mapping|GET|POST|PUT|PATCH|DELETE|Get|Post|Put")
METHODS_OF_OBJECT = {"clone", "equals", "finalize", "hashCode", "toString"}


def modifiers_of(function: Node) -> list[Node]:
    return [modifier for group in children_of(function, "modifiers") for modifier in group.children]


class AnnotationRules(Rules):
    test_file_name = _TEST_FILE
    test_folder_name = _TEST_FOLDER

    def annotations(self, function: Node) -> list[Node]:
        return [modifier for modifier in modifiers_of(function) if modifier.type.endswith("annotation")]

    def annotation_names(self, function: Node) -> list[str]:
        return [unqualified(leading_name(annotation)) for annotation in self.annotations(function)]

    def is_test(self, function: Node) -> bool:
        return any(_TEST_ANNOTATION.fullmatch(name) for name in self.annotation_names(function))

    def holds_tests(self, node: Node) -> bool:
        return node.type in ("method_declaration", "function_declaration") and self.is_test(node)

    def is_read_by_framework(self, function: Node) -> bool:
        return any(_HANDLER_ANNOTATION.fullmatch(name) for name in self.annotation_names(function))
