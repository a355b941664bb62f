"""C#."""

import re
from collections.abc import Collection, Mapping
from typing import ClassVar

from tree_sitter import Node

from pipelines.languages.rules.base import children_of, field_text, leading_name, text_of, unqualified
from pipelines.languages.rules.inheritance import InheritanceRules

_TEST_ATTRIBUTES = {"Fact", "Theory", "Test", "TestCase", "TestCaseSource", "TestMethod", "DataTestMethod"}
# These put the comment of a handler into the OpenAPI schema: HttpGet, Route
_HANDLER_ATTRIBUTE = re.compile(r"Http(Get|Post|Put|Patch|Delete|Head|Options)|Route|AcceptVerbs")
# IDisposable
_INTERFACE_NAME = re.compile(r"I[A-Z]")


def _attribute_names(declaration: Node) -> set[str]:
    lists = children_of(declaration, "attribute_list")
    names = [field_text(attribute, "name") for each in lists for attribute in children_of(each, "attribute")]
    return {unqualified(name).removesuffix("Attribute") for name in names}


def _modifiers(declaration: Node) -> set[str]:
    return {text_of(modifier) for modifier in children_of(declaration, "modifier")}


class CSharpRules(InheritanceRules):
    # CartTests.cs
    test_file_name = re.compile(r"\w*[a-z0-9]Tests?\.cs")
    # Shop.Tests, Shop.UnitTests
    test_folder_name = re.compile(r".*\.\w*Tests?")
    class_kinds = ("class_declaration", "struct_declaration", "interface_declaration", "record_declaration")
    member_kinds = ("method_declaration",)
    body_kinds = ("declaration_list", "preproc_if", "preproc_elif", "preproc_else")
    known_bases: ClassVar[Mapping[str, Collection[str]]] = {
        "IAsyncDisposable": {"DisposeAsync"},
        "IComparable": {"CompareTo"},
        "IDisposable": {"Dispose"},
        "IEnumerable": {"GetEnumerator"},
        "IEquatable": {"Equals"},
    }

    def takes_comment(self, function: Node) -> bool:
        """The compiler warns of an XML comment on a local function (CS1587). A top-level function is one too."""
        return function.type != "local_function_statement"

    def base_names(self, class_node: Node) -> list[str]:
        """Only interfaces, since to override the method of a class takes a keyword."""
        names = [leading_name(base) for bases in children_of(class_node, "base_list") for base in bases.named_children]
        return [name for name in names if self._is_interface(name)]

    def _is_interface(self, name: str) -> bool:
        if name in self.classes_by_name:
            return self.classes_by_name[name][0].type == "interface_declaration"
        return bool(_INTERFACE_NAME.match(unqualified(name)))

    def is_override(self, function: Node) -> bool:
        modifiers = _modifiers(function)
        if "override" in modifiers or children_of(function, "explicit_interface_specifier"):
            return True
        if function.type != "method_declaration" or "public" not in modifiers or "static" in modifiers:
            return False
        return self.is_inherited(function)

    def is_test(self, function: Node) -> bool:
        return not _attribute_names(function).isdisjoint(_TEST_ATTRIBUTES)

    def holds_tests(self, node: Node) -> bool:
        return node.type == "class_declaration" and not _attribute_names(node).isdisjoint({"TestClass", "TestFixture"})

    def is_read_by_framework(self, function: Node) -> bool:
        return any(_HANDLER_ATTRIBUTE.fullmatch(name) for name in _attribute_names(function))
