"""Rust. A comment is an attribute here, so any attribute macro may read it unless it is known not to."""

import re

from tree_sitter import Node

from pipelines.languages.rules.base import Rules, children_of, leading_name, siblings_before, text_of, unqualified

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
