"""The languages that SHE reads."""

import os
import re
from dataclasses import replace

from tree_sitter import Node

from pipelines.languages import styles
from pipelines.languages.description import Language, has_body_field, name_field
from pipelines.languages.grammars import from_bundle, from_wheel
from pipelines.languages.rules import cpp, csharp, go, javascript, jvm, php, python, ruby, rust
from schemas.errors import SheError


def _python_has_body(function: Node) -> bool:
    body = function.child_by_field_name("body")
    statements = [child for child in body.named_children if not child.is_extra] if body else []
    return any(s.type != "expression_statement" or s.children[0].type not in ("string", "ellipsis") for s in statements)


PYTHON = Language(
    "python",
    (".py", ".pyw"),
    from_wheel("python"),
    functions=("function_definition",),
    classes=("class_definition",),
    doc_markers=(),
    style=styles.DOCSTRING,
    wrappers=("decorated_definition",),
    frames=("%s", "if 1:\n%s"),
    has_body=_python_has_body,
    rules=python.PythonRules,
)

JAVA = Language(
    "java",
    (".java",),
    from_wheel("java"),
    functions=("method_declaration", "constructor_declaration", "compact_constructor_declaration"),
    classes=("class_declaration", "interface_declaration", "enum_declaration", "record_declaration"),
    doc_markers=("/**", "///"),
    style=styles.JAVADOC,
    rules=jvm.JavaRules,
    frames=("class _ { %s\n}",),
)


def _go_receiver(function: Node) -> Node | None:
    node = function.child_by_field_name("receiver")
    while node is not None and node.type != "type_identifier":
        node = node.child_by_field_name("type") or next(iter(node.named_children), None)
    return node


GO = Language(
    "go",
    (".go",),
    from_wheel("go"),
    functions=("function_declaration", "method_declaration"),
    classes=(),
    doc_markers=("//", "/*"),
    style=styles.GO_DOC,
    frames=("%s\n",),
    owner_of=_go_receiver,
    rules=go.GoRules,
)

_JAVASCRIPT_BINDINGS = {
    "variable_declarator": "name",
    "pair": "key",
    "assignment_expression": "left",
    "field_definition": "property",
    "public_field_definition": "name",
}


def _javascript_name(function: Node) -> Node | None:
    """A function expression is known by what it is bound to."""
    holder = function.parent
    if holder is not None and holder.type in _JAVASCRIPT_BINDINGS:
        target = holder.child_by_field_name(_JAVASCRIPT_BINDINGS[holder.type])
        return target and (target.child_by_field_name("property") or target)
    if holder is not None and holder.type == "export_statement":
        return name_field(function) or next((child for child in holder.children if child.type == "default"), None)
    return name_field(function)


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
    doc_markers=("/**", "//", "/*"),
    wrappers=(
        *_JAVASCRIPT_BINDINGS,
        "lexical_declaration",
        "variable_declaration",
        "expression_statement",
        "export_statement",
    ),
    attributes=("decorator",),
    frames=("%s", "(%s\n)", "class _ { %s\n}", "({ %s\n})"),
    name_of=_javascript_name,
    rules=javascript.JavaScriptRules,
)

TYPESCRIPT = replace(
    JAVASCRIPT,
    name="typescript",
    suffixes=(".ts", ".mts", ".cts"),
    grammar=from_wheel("typescript", "language_typescript"),
    classes=(*JAVASCRIPT.classes, "abstract_class_declaration"),
)

TSX = replace(TYPESCRIPT, suffixes=(".tsx",), grammar=from_wheel("typescript", "language_tsx"))

PHP = Language(
    "php",
    (".php",),
    from_wheel("php", "language_php"),
    functions=("function_definition", "method_declaration"),
    classes=("class_declaration", "trait_declaration", "interface_declaration", "enum_declaration"),
    doc_markers=("/**",),
    frames=("<?php %s", "<?php class _ { %s\n}", "%s"),
    rules=php.PhpRules,
)

RUBY = Language(
    "ruby",
    (".rb", ".rake"),
    from_wheel("ruby"),
    functions=("method", "singleton_method"),
    classes=("class", "module"),
    doc_markers=("#", "=begin"),
    style=styles.RDOC,
    rules=ruby.RubyRules,
    wrappers=("argument_list", "call"),
    frames=("%s\n",),
)

