"""Scala, whose grammar comes from tree-sitter-languages."""

import re

from tree_sitter import Node

from pipelines.languages.compiled.jvm import METHODS_OF_OBJECT, AnnotationRules, modifiers_of
from pipelines.languages.description import Language, Named
from pipelines.languages.grammars import from_bundle
from pipelines.languages.roles import Role
from pipelines.languages.rules.base import children_of, leading_name
from pipelines.languages.rules.comments import directives, has_words
from pipelines.languages.rules.comments_above import CommentsAbove
from schemas.graph import NodeType


class ScalaRules(AnnotationRules):
    # CartSpec.scala, CartSuite.scala, CartTest.scala
    test_file_name = re.compile(r"\w*[a-z0-9](Spec|Suite|Tests?)\.scala")

    def annotations(self, function: Node) -> list[Node]:
        return children_of(function, "annotation")

    def is_override(self, function: Node) -> bool:
        """`override` is optional where the inherited method is abstract, so any member of a subclass may be one."""
        keywords = {leading_name(modifier) for modifier in modifiers_of(function)}
        if "override" in keywords:
            return True
        body = function.parent
        if "private" in keywords or body is None or body.type != "template_body" or body.parent is None:
            return False
        return body.parent.type == "instance_expression" or bool(children_of(body.parent, "extends_clause"))


class Scaladoc(CommentsAbove):
    # // scalastyle:off, // format: off, // $COVERAGE-OFF$
    directive = directives(r"scala(style|fix|fmt): | format:\ o | \$COVERAGE")
    before_header = re.compile(b"")


def _is_special(function: Named) -> bool:
    return function.name in ("this", "apply", "unapply", *METHODS_OF_OBJECT) or not has_words(function.name)


SCALA = Language(
    "scala",
    (".scala",),
    from_bundle("scala"),
    functions=("function_definition", "function_declaration"),
    classes=("class_definition", "object_definition", "trait_definition", "enum_definition"),
    comments=Scaladoc,
    rules=ScalaRules,
    is_special=_is_special,
    frames=("%s\n", "class __ { %s\n}"),
    kinds={
        "interpolated_string_expression": (Role.WRAPPER, NodeType.EXPRESSION),
        "interpolated_string": (Role.STRING, NodeType.STRING),
    },
)
