"""Kotlin."""

import re

from tree_sitter import Node

from pipelines.languages.compiled.jvm import METHODS_OF_OBJECT, AnnotationRules, modifiers_of
from pipelines.languages.description import Language, Named, Parse, name_field
from pipelines.languages.grammars import from_wheel
from pipelines.languages.rewriting import errors_in, overwritten, spaces_for
from pipelines.languages.rules.base import children_of, text_of
from pipelines.languages.rules.comments import directives
from pipelines.languages.rules.comments_above import CommentsAbove

# Annotations at the top of a file: @Suppress("unused")
_ANNOTATIONS = re.compile(
    rb"^(?P<annotations>(@[\w.:]++(\((?:[^()]|\([^()]{0,500}+\)){0,2000}+\))?\s++){1,20}+)", re.MULTILINE
)
# The same, up to the `fun` of their function: @Suppress("unused") private fun
_ANNOTATED_FUNCTION = re.compile(
    _ANNOTATIONS.pattern + rb"(/\*(?s:.{0,2000}?)\*/\s*+|//.*+\s*+){0,20}+([a-z]++\s++){0,6}?(?P<keyword>fun)\s",
    re.MULTILINE,
)
# "class Cart", and on a later line its "@Inject internal constructor("
_CONSTRUCTOR_BELOW = re.compile(
    rb"\b(?P<head>class \w++)(<.*>)?[ \t]*+\n(\s*+(//.*+|/\*(?s:.{0,2000}?)\*/|@[\w.]++(\(.*\))?(?=\n))){0,20}+\s*+"
    rb"(?P<constructor>(@?\w++ ){0,6}?constructor)(?=\()"
)
_RIGHTLY_READ = ("function_declaration", "block_comment", "multiline_string_literal", "string_content")
_MAX_REREADINGS = 3


class KotlinRules(AnnotationRules):
    def is_override(self, function: Node) -> bool:
        """An `actual` function has the documentation of its `expect`."""
        return any(text_of(modifier) in ("override", "actual") for modifier in modifiers_of(function))


class KDoc(CommentsAbove):
    # // ktlint-disable, // language=SQL
    directive = directives(r"ktlint- | language=\w")
    before_header = re.compile(b"")


def _without_misread_annotations(source: bytes, parse: Parse) -> bytes:
    """Outside a class the grammar may take an annotation for an expression, and the function for the rest of it."""
    for _ in range(_MAX_REREADINGS):  # To mend one may change how the next is read.
        replacements = []
        for function in _ANNOTATED_FUNCTION.finditer(source):
            node = parse(source).descendant_for_byte_range(function.start(), function.end("keyword"))
            if node is not None and node.type not in _RIGHTLY_READ:
                replacements.append((function.start(), spaces_for(function["annotations"])))
        source = overwritten(source, replacements)
    return source


def _without_top_level_annotations(source: bytes) -> bytes:
    """Even a comment can tip the grammar's choice between an annotation and an expression."""
    return _ANNOTATIONS.sub(lambda annotations: spaces_for(annotations[0]), source)


def _with_members_ended(source: bytes, parse: Parse) -> bytes:
    """The grammar wants a line end or a semicolon after the last member in `class A { fun f() {} }`."""
    replacements = []
    for error in errors_in(parse(source)):
        offset = error.end_byte - len(b" }") if error.type == "class_body" else error.end_byte
        if source.startswith(b" }", offset):
            replacements.append((offset, b";"))
    return overwritten(source, replacements)


def _respelled(source: bytes, parse: Parse) -> bytes:
    """The grammar ends a class at the end of its first line, so a constructor below it is given a class of its own."""
    replacements = []
    for found in _CONSTRUCTOR_BELOW.finditer(source):
        room = len(found["constructor"])
        head = found["head"] if len(found["head"]) <= room else b"class _"
        replacements.append((found.start("constructor"), head.ljust(room)))
    return _with_members_ended(overwritten(source, replacements), parse)


def _is_special(function: Named) -> bool:
    is_operator = any(text_of(modifier) == "operator" for modifier in modifiers_of(function.node))
    return is_operator or function.node.type == "secondary_constructor" or function.name in METHODS_OF_OBJECT


KOTLIN = Language(
    "kotlin",
    (".kt", ".kts"),
    from_wheel("kotlin"),
    functions=("function_declaration", "secondary_constructor"),
    classes=("class_declaration", "object_declaration"),
    comments=KDoc,
    rules=KotlinRules,
    name_of=lambda function: name_field(function) or next(iter(children_of(function, "constructor")), None),
    has_body=lambda function: function.type == "secondary_constructor" or bool(children_of(function, "function_body")),
    is_special=_is_special,
    frames=("%s\n", "class _ { %s\n}"),
    without_unreadable=_without_misread_annotations,
    without_ambiguity=_without_top_level_annotations,
    respelled=_respelled,
)