RUST = Language(
    "rust",
    (".rs",),
    from_wheel("rust"),
    functions=("function_item",),
    classes=("impl_item", "trait_item"),
    doc_markers=("///", "/**"),
    style=styles.RUSTDOC,
    attributes=("attribute_item",),
    rules=rust.RustRules,
)

CSHARP = Language(
    "csharp",
    (".cs",),
    from_wheel("c_sharp"),
    functions=(
        "method_declaration",
        "constructor_declaration",
        "destructor_declaration",
        "local_function_statement",
        "operator_declaration",
        "conversion_operator_declaration",
    ),
    classes=("class_declaration", "struct_declaration", "interface_declaration", "record_declaration"),
    doc_markers=("///", "/**"),
    style=styles.XML_DOC,
    rules=csharp.CSharpRules,
    frames=("class _ { %s\n}",),
    name_of=lambda f: name_field(f) or f.child_by_field_name("operator") or f.child_by_field_name("type"),
)


# Libraries spell `inline`, `constexpr` and their like as macros, which follow a habit of naming.
_CPP_SPECIFIER_MACRO = re.compile(
    rb"(?<![\w#])(?<!define )(?<!def )(?<!defined\()_?[A-Z][A-Z0-9]*_[A-Z0-9_]*?"
    rb"(INLINE|CONSTEXPR|NOEXCEPT|NOTHROW|NO_?DISCARD|NORETURN|OVERRIDE|FINAL|EXPORT|API|DECL|DEVICE_FUNC|GPU_ENABLED"
    rb"|MACRO_SUBSTITUTION|(BEGIN|END)_NAMESPACE\w*|_OR_NOTHROW|_OR_CONST)\b(?=\s*[\w{:~]|[;(]\s*\w+ )"
)

CPP = Language(
    "cpp",
    (".cpp", ".cc", ".cxx", ".hpp", ".hh", ".hxx", ".h", ".ipp", ".tcc"),
    from_bundle("cpp"),
    functions=("function_definition",),
    classes=("class_specifier", "struct_specifier"),
    doc_markers=("/**", "/*!", "///", "//!", "//", "/*"),
    wrappers=("template_declaration", "friend_declaration", "linkage_specification"),
    frames=("%s", "class _ { %s\n};"),
    name_of=cpp.name_of,
    owner_of=cpp.scope_of,
    rules=cpp.CppRules,
    without_macros=lambda source: _CPP_SPECIFIER_MACRO.sub(lambda macro: b" " * len(macro[0]), source),
)

KOTLIN = Language(
    "kotlin",
    (".kt", ".kts"),
    from_bundle("kotlin"),
    functions=("function_declaration", "secondary_constructor"),
    classes=("class_declaration", "object_declaration"),
    doc_markers=("/**",),
    # The grammar often takes an annotation with arguments for an expression that stands before the function.
    attributes=("prefix_expression",),
    frames=("%s\n", "class _ { %s\n}"),
    name_of=lambda f: name_field(f) or next((child for child in f.children if child.type == "constructor"), None),
    has_body=lambda f: f.type == "secondary_constructor" or has_body_field(f),
    rules=jvm.KotlinRules,
)

LANGUAGES = {
    each.name: each for each in (PYTHON, JAVA, GO, JAVASCRIPT, TYPESCRIPT, PHP, RUBY, RUST, CSHARP, CPP, KOTLIN)
}
_BY_SUFFIX = {suffix: each for each in (*LANGUAGES.values(), TSX) for suffix in each.suffixes}
_ALIASES = {"c#": CSHARP, "c-sharp": CSHARP, "c_sharp": CSHARP, "c++": CPP, "golang": GO}


def language_of_file(path: str) -> Language | None:
    return _BY_SUFFIX.get(os.path.splitext(path)[1].lower())


def find_language(name: str) -> Language | None:
    name = name.strip().lower()
    return LANGUAGES.get(name) or _ALIASES.get(name) or _BY_SUFFIX.get(f".{name}")


def language_named(name: str) -> Language:
    if language := find_language(name):
        return language
    raise SheError(f"Unknown language {name}. Choose from {', '.join(LANGUAGES)}.")
