"""JavaScript and TypeScript."""

import re

from tree_sitter import Node

from pipelines.languages.rules.base import children_of, field_text, leading_name, siblings_before, unqualified
from pipelines.languages.rules.inheritance import InheritanceRules

_FIELDS = ("field_definition", "public_field_definition")
_TEST_CALLS = {"describe", "it", "suite", "test", "Deno.test", "beforeEach", "afterEach", "beforeAll", "afterAll"}
# NestJS and tsoa put the comment of a handler into the OpenAPI schema.
_HANDLER_DECORATORS = {"All", "Delete", "Get", "Head", "Options", "Patch", "Post", "Put", "Query", "Mutation"}


def _member(function: Node) -> Node:
    """The field, if the function is the value of one."""
    holder = function.parent
    if holder is not None and holder.type in _FIELDS:
        return holder
    return function


class JavaScriptRules(InheritanceRules):
    # cart.test.ts, cart.e2e-spec.js, cart_test.ts, test.js
    test_file_name = re.compile(r"(.*[._-](test|spec)|.*\.cy|tests?)\.\w+")
    # spec, __mocks__
    test_folder_name = re.compile(r"specs?|e2e|cypress|__(mocks|fixtures)__")
    class_kinds = ("class_declaration", "abstract_class_declaration", "class", "interface_declaration")
    member_kinds = (
        "method_definition",
        "method_signature",
        "abstract_method_signature",
        "property_signature",
        *_FIELDS,
    )
    body_kinds = ("class_body", "interface_body")

    def member_name(self, member: Node) -> str:
        return field_text(member, "name") or field_text(member, "property")

    def base_names(self, class_node: Node) -> list[str]:
        bases = []
        for heritage in children_of(class_node, "class_heritage", "extends_type_clause"):
            for child in heritage.named_children:
                bases += child.named_children if child.type.endswith("_clause") else [child]
        return [leading_name(base) for base in bases if base.type != "type_arguments" and not base.is_extra]

    def is_override(self, function: Node) -> bool:
        member = _member(function)
        name = self.member_name(member)
        modifiers = {leading_name(child) for child in children_of(member, "accessibility_modifier")}
        if name == "constructor" or name.startswith("#") or "private" in modifiers:
            return False
        return self.is_inherited(member)

    def holds_tests(self, node: Node) -> bool:
        if node.type == "if_statement":
            return field_text(node, "condition") == "(import.meta.vitest)"
        return node.type == "call_expression" and field_text(node, "function") in _TEST_CALLS

    def is_read_by_framework(self, function: Node) -> bool:
        member = _member(function)
        decorators = [*children_of(member, "decorator"), *siblings_before(member, "decorator")]
        return any(unqualified(leading_name(decorator)) in _HANDLER_DECORATORS for decorator in decorators)
