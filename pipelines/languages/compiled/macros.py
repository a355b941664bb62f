"""Lets the grammars of C and C++ read code without a preprocessor. A macro is known by its capitals and its place."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from pipelines.languages.description import Parse
from pipelines.languages.rewriting import end_of_brackets, errors_in, overwritten, spaces_for

# An offset, and the text that is written over the source there.
_Replacement = tuple[int, bytes]

# A comment, a string, a character, or a line for the preprocessor: /* a */, "b", 'c', #define D 1
_NOT_CODE = re.compile(
    rb"""//.*|/\*(?s:.*?)(\*/|\Z)|\bR"(?P<tag>\w{0,16})\((?s:.*?)(\)(?P=tag)"|\Z)|"(\\(?s:.)|[^"\\\n])*+"?"""
    rb"""|'(\\.|[^'\\\n]){1,8}'|^[ \t]*+\#(\\\n|/(?!\*)|[^/\n])*+""",
    re.MULTILINE,
)
# LIB_EXPORT, _LIB_NODISCARD, or __init
_NAME = rb"(?<![\w.])(?:_*[A-Z][A-Z0-9_]{2,}+|__[a-z]\w*[a-z](?<!__int))\b"
# (1, f(2))
_ARGUMENTS = rb"(?:[ \t]*+\((?:[^();{}]|\([^();{}]{0,500}+\)){0,1000}+\))"
_MACRO = rb"(?P<macro>%s%s?+)" % (_NAME, _ARGUMENTS)
# Libraries spell `inline`, `constexpr` and their like as macros, which follow a habit of naming: LIB_FORCEINLINE
_SPECIFIER = (
    rb"(?<![\w.])(?:_*[A-Z][A-Z0-9]*+_[A-Z0-9_]*?(?:INLINE|CONSTEXPR\d*|NOEXCEPT|NOTHROW|NO_?DISCARD|NORETURN|OVERRIDE"
    rb"|FINAL|EXPORT(?:ED)?|API|DECL|DEVICE_FUNC|GPU_ENABLED|MACRO_SUBSTITUTION|_OR_NOTHROW|_OR_CONST)"
    rb"|WINAPI|CALLBACK|APIENTRY|Q_INVOKABLE)\b"
)
# LIB_UNUSED, LIB_RESTRICT_POINTER
_PARAMETER_MACRO = rb"(?<![\w.])(?=[A-Z_]*?(?:UNUSED|RESTRICT|NONNULL|NULLABLE|LIFETIME_?BOUND))[A-Z_]++\b"
# A word that only a declaration can begin with: static, void
_DECLARATION_WORD = (
    rb"(?:static|inline|extern|virtual|explicit|constexpr|friend|template|typename|struct|enum|class"
    rb"|void|bool|char|short|int|long|float|double|unsigned|signed|auto)\b"
)
# std::vector<int>
_TYPE = rb"(?:const\s++)?+(?!operator\b)[A-Za-z_][\w:]*+(?:<[^;{}()]{0,200}>)?(?:\s++const\b)?+"
# The "Cart::total(" of a declaration
_FUNCTION = rb"(?!%s)(?:[A-Za-z_~][\w:~]*+\s*+\(|operator\b)" % _DECLARATION_WORD
# Words after which a type is still to come: static, const
_NO_TYPE = (
    rb"(?:static|inline|extern|virtual|explicit|constexpr|friend|const|volatile|typename|struct|enum|union|class"
    rb"|typedef|return|else|new|do|case|throw|operator)\b"
)

