"""Java."""

import html
import re
from collections.abc import Collection, Mapping
from typing import ClassVar

from tree_sitter import Node

from pipelines.languages import markup
from pipelines.languages.compiled.jvm import METHODS_OF_OBJECT, AnnotationRules, modifiers_of
from pipelines.languages.description import Language, Parse
from pipelines.languages.grammars import from_wheel
from pipelines.languages.rewriting import end_of_brackets, overwritten
from pipelines.languages.rules.base import children_of, leading_name
from pipelines.languages.rules.comments import directives
from pipelines.languages.rules.comments_above import CommentsAbove
from pipelines.languages.rules.inheritance import InheritanceRules
from pipelines.languages.styles import Style, escaped_for_block

# The "Shape.Circle" of "case Shape.Circle(var radius)"
_RECORD_PATTERN = re.compile(rb"\b(?:instanceof|case)\s+(?P<type>[\w.]++)(<[^()]{0,200}>)?\s*(?=\()")


class JavaRules(AnnotationRules, InheritanceRules):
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
        keywords = {modifier.type for modifier in modifiers_of(function)}
        if function.type != "method_declaration" or keywords & {"private", "static"}:
            return False
        if "Override" in self.annotation_names(function) or self.member_name(function) in METHODS_OF_OBJECT:
            return True
        class_node = self.class_of(function)
        if class_node is not None and class_node.type == "enum_constant":
            return True
        return self.is_inherited(function)


class Javadoc(CommentsAbove):
    # /**, or Markdown's ///, but not /**/ or a rule of slashes
    documentation = re.compile(r"/\*\*(?!/)|///(?!/)")
    # // CHECKSTYLE:OFF, // NOPMD, //$NON-NLS-1$
    directive = directives(r"CHECKSTYLE | NOPMD | \$NON-NLS")


def _without_qualified_patterns(source: bytes, parse: Parse) -> bytes:
    """The grammar knows a record pattern only by a simple name, so `Shape.Circle` is given as `Shape_Circle`."""
    replacements = []
    for pattern in _RECORD_PATTERN.finditer(source):
        start = pattern.start("type")
        text = source[start : end_of_brackets(source, pattern.end())]
        replacements.append((start, text.replace(b".", b"_")))
    return overwritten(source, replacements)


def _escaped(text: str) -> str:
    """Java reads `\\u` as an escape even in a comment."""
    return escaped_for_block(html.escape(text, quote=False).replace("\\", "&#92;").replace("@", "&#64;"))


JAVA = Language(
    "java",
    (".java",),
    from_wheel("java"),
    functions=("method_declaration", "constructor_declaration", "compact_constructor_declaration"),
    classes=("class_declaration", "interface_declaration", "enum_declaration", "record_declaration"),
    comments=Javadoc,
    style=Style("/** ", " * ", " */", _escaped),
    rules=JavaRules,
    is_special=lambda function: function.node.type != "method_declaration" or function.name in METHODS_OF_OBJECT,
    frames=("class _ { %s\n}",),
    respelled=_without_qualified_patterns,
    markup=markup.JAVADOC,
)
