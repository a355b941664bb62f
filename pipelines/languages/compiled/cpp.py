"""C++. No comment is there when the program runs."""

import re
from dataclasses import replace
from functools import cached_property

from tree_sitter import Node

from pipelines.languages.compiled.c import C
from pipelines.languages.compiled.declarators import declarators, name_of, scope_of, tidy_name
from pipelines.languages.compiled.doxygen import WRAPPERS, Doxygen
from pipelines.languages.description import Named
from pipelines.languages.grammars import from_wheel
from pipelines.languages.rules.base import children_of, field_text, leading_name, text_of
from pipelines.languages.rules.inheritance import InheritanceRules

# These macros parse as functions: TEST_F, BOOST_AUTO_TEST_CASE
_TEST_MACRO = re.compile(r"(TYPED_)?TEST(_[FP]|_CASE\w*|_METHOD)?|BOOST_\w+_TEST_CASE\w*")


def _is_marked_as_override(declaration: Node) -> bool:
    return any(children_of(declarator, "virtual_specifier") for declarator in declarators(declaration))


class CppRules(InheritanceRules):
    # cart_test.cc, cart_unittest.cpp, test_cart.cpp, CartTest.cpp
    test_file_name = re.compile(r"(.*[._-](unit)?tests?|test_.*|\w*[a-z0-9]Tests?)\.\w+")
    class_kinds = ("class_specifier", "struct_specifier")
    member_kinds = ("function_definition", "field_declaration")
    body_kinds = ("field_declaration_list", "preproc_if", "preproc_ifdef", "preproc_elif", "preproc_else")

    def member_name(self, member: Node) -> str:
        return text_of(name_of(member))

    def base_names(self, class_node: Node) -> list[str]:
        kinds = ("type_identifier", "qualified_identifier", "template_type")
        clauses = children_of(class_node, "base_class_clause")
        return [leading_name(base) for clause in clauses for base in children_of(clause, *kinds)]

    @cached_property
    def _namespaces(self) -> set[str]:
        return {field_text(namespace, "name") for namespace in self.nodes_of("namespace_definition")}

    def is_override(self, function: Node) -> bool:
        """`override` is optional, and a definition outside its class cannot repeat it."""
        if _is_marked_as_override(function):
            return True
        is_constructor_or_destructor = function.child_by_field_name("type") is None
        is_static = any(text_of(child) == "static" for child in children_of(function, "storage_class_specifier"))
        if is_constructor_or_destructor or is_static:
            return False
        scope = scope_of(function)
        if scope is None:
            return self.is_inherited(function)
        scope_name = leading_name(scope)
        if scope_name not in self.classes_by_name:
            return scope_name not in self._namespaces
        definitions = self.classes_by_name[scope_name]
        return len(definitions) > 1 or self.inherits(definitions[0], self.member_name(function))

    def is_test(self, function: Node) -> bool:
        return bool(_TEST_MACRO.fullmatch(self.member_name(function)))

    def holds_tests(self, node: Node) -> bool:
        if node.type in self.class_kinds:
            return any(name.lstrip(":").startswith("testing::Test") for name in self.base_names(node))
        return node.type == "function_definition" and self.is_test(node)


def _is_special(function: Named) -> bool:
    """Constructors, destructors and conversions have no type before their name."""
    name = name_of(function.node)
    if name is not None and name.type == "operator_name":
        return True
    return function.node.child_by_field_name("type") is None and bool(function.class_name)


CPP = replace(
    C,
    name="cpp",
    suffixes=(".cpp", ".cc", ".cxx", ".hpp", ".hh", ".hxx", ".h", ".ipp", ".tcc"),
    grammar=from_wheel("cpp"),
    classes=("class_specifier", "struct_specifier"),
    comments=Doxygen,
    rules=CppRules,
    wrappers=WRAPPERS,
    tidy_name=tidy_name,
    owner_of=scope_of,
    is_special=_is_special,
    frames=("%s", "class _ { %s\n};"),
    claims=lambda source: True,
)
