"""PHP."""

import re

from tree_sitter import Node

from pipelines.languages.description import Language
from pipelines.languages.grammars import from_wheel
from pipelines.languages.rules.base import children_of, leading_name, text_of, unqualified
from pipelines.languages.rules.comments import Comment, Definition, directives
from pipelines.languages.rules.comments_above import CommentsAbove
from pipelines.languages.rules.inheritance import InheritanceRules


def _attribute_names(function: Node) -> set[str]:
    groups = [group for attributes in children_of(function, "attribute_list") for group in attributes.named_children]
    return {unqualified(leading_name(attribute)) for group in groups for attribute in children_of(group, "attribute")}


class PhpRules(InheritanceRules):
    # CartTest.php, CartCest.php
    test_file_name = re.compile(r"\w*[a-z0-9](Test|TestCase|Cest)\.php")
    class_kinds = (
        "class_declaration",
        "anonymous_class",
        "interface_declaration",
        "trait_declaration",
        "enum_declaration",
    )
    member_kinds = ("method_declaration",)
    body_kinds = ("declaration_list", "enum_declaration_list")

    def base_names(self, class_node: Node) -> list[str]:
        clauses = children_of(class_node, "base_clause", "class_interface_clause")
        for body in class_node.children_by_field_name("body"):
            clauses += children_of(body, "use_declaration")
        return [text_of(base) for clause in clauses for base in children_of(clause, "name", "qualified_name")]

    def is_override(self, function: Node) -> bool:
        if any(text_of(modifier) == "private" for modifier in children_of(function, "visibility_modifier")):
            return False
        return "Override" in _attribute_names(function) or self.is_inherited(function)

    def is_test(self, function: Node) -> bool:
        if "Test" in _attribute_names(function):
            return True
        class_node = self.class_of(function)
        if class_node is None or not self.member_name(function).startswith("test"):
            return False
        return self.holds_tests(class_node)

    def holds_tests(self, node: Node) -> bool:
        return any(text_of(clause).endswith("TestCase") for clause in children_of(node, "base_clause"))

    def is_read_by_framework(self, function: Node) -> bool:
        """Generators of OpenAPI schemas read the docblock of a handler."""
        return not _attribute_names(function).isdisjoint({"Route", "Get", "Post", "Put", "Patch", "Delete"})


class Docblocks(CommentsAbove):
    # /** and white space
    documentation = re.compile(r"/\*\*\s")
    # // phpcs:ignore, // @codeCoverageIgnoreStart, // @phpstan-ignore-next-line
    directive = directives(r"phpcs: | (?<!\*\ )@(codeCoverageIgnore|codingStandards|phpstan-ignore)")
    # @file, or Drupal's @defgroup
    other_subject = re.compile(r"[\s*]@(file|defgroup|addtogroup|mainpage)\s")
    # <?php
    before_header = re.compile(rb"(#!.*)?\s*<\?php")

    def documentation_of(self, function: Definition) -> Comment:
        """PHP keeps the last docblock that it reads before the function's name."""
        comment = self.documentation_in_head(function)
        return comment if comment.text else self.documentation_above(function.root.start_byte)


PHP = Language(
    "php",
    (".php",),
    from_wheel("php", "language_php"),
    functions=("function_definition", "method_declaration"),
    classes=("class_declaration", "trait_declaration", "interface_declaration", "enum_declaration"),
    comments=Docblocks,
    rules=PhpRules,
    is_special=lambda function: function.node.type == "method_declaration" and function.name.startswith("__"),
    as_file=lambda code: code if "<?" in code else f"<?php {code}",
    frames=("<?php %s", "<?php class _ { %s\n}", "%s"),
)
