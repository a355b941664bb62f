"""Rust. A comment is an attribute here, so any attribute macro may read it unless it is known not to."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from pipelines.languages import markup
from pipelines.languages.description import Language, Named
from pipelines.languages.grammars import from_wheel
from pipelines.languages.roles import Role
from pipelines.languages.rules.base import Rules, children_of, leading_name, siblings_before, text_of, unqualified
from pipelines.languages.rules.comments import NO_COMMENT, Comment, Definition, directives
from pipelines.languages.rules.comments_above import CommentsAbove, Form
from pipelines.languages.styles import MACHINE_MARK, Style
from schemas.graph import NodeType

_ATTRIBUTES_THAT_IGNORE_COMMENTS = {
    "allow",
    "async_trait",
    "automatically_derived",
    "cfg",
    "cfg_attr",
    "cold",
    "deny",
    "deprecated",
    "doc",
    "expect",
    "export_name",
    "forbid",
    "inline",
    "instrument",
    "link_section",
    "main",
    "must_use",
    "no_mangle",
    "panic_handler",
    "proc_macro",
    "proc_macro_attribute",
    "proc_macro_derive",
    "skip",
    "stable",
    "target_feature",
    "track_caller",
    "unsafe",
    "unstable",
    "warn",
}
_TEST_ATTRIBUTES = {"bench", "proptest", "quickcheck", "rstest", "test", "test_case", "wasm_bindgen_test"}
# Without their spaces: #[cfg(test)], #![cfg(all(unix,test))]
_ONLY_FOR_TESTS = re.compile(r"#!?\[cfg\((test\)|all\(([^()]*,|[^()]*\([^()]*\),)?test[,)])")
_ITEMS = ("function_item", "impl_item", "trait_item", "mod_item")


def _attribute_names(item: Node) -> set[str]:
    return {unqualified(leading_name(attribute)) for attribute in siblings_before(item, "attribute_item")}


def _enclosing_item(function: Node) -> Node | None:
    """The `impl`, trait or module of which the function is a direct member."""
    body = function.parent
    if body is None or body.type != "declaration_list":
        return None
    return body.parent


class RustRules(Rules):
    # tests.rs, cart_test.rs
    test_file_name = re.compile(r"(.*_)?tests?\.rs")
    # benches
    test_folder_name = re.compile(r"benches")

    def is_override(self, function: Node) -> bool:
        item = _enclosing_item(function)
        return item is not None and item.child_by_field_name("trait") is not None

    def is_test(self, function: Node) -> bool:
        return not _attribute_names(function).isdisjoint(_TEST_ATTRIBUTES)

    def holds_tests(self, node: Node) -> bool:
        attributes = children_of(node, "inner_attribute_item")
        if node.type in _ITEMS:
            attributes += siblings_before(node, "attribute_item")
        if any(_ONLY_FOR_TESTS.match("".join(text_of(attribute).split())) for attribute in attributes):
            return True
        return node.type == "function_item" and self.is_test(node)

    def is_read_by_framework(self, function: Node) -> bool:
        names = _attribute_names(function)
        item = _enclosing_item(function)
        if item is not None and item.type != "mod_item":
            names |= _attribute_names(item)
        return not names <= _ATTRIBUTES_THAT_IGNORE_COMMENTS


# #[doc = "Adds one."], the long form of `///`
_DOC_TEXT = re.compile(r'#!?\[\s*doc\s*=\s*r?#*"(.*)"#*\s*\]', re.DOTALL)
# #[doc = include_str!("add.md")], or #[cfg_attr(unix, doc = "Adds one.")]
_DOC_ATTRIBUTE = re.compile(r"#!?\[\s*(cfg_attr\s*\(.*,\s*)?doc\s*=", re.DOTALL)
# The same, or #[doc(hidden)]
_ANY_DOC_ATTRIBUTE = re.compile(rf"{_DOC_ATTRIBUTE.pattern}|#!?\[\s*doc\b", re.DOTALL)
_INNER_OPENERS = ("//!", "/*!", "#![")
_SPECIAL_TRAITS = {"Clone", "Debug", "Default", "Display", "Drop", "Hash", "Ord", "PartialEq", "PartialOrd"}


class Rustdoc(CommentsAbove):
    # /// or /**, but not //// or /***
    documentation = re.compile(r"///(?!/)|/\*\*(?![*/])")
    joins_documentation = True
    preamble_patterns = ("(attribute_item) @preamble",)
    # What rustdoc has to work out, and we cannot: #[doc = include_str!("add.md")]
    directive = re.compile(rf"{directives().pattern} | \#!?\[", re.VERBOSE)
    # //! The module.
    stays_on_top = re.compile(r"//!|/\*!")

    def read(self, node: Node) -> tuple[str, Form]:
        if not node.type.endswith("attribute_item"):
            return super().read(node)
        attribute = text_of(node)
        literal = _DOC_TEXT.fullmatch(attribute)
        if literal:
            return f"/// {literal[1]}", Form.DOCUMENTATION
        if _DOC_ATTRIBUTE.match(attribute):
            return " ".join(attribute.split()), Form.DOCUMENTATION
        return "", Form.ATTRIBUTE

    def documentation_of(self, function: Definition) -> Comment:
        texts = [self.documentation_above(function.root.start_byte).text, *self._inner_documentation(function.node)]
        text = "\n".join(filter(None, texts))
        if not text:
            return NO_COMMENT
        # The summary lies in what comes first, and we may not know that.
        prose = "" if text.startswith("#") else self.prose_of(text)
        return Comment(text, prose, is_documentation=True)

    def _inner_documentation(self, function: Node) -> Iterator[str]:
        """The `//!` lines that open the body."""
        body = function.child_by_field_name("body")
        for node in body.named_children if body else []:
            if not node.is_extra and node.type != "inner_attribute_item":
                break
            if text_of(node).startswith(_INNER_OPENERS):
                yield self.read(node)[0]


def _is_doc_attribute(node: Node) -> bool:
    return node.type.endswith("attribute_item") and bool(_ANY_DOC_ATTRIBUTE.match(text_of(node)))


def _is_special(function: Named) -> bool:
    item = _enclosing_item(function.node)
    trait = item.child_by_field_name("trait") if item else None
    if trait is not None:
        return unqualified(leading_name(trait)) in _SPECIAL_TRAITS
    return item is not None and function.name == "new"


def _escaped(text: str) -> str:
    # Rustdoc would take a bracket for a link, and an angle bracket for HTML: [a] <b>
    return re.sub(r"[\\\[<`]", r"\\\g<0>", text)


RUST = Language(
    "rust",
    (".rs",),
    from_wheel("rust"),
    functions=("function_item",),
    classes=("impl_item", "trait_item"),
    comments=Rustdoc,
    style=Style("/// ", "/// ", escape=_escaped, mark=f"\\{MACHINE_MARK}"),
    rules=RustRules,
    is_special=_is_special,
    is_comment_in_code=_is_doc_attribute,
    # It is the inside of a comment, and no comment of its own.
    kinds={"doc_comment": (Role.WRAPPER, NodeType.STRING)},
    markup=markup.RUSTDOC,
)