# Macros that stand for a whole declaration. Each becomes a semicolon.
_DECLARATIONS = [
    # Q_OBJECT, Q_PROPERTY(int a READ a), or LIB_BEGIN_NAMESPACE
    re.compile(
        rb"^[ \t]*+(?P<macro>(?:Q_(?:OBJECT|GADGET|PROPERTY|ENUMS?|FLAGS?|INTERFACES|CLASSINFO|D(?:ECLARE|ISABLE)_\w+)"
        rb"|QML_\w+|[A-Z_]*(?:BEGIN|END)_(?:NAMESPACE|DECLS|C_DECLS|EXTERN_C)\w*)\b%s?+)" % _ARGUMENTS,
        re.MULTILINE,
    ),
    # Any that has a line to itself, between the end of something and a blank line or a label
    re.compile(
        rb"(?:\A|[;}]|(?<=\{)(?=\s*+\w++\s*+\())\s*+%s"
        rb"(?=[ \t]*+\n(?:[ \t]*+\n(?!\s*+[{,=])|\s*+(?:public|private|protected)\b))" % _MACRO
    ),
]
# Macros that stand for a specifier or for nothing. Each is blanked out, in this order.
_SPECIFIERS = [
    re.compile(pattern)
    for pattern in (
        # Qt's "public slots:" and "emit changed()"
        rb"\b(?:public|protected|private)\s++(?P<macro>slots|Q_SLOTS)(?=\s*:)",
        rb"(?<![\w.>])(?P<macro>emit|Q_EMIT)(?= ++\w++(?:\(|->|\.|::))",
        # LIB_INLINE int f(), or int f() LIB_NOEXCEPT {
        rb"(?P<macro>%s)(?=\s*+[\w{:~])" % _SPECIFIER,
        # class LIB Cart {
        rb"\b(?:class|struct)\s++%s(?=\s++(?!final\b)\w++\s*+(?:final\s*+)?(?:\{|:(?!:)))" % _MACRO,
        # int f() const LIB_PURE;
        rb"\)(?:\s*+(?:const|noexcept|override)\b)*+\s++(?P<macro>(?:%s%s?+\s*+){1,4}+)(?=\{|=\s*+(?:0|default|delete)\b)"
        % (_NAME, _ARGUMENTS),
        # int f() const LIB_PURE;, or void log(const char *format, ...) LIB_PRINTF(1, 2);
        rb"(?:\)\s*+const|\.\.\.\s*+\))\s++%s(?=\s*+;)" % _MACRO,
        # int f(int a LIB_UNUSED), or int f(void *LIB_RESTRICT a)
        rb"(?<=\w)[ \t]++(?P<macro>%s)(?=\s*+[,)])" % _PARAMETER_MACRO,
        rb"(?P<macro>%s)(?=[ \t]++[a-z_])" % _PARAMETER_MACRO,
        # LIB static int f()
        rb"(?P<macro>(?:%s%s?+\s++){1,4})(?=(?:const\s++)?%s)" % (_NAME, _ARGUMENTS, _DECLARATION_WORD),
        # LIB size_t f()
        rb"(?P<macro>(?:%s%s?+\s++){1,4})(?!%s\s)(?=%s[\s*&]++(?:%s\s++)?%s)"
        % (_NAME, _ARGUMENTS, _NAME, _TYPE, _NAME, _FUNCTION),
        # size_t LIB f(), or char * LIB f()
        rb"(?<![\w:])(?!%s)\w++[\s*&]++(?P<macro>%s)(?=\s++%s)" % (_NO_TYPE, _NAME, _FUNCTION),
        # size_t LIB_PRINTF(1, 2) f()
        rb"\b(?:void|int|char|bool)[\s*&]++(?P<macro>%s%s)(?=\s++(?!%s)%s)" % (_NAME, _ARGUMENTS, _NAME, _FUNCTION),
        # void (LIB_CALL *callback)(int)
        rb"\(\s*+(?P<macro>%s)(?=\s*+\*\s*+\w++\s*+\)\s*+\()" % _NAME,
    )
]
# The "signals" of Qt's "signals:"
_SIGNALS = re.compile(rb"^[ \t]*+(?P<macro>signals|Q_SIGNALS)(?=[ \t]*:\s)", re.MULTILINE)
# The lines that open or close `extern "C" {` in a header for both languages
_LINKAGE_GUARD = re.compile(
    rb'^\#[ \t]*if.*__cplusplus.*\n\s*+(?:extern[ \t]*"C"\s*\{|\}).*\n\s*+\#[ \t]*endif', re.MULTILINE
)
# The space of "for_each(item, list) {", or the indent of the line below it
_SPACE_AHEAD = re.compile(rb"\n*+[ \t]")
# The name of a macro that stands for the head of a loop: list_for_each(item, items) {
_LOOP = re.compile(rb"(?<![\w:.>])(?=\w*?(?i:for_?each))\w++(?=[ \t]*+\()")
# The "struct item" of "list_entry(node, struct item, next)"
_TYPE_AS_ARGUMENT = re.compile(rb"(?<=[(,])\s*+(?:struct|union|enum)(?P<space> )\w++(?=\s*+[,)])")
# The "<" of "timercmp(a, b, <)"
_OPERATOR_AS_ARGUMENT = re.compile(rb",\s*+(?P<operator>[<>]=?|[!=]=)(?=\s*+\))")
# #ifdef _WIN32, or #else, up to any comment
_CONDITIONAL = re.compile(
    rb"^[ \t]*+\#[ \t]*+(?:if|ifdef|ifndef|elif|else|endif)\b(?:\\\n|/(?![/*])|[^/\n])*+", re.MULTILINE
)


