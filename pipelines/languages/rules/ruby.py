"""Ruby. No comment is there when the program runs."""

import re
from collections.abc import Collection, Mapping
from typing import ClassVar

from tree_sitter import Node

from pipelines.languages.rules.base import children_of, field_text, text_of
from pipelines.languages.rules.inheritance import InheritanceRules


class RubyRules(InheritanceRules):
    # cart_spec.rb, cart_test.rb, test_cart.rb
    test_file_name = re.compile(r"(.*_(spec|test)|test_.*)\.rb")
    # spec
    test_folder_name = re.compile(r"specs?")
    class_kinds = ("class", "module")
    member_kinds = ("method", "singleton_method")
    body_kinds = ("body_statement", "singleton_class", "argument_list", "call", "if", "unless", "then", "else")
    known_bases: ClassVar[Mapping[str, Collection[str]]] = {"Object": set()}

    def base_names(self, class_node: Node) -> list[str]:
        lists = children_of(class_node, "superclass")
        for body in class_node.children_by_field_name("body"):
            for call in children_of(body, "call"):
                if field_text(call, "method") in ("include", "extend", "prepend"):
                    lists += call.children_by_field_name("arguments")
        return [text_of(base) for bases in lists for base in bases.named_children if not base.is_extra]

    def is_override(self, function: Node) -> bool:
        return self.is_inherited(function)

    def is_test(self, function: Node) -> bool:
        class_node = self.class_of(function)
        if class_node is None or not self.member_name(function).startswith("test_"):
            return False
        return self.holds_tests(class_node)

    def holds_tests(self, node: Node) -> bool:
        if node.type == "class":
            return field_text(node, "superclass").endswith(("Test", "TestCase"))
        if node.type != "call" or field_text(node, "method") != "describe":
            return False
        return field_text(node, "receiver") in ("", "RSpec")
