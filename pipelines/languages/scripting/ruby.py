"""Ruby. No comment is there when the program runs."""

import re
from bisect import bisect_right
from collections.abc import Collection, Mapping
from typing import ClassVar

from tree_sitter import Node

from pipelines.languages import markup
from pipelines.languages.description import Language
from pipelines.languages.grammars import from_wheel
from pipelines.languages.roles import Role
from pipelines.languages.rules.base import children_of, field_text, text_of
from pipelines.languages.rules.comments import Comment, Definition, directives
from pipelines.languages.rules.comments_above import NOTHING, CommentsAbove
from pipelines.languages.rules.inheritance import InheritanceRules
from pipelines.languages.styles import Style
from schemas.graph import NodeType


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


# From "#--" to "#++" or the comment's end, which RDoc hides
_HIDDEN = re.compile(r"^#--$.*?(^#\+\+$\n?|\Z)", re.MULTILINE | re.DOTALL)
# frozen_string_literal: true, -*- coding: utf-8 -*-
_MAGIC = r"(-\*-\s*)?((en)?coding\s*[:=]|(frozen_string_literal|typed|warn_indent|shareable_constant_value):)"
# initialize, to_s, or an operator such as <=>
_SPECIAL_METHOD = re.compile(r"initialize(_\w+)?|to_s|inspect|hash|eql\?|method_missing|respond_to_missing\?|\W+")
_MODIFIERS = ("if_modifier", "unless_modifier", "while_modifier", "until_modifier", "rescue_modifier")


class RubyComments(CommentsAbove):
    documentation = NOTHING
    block_openers = ("=begin",)
    reads_remarks = True
    blank_lines_below_remark = 1
    # Sorbet's signature
    preamble_patterns = ('((call method: (identifier) @name block: (_)) @preamble (#eq? @name "sig"))',)
    # A magic comment, # rubocop:disable Style, # :nodoc:, or RBS's #: () -> Integer and # @rbs x: Integer
    directive = directives(
        rf"{_MAGIC} | (rubocop|standard|steep): | :(nodoc|nocov|stopdoc|startdoc|doc|reek): | (?<=\#)[:|]\s | @rbs\b"
    )
    # A directive of YARD or RDoc that makes up a method or a section: # @!attribute size, # :section: Helpers
    other_subject = re.compile(r"\A[#\s]*(@!(attribute|method|parse|group|endgroup)|:(section|method|attr\w*):)")
    stays_on_top = re.compile(rf"#!|#\s*{_MAGIC}")
    before_header = re.compile(b"")

    @classmethod
    def prose_of(cls, text: str) -> str:
        return super().prose_of(_HIDDEN.sub("", text).rstrip())

    def comment_of(self, function: Definition) -> Comment:
        """Failing one above, the comment at the end of the `def` line, where `:nodoc:` usually stands."""
        comment = super().comment_of(function)
        following = bisect_right(self.ends, function.node.start_byte)
        if comment.is_documentation or following == len(self.preamble):
            return comment
        node = self.preamble[following]
        if node.start_point.row != function.node.start_point.row:
            return comment
        return self.comment_from(self.read(node)[0])

    def comment_from(self, text: str) -> Comment:
        comment = super().comment_from(text)
        # A comment of ours would show a method that its author chose to hide.
        if ":nodoc:" in text or _HIDDEN.search(text):
            return comment._replace(is_documentation=True)
        return comment


def _wraps(wrapper: Node, child: Node) -> bool:
    """`private def f` is a call with the function as its one argument."""
    if wrapper.type == "call":
        return True
    return len([argument for argument in wrapper.named_children if not argument.is_extra]) == 1


RUBY = Language(
    "ruby",
    (".rb", ".rake"),
    from_wheel("ruby"),
    functions=("method", "singleton_method"),
    classes=("class", "module"),
    comments=RubyComments,
    style=Style("# ", "# "),
    rules=RubyRules,
    wrappers=("argument_list", "call"),
    wraps=_wraps,
    is_special=lambda function: bool(_SPECIAL_METHOD.fullmatch(function.name)),
    frames=("%s\n",),
    # `x if y`, where other grammars mean `public`.
    kinds=dict.fromkeys(_MODIFIERS, (Role.BRANCH, NodeType.STATEMENT)),
    markup=markup.RDOC,
)
