"""TypeScript, which is JavaScript with overloads."""

from dataclasses import replace

from pipelines.languages.grammars import from_wheel
from pipelines.languages.rules.base import field_text, siblings_before, text_of
from pipelines.languages.rules.comments import NO_COMMENT, Comment, Definition
from pipelines.languages.scripting.javascript import JAVASCRIPT, JsDoc

_SIGNATURES = ("function_signature", "method_signature")


class TsDoc(JsDoc):
    def declared_comment(self, function: Definition) -> Comment:
        """That of the first overload which has one, as an editor shows it."""
        found = NO_COMMENT
        for sibling in siblings_before(function.root, *_SIGNATURES, "export_statement", "decorator", ";"):
            if sibling.type in ("decorator", ";"):
                continue
            signature = sibling.child_by_field_name("declaration") or sibling
            if signature.type not in _SIGNATURES or field_text(signature, "name") != text_of(function.name_node):
                break
            comment = self.documentation_above(sibling.start_byte)
            if not comment.text and not found.text.startswith("/**"):
                comment = self.remark_above(sibling.start_byte)
            if comment.is_documentation:
                found = comment
        return found


TYPESCRIPT = replace(
    JAVASCRIPT,
    name="typescript",
    suffixes=(".ts", ".mts", ".cts"),
    grammar=from_wheel("typescript", "language_typescript"),
    classes=(*JAVASCRIPT.classes, "abstract_class_declaration"),
    comments=TsDoc,
)

TSX = replace(TYPESCRIPT, suffixes=(".tsx",), grammar=from_wheel("typescript", "language_tsx"))
