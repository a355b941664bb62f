"""Lets the grammars of C and C++ read code without a preprocessor. A macro is known by its capitals and its place."""

import re

from pipelines.languages.description import Parse
from pipelines.languages.rewriting import errors_in, overwritten, spaces_for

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
        rb"\)\s*+const\s++%s(?=\s*+;)" % _MACRO,
        # LIB static int f()
        rb"(?P<macro>(?:%s%s?+\s++){1,4})(?=%s)" % (_NAME, _ARGUMENTS, _DECLARATION_WORD),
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


def only_code(source: bytes) -> bytes:
    """With comments, strings and lines for the preprocessor blanked out."""
    return _NOT_CODE.sub(lambda text: spaces_for(text[0]), source)


def _replacements(pattern: re.Pattern[bytes], code: bytes, stand_in: bytes) -> list[tuple[int, bytes]]:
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


def with_missing_semicolons(source: bytes, parse: Parse) -> bytes:
    """A macro that stands for a statement or for the head of a loop has no semicolon after it."""
    replacements = []
    for error in errors_in(parse(source)):
        space = _SPACE_AHEAD.match(source, error.start_byte)
        if error.is_missing and error.type == ";" and space and source.endswith(b")", 0, error.start_byte):
            replacements.append((space.end() - 1, b";"))
    return overwritten(source, replacements)
