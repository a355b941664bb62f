"""C#."""

import html
import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import ClassVar

from tree_sitter import Node

from pipelines.languages import markup
from pipelines.languages.description import Language, Named, has_body_field, name_field
from pipelines.languages.grammars import from_wheel
from pipelines.languages.rules.base import children_of, field_text, leading_name, text_of, unqualified
from pipelines.languages.rules.comments import NO_COMMENT, Comment, Definition, directives
from pipelines.languages.rules.comments_above import CommentsAbove
from pipelines.languages.rules.inheritance import InheritanceRules
from pipelines.languages.styles import Style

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


_SPECIAL_METHODS = {"Equals", "GetHashCode", "ToString"}


class XmlComments(CommentsAbove):
    # /// or /**, but not //// or /***
    documentation = re.compile(r"///(?!/)|/\*\*(?![*/])")
    joins_documentation = True
    # // ReSharper disable once X
    directive = directives(r"ReSharper\ | dotcover\ | csharpier-ignore")
    declarations = ("method_declaration",)
    # #pragma warning disable CA1024, or #if NET8_0
    passed_over = re.compile(rb"(#[ \t]*(if|endif|pragma|nullable|region|endregion|line)\b.*+\s*+)++")

    def comment_from(self, text: str) -> Comment:
        has_own_text = "<summary" in text or "<devdoc" in text
        if "<include " in text and not has_own_text:  # Its text is in another file.
            return Comment(text, is_documentation=True)
        return super().comment_from(text)

    def declared_comment(self, function: Definition) -> Comment:
        """A partial method has the comment of its other part."""
        if "partial" not in _modifiers(function.node):
            return NO_COMMENT
        declaration = self._partial_declarations.get(_signature(function.node))
        return self.documentation_above(declaration.start_byte) if declaration else NO_COMMENT

    @cached_property
    def _partial_declarations(self) -> dict[tuple[str, ...], Node]:
        methods = self.surroundings.declarations
        return {_signature(method): method for method in methods if not has_body_field(method)}


def _signature(method: Node) -> tuple[str, ...]:
    class_node = method.parent and method.parent.parent
    class_name = field_text(class_node, "name") if class_node else ""
    return class_name, field_text(method, "name"), *field_text(method, "parameters").split()


def _name_of(function: Node) -> Node | None:
    return name_field(function) or function.child_by_field_name("operator") or function.child_by_field_name("type")


def _is_special(function: Named) -> bool:
    if function.node.type == "method_declaration":
        return function.name in _SPECIAL_METHODS
    return function.node.type != "local_function_statement"


CSHARP = Language(
    "csharp",
    (".cs",),
    from_wheel("c_sharp"),
    functions=(
        "method_declaration",
        "constructor_declaration",
        "destructor_declaration",
        "local_function_statement",
        "operator_declaration",
        "conversion_operator_declaration",
    ),
    classes=("class_declaration", "struct_declaration", "interface_declaration", "record_declaration"),
    comments=XmlComments,
    style=Style("/// <summary>", "/// ", "</summary>", lambda text: html.escape(text, quote=False)),
    rules=CSharpRules,
    name_of=_name_of,
    is_special=_is_special,
    frames=("class _ { %s\n}",),
    markup=markup.XML_DOC,
)
