"""JavaScript. TypeScript builds on these rules."""

import re

from tree_sitter import Node

from pipelines.languages.description import Language, Parse, name_field
from pipelines.languages.grammars import from_wheel
from pipelines.languages.rewriting import overwritten
from pipelines.languages.rules.base import children_of, field_text, leading_name, siblings_before, text_of, unqualified
from pipelines.languages.rules.comments import Definition, directives
from pipelines.languages.rules.comments_above import CommentsAbove
from pipelines.languages.rules.inheritance import InheritanceRules

_FIELDS = ("field_definition", "public_field_definition")
_TEST_CALLS = {"describe", "it", "suite", "test", "Deno.test", "beforeEach", "afterEach", "beforeAll", "afterAll"}
# NestJS and tsoa put the comment of a handler into the OpenAPI schema.
_HANDLER_DECORATORS = {"All", "Delete", "Get", "Head", "Options", "Patch", "Post", "Put", "Query", "Mutation"}


def _member(function: Node) -> Node:
    """The field, if the function is the value of one."""
    holder = function.parent
    if holder is not None and holder.type in _FIELDS:
        return holder
    return function


class JavaScriptRules(InheritanceRules):
    # cart.test.ts, cart.e2e-spec.js, cart_test.ts, test.js
    test_file_name = re.compile(r"(.*[._-](test|spec)|.*\.cy|tests?)\.\w+")
    # spec, __mocks__
    test_folder_name = re.compile(r"specs?|e2e|cypress|__(mocks|fixtures)__")
    class_kinds = ("class_declaration", "abstract_class_declaration", "class", "interface_declaration")
    member_kinds = (
        "method_definition",
        "method_signature",
        "abstract_method_signature",
        "property_signature",
        *_FIELDS,
    )
    body_kinds = ("class_body", "interface_body")

    def member_name(self, member: Node) -> str:
        return field_text(member, "name") or field_text(member, "property")

    def base_names(self, class_node: Node) -> list[str]:
        bases = []
        for heritage in children_of(class_node, "class_heritage", "extends_type_clause"):
            for child in heritage.named_children:
                bases += child.named_children if child.type.endswith("_clause") else [child]
        return [leading_name(base) for base in bases if base.type != "type_arguments" and not base.is_extra]

    def is_override(self, function: Node) -> bool:
        member = _member(function)
        name = self.member_name(member)
        modifiers = {leading_name(child) for child in children_of(member, "accessibility_modifier")}
        if name == "constructor" or name.startswith("#") or "private" in modifiers:
            return False
        return self.is_inherited(member)

    def holds_tests(self, node: Node) -> bool:
        if node.type == "if_statement":
            return field_text(node, "condition") == "(import.meta.vitest)"
        return node.type == "call_expression" and field_text(node, "function") in _TEST_CALLS

    def is_read_by_framework(self, function: Node) -> bool:
        member = _member(function)
        decorators = [*children_of(member, "decorator"), *siblings_before(member, "decorator")]
        return any(unqualified(leading_name(decorator)) in _HANDLER_DECORATORS for decorator in decorators)


# Each kind that names a function, with the field that holds the name.
_BINDINGS = {
    "variable_declarator": "name",
    "pair": "key",
    "assignment_expression": "left",
    "field_definition": "property",
    "public_field_definition": "name",
}
_DECLARATIONS = ("lexical_declaration", "variable_declaration")
# These leave a function what it is: (f), f as T, f satisfies T, f!
_CASTS = ("parenthesized_expression", "as_expression", "satisfies_expression", "non_null_expression")
_CALL_PARTS = ("arguments", "call_expression")
# Calls that give back the function which is their first argument, in a new guise: memo, withRouter, asyncHandler
_WRAPPING_CALL = re.compile(
    r"memo|forwardRef|observer|use(Callback|Event|EffectEvent|EventCallback)|debounce|throttle|once|curry|cache"
    r"|memoize\w*|deprecate|promisify|assign|freeze|action|flow|catchAsync|defineComponent|component\$"
    r"|(with|wrap)([A-Z]\w*)?|(async|event|define\w*)Handler|cache\w*Function"
)
# The & of "Nuts & Bolts", but not that of "&amp;"
_BARE_AMPERSAND = re.compile(rb"&(?!#?\w+;)")
_SPECIAL_METHODS = {"constructor", "toString", "toJSON", "valueOf"}