def only_code(source: bytes) -> bytes:
    """With comments, strings and lines for the preprocessor blanked out."""
    return _NOT_CODE.sub(lambda text: spaces_for(text[0]), source)


def _replacements(pattern: re.Pattern[bytes], code: bytes, stand_in: bytes) -> list[_Replacement]:
    return [
        (found.start("macro"), stand_in + spaces_for(found["macro"])[len(stand_in) :])
        for found in pattern.finditer(code)
    ]


def without_macros(source: bytes, parse: Parse) -> bytes:
    source = _LINKAGE_GUARD.sub(lambda guard: b";" + spaces_for(guard[0])[1:], source)
    code = only_code(source)
    steps = [(_SIGNALS, b"public"), *((each, b";") for each in _DECLARATIONS), *((each, b"") for each in _SPECIFIERS)]
    for pattern, stand_in in steps:
        replacements = _replacements(pattern, code, stand_in)
        code = overwritten(code, replacements)
        source = overwritten(source, replacements)
    return source


def _loops_as_keywords(source: bytes, root: Node) -> Iterator[_Replacement]:
    for name in _LOOP.finditer(only_code(source)):
        end = end_of_brackets(source, name.end())
        node = root.descendant_for_byte_range(name.start(), name.end())
        if source.startswith(b";", end) or not _lies_in_body(node):
            continue
        if name[0] in (b"foreach", b"Q_FOREACH"):  # Qt's declares its variable.
            yield name.start(), b"for".ljust(len(name[0])) + source[name.end() : end].replace(b",", b":", 1)
        else:
            yield name.start(), b"while".ljust(len(name[0]))


def _lies_in_body(node: Node | None) -> bool:
    while node is not None and node.type != "compound_statement":
        node = node.parent
    return node is not None


def _spans_of_broken_functions(root: Node) -> set[tuple[int, int]]:
    spans = set()
    for error in errors_in(root):
        node: Node | None = error
        while node is not None and node.type != "function_definition":
            node = node.parent
        if node is not None:
            spans.add((node.start_byte, node.end_byte))
    return spans


def _arguments_as_names(source: bytes, root: Node) -> Iterator[_Replacement]:
    for start, end in _spans_of_broken_functions(root):
        for argument in _TYPE_AS_ARGUMENT.finditer(source, start, end):
            yield argument.start("space"), b"_"
        for argument in _OPERATOR_AS_ARGUMENT.finditer(source, start, end):
            yield argument.start("operator"), b"_" * len(argument["operator"])


def _missing_semicolons(source: bytes, root: Node) -> Iterator[_Replacement]:
    """A macro that stands for a statement has none after it."""
    for error in errors_in(root):
        space = _SPACE_AHEAD.match(source, error.start_byte)
        if error.is_missing and error.type == ";" and space and source.endswith(b")", 0, error.start_byte):
            yield space.end() - 1, b";"


def _all_branches_at_once(source: bytes, root: Node) -> Iterator[_Replacement]:
    """The grammar knows `#if` only between whole statements."""
    for start, end in _spans_of_broken_functions(root):
        for line in _CONDITIONAL.finditer(source, start, end):
            yield line.start(), spaces_for(line[0])


def with_macros_respelled(source: bytes, parse: Parse) -> bytes:
    """Each remedy is a guess, and is kept only if it leaves fewer errors."""
    for remedy in (_arguments_as_names, _loops_as_keywords, _missing_semicolons, _all_branches_at_once):
        root = parse(source)
        respelled = overwritten(source, remedy(source, root))
        if len(list(errors_in(parse(respelled)))) < len(list(errors_in(root))):
            source = respelled
    return source
