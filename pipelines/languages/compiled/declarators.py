"""The names and signatures of functions in C and C++."""

import re
from typing import NamedTuple

from tree_sitter import Node

from pipelines.languages.rules.base import children_of, field_text, text_of

_SCOPES = ("namespace_definition", "class_specifier", "struct_specifier", "union_specifier")
_HOLDERS_OF_STATEMENTS = ("compound_statement", "case_statement")
_STATEMENT_KEYWORDS = {"if", "for", "while", "switch", "catch"}
# The "<T>" of "Box<T>", and the "std::" of "std::string"
_TEMPLATE_ARGUMENTS = re.compile(r"<.*>", re.DOTALL)
_QUALIFIER = re.compile(r"\b\w++\s*::|\b(struct|enum|class|typename)\b")
# The "bool() const" of "operator bool() const", whose name node holds the whole declarator
_CONVERSION_OPERATOR = re.compile(r"(?<=^operator )([^(]+)\(.*", re.DOTALL)


class Signature(NamedTuple):
    """What a function's declaration and its definition have in common."""

    name: str
    # The namespaces and classes around it, from the outermost.
    scopes: tuple[str, ...]
    parameter_types: tuple[str, ...]
    is_const: bool


def declarators(declaration: Node) -> list[Node]:
    """From the outermost, through any pointers and references, to the name."""
    chain = []
    node = declaration.child_by_field_name("declarator")
    while node is not None:
        chain.append(node)
        if not node.type.endswith("declarator"):
            break
        node = node.child_by_field_name("declarator") or next(reversed(node.named_children), None)
    return chain


def declared_name(declaration: Node) -> Node | None:
    """The name, perhaps qualified."""
    chain = declarators(declaration)
    if not chain or chain[-1].type.endswith("declarator"):
        return None
    return chain[-1]


def name_of(declaration: Node) -> Node | None:
    node = declared_name(declaration)
    while node is not None and node.child_by_field_name("name"):
        node = node.child_by_field_name("name")
    return node


def name_of_function(function: Node) -> Node | None:
    """None for a statement that the grammar took for a function, such as `foreach (Item a, items) {}`."""
    name = name_of(function)
    if text_of(name) in _STATEMENT_KEYWORDS:
        return None
    outer = function.parent
    while outer is not None and outer.type.startswith("preproc_"):
        outer = outer.parent
    if outer is None or outer.type not in _HOLDERS_OF_STATEMENTS:
        return name
    has_parameters = any(node.type == "function_declarator" for node in declarators(function))
    return name if has_parameters and function.child_by_field_name("type") else None


def scope_of(declaration: Node) -> Node | None:
    """The `B` of `void A::B::f()`."""
    node = declared_name(declaration)
    scope = None
    while node is not None and node.type == "qualified_identifier":
        scope = node.child_by_field_name("scope")
        node = node.child_by_field_name("name")
    return scope


def tidy_name(name: str) -> str:
    return _CONVERSION_OPERATOR.sub(r"\1", name)


def _scopes(declaration: Node) -> tuple[str, ...]:
    names: list[str] = []
    outer = declaration.parent
    is_friend = False
    while outer is not None:
        is_friend = is_friend or outer.type == "friend_declaration"
        if outer.type == "namespace_definition" or (outer.type in _SCOPES and not is_friend):
            names.insert(0, field_text(outer, "name"))
        outer = outer.parent
    node = declared_name(declaration)
    while node is not None and node.type == "qualified_identifier":
        names.append(field_text(node, "scope"))
        node = node.child_by_field_name("name")
    return tuple(part.strip() for name in names for part in _TEMPLATE_ARGUMENTS.sub("", name).split("::") if part)


def _parameter_type(parameter: Node) -> str:
    """Without its name, its default and its qualifiers, which a definition may spell differently."""
    pointers = [
        node.type.removeprefix("abstract_") for node in declarators(parameter) if node.type.endswith("declarator")
    ]
    pointers += ["&&" for node in declarators(parameter) if children_of(node, "&&")]
    words = _QUALIFIER.sub("", field_text(parameter, "type")).split()
    if pointers:
        words += [text_of(qualifier) for qualifier in children_of(parameter, "type_qualifier")]
    return "".join(words + pointers)


def signature_of(declaration: Node) -> Signature | None:
    """None, unless it declares or defines a function."""
    chain = declarators(declaration)
    name = name_of(declaration)
    if name is None:
        return None
    if name.type == "operator_cast":
        function = name.child_by_field_name("declarator")
    else:
        # In a pointer to a function, something else stands next to the name.
        function = next((node for node in reversed(chain[:-1]) if node.type != "parenthesized_declarator"), None)
    if function is None or not function.type.endswith("function_declarator"):
        return None
    lists = function.children_by_field_name("parameters")
    types = [_parameter_type(node) for each in lists for node in each.named_children if not node.is_extra]
    return Signature(
        name="".join(tidy_name(text_of(name)).split()),
        scopes=_scopes(declaration),
        parameter_types=() if types == ["void"] else tuple(types),
        is_const=bool(children_of(function, "type_qualifier")),
    )