class JsDoc(CommentsAbove):
    reads_remarks = True
    preamble_patterns = ("(decorator) @preamble",)
    # // eslint-disable-next-line, // @ts-ignore, /* istanbul ignore next */, /*#__PURE__*/, /* global a, b */
    directive = directives(
        r"eslint[-\ ] | [jt]s[hl]int\b | @ts- | (prettier|biome|dprint|deno-fmt)-ignore | (deno-|ox)lint | \$Flow"
        r"| (istanbul|c8|v8)\ ignore | [@\#]__(PURE|NO_SIDE_EFFECTS|INLINE|NOINLINE)__ | globals?\ \w+(,|\s*\*/)"
        r"| @(flow|jsx\w*|ngInject)\b | <reference\ | (?<=/\*):"
    )
    # @file or @module; @typedef or @callback, unless the comment has parameters of its own
    other_subject = re.compile(
        r"(?<![\w{`])@(file(overview)?|overview|module|packageDocumentation)(?![\w/-])"
        r"|\A(?!.*@(param|returns?)\b).*@typedef\b|\A((?!@param\b).)*@callback\b",
        re.DOTALL,
    )
    # // @ts-nocheck, /// <reference path="a.ts" />, /** @jsx h */
    stays_on_top = re.compile(r"\W*(<reference|@ts-(no)?check|@flow|@jsx)")
    # #!/usr/bin/env node
    before_header = re.compile(rb"(#!.*)?")

    def start_of(self, function: Definition) -> int:
        """The comment above `var a = f, b = g` is that of `a`."""
        root = function.root
        declaration = root.parent if root.type == "variable_declarator" else None
        if declaration is None or declaration.named_child(0) != root:
            return root.start_byte
        statement = declaration.parent
        if statement is not None and statement.type == "export_statement":
            return statement.start_byte
        return declaration.start_byte


def _parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if not child.is_extra]


def _passes_on(outer: Node, inner: Node) -> bool:
    """Whether the outer expression has the inner function as its value."""
    if outer.type in _CASTS:
        return True
    if outer.type == "call_expression":
        return inner.type == "arguments"
    if outer.type != "arguments" or outer.parent is None or _parts(outer)[0] != inner:
        return False
    callee = outer.parent.child_by_field_name("function")
    if callee is None or outer.parent.type != "call_expression":
        return False
    name = callee.child_by_field_name("property") or callee
    return name.type.endswith("identifier") and bool(_WRAPPING_CALL.fullmatch(text_of(name)))


def _holder(expression: Node) -> Node | None:
    """What is given the function, through any casts and wrapping calls."""
    outer = expression.parent
    while outer is not None and _passes_on(outer, expression):
        expression = outer
        outer = expression.parent
    return outer


def _wraps(wrapper: Node, child: Node) -> bool:
    if wrapper.type in _DECLARATIONS:
        return len(_parts(wrapper)) == 1
    if wrapper.type not in (*_CASTS, *_CALL_PARTS):
        return True
    if not _passes_on(wrapper, child):
        return False
    holder = _holder(wrapper)
    return holder is not None and holder.type in (*_BINDINGS, "export_statement")


def _name_of(function: Node) -> Node | None:
    """A function expression is known by what it is bound to."""
    holder = _holder(function)
    if holder is not None and holder.type in _BINDINGS:
        target = holder.child_by_field_name(_BINDINGS[holder.type])
        return target and (target.child_by_field_name("property") or target)
    if holder is not None and holder.type == "export_statement":
        return name_field(function) or next(iter(children_of(holder, "default")), None)
    return name_field(function)


def _without_bare_ampersands(source: bytes, parse: Parse) -> bytes:
    """The grammar stumbles on `&` in the text of JSX. `|` fits wherever `&` does, so it shows which ones are text."""
    offsets = [ampersand.start() for ampersand in _BARE_AMPERSAND.finditer(source)]
    root = parse(overwritten(source, [(offset, b"|") for offset in offsets]))
    replacements = []
    for offset in offsets:
        node = root.descendant_for_byte_range(offset, offset + 1)
        if node is not None and node.type in ("jsx_text", "string_fragment"):
            replacements.append((offset, b"|"))
    return overwritten(source, replacements)


JAVASCRIPT = Language(
    "javascript",
    (".js", ".jsx", ".mjs", ".cjs"),
    from_wheel("javascript"),
    functions=(
        "function_declaration",
        "generator_function_declaration",
        "method_definition",
        "function_expression",
        "generator_function",
        "arrow_function",
    ),
    classes=("class_declaration", "class"),
    comments=JsDoc,
    rules=JavaScriptRules,
    wrappers=(*_BINDINGS, *_DECLARATIONS, *_CASTS, *_CALL_PARTS, "expression_statement", "export_statement"),
    wraps=_wraps,
    name_of=_name_of,
    is_special=lambda function: function.name in _SPECIAL_METHODS or function.name.startswith("[Symbol."),
    frames=("%s", "(%s\n)", "class _ { %s\n}", "({ %s\n})"),
    respelled=_without_bare_ampersands,
)
