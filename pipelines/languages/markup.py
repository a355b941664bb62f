"""The markup that only one language's documentation tool reads. HTML, Markdown and tags are read in every language."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple


class CodeMarkup(NamedTuple):
    """Markup around a name or a piece of code, and how to get the text that a reader sees."""

    pattern: re.Pattern[str]
    shown: Callable[[re.Match[str]], str]


@dataclass(frozen=True)
class Markup:
    """What a summary must lose, beyond the markup that all languages share."""

    # The parts of a raw comment that the tool does not take for documentation.
    hidden: re.Pattern[str] | None = None
    # The parts of its text that the tool shows, but that describe nothing.
    omitted: re.Pattern[str] | None = None
    unescape: Callable[[str], str] = str
    code: tuple[CodeMarkup, ...] = ()


def _label_or_target(markup: re.Match[str]) -> str:
    return (markup.groupdict().get("label") or markup["target"]).strip()


def dotted_member(reference: str) -> str:
    """`List#size` gives `List.size`, and `#size` gives `size`."""
    return reference.lstrip("#").replace("#", ".")


# \u00e9 or \ud83d\ude00, but not \\u00e9
_JAVA_ESCAPES = re.compile(r"(?<!\\)(?:\\u+[0-9a-fA-F]{4})+")


def _java_characters(escapes: re.Match[str]) -> str:
    digits = escapes[0].replace("\\", "").replace("u", "")
    characters = bytes.fromhex(digits).decode("utf-16-be", errors="replace")
    # An author who writes \u0000 means those six characters.
    return characters if characters.isprintable() else escapes[0]


PLAIN = Markup()

PYTHON = Markup(
    # f"Adds {one}." or b"Adds one.", which Python does not take for a docstring
    hidden=re.compile(r"""\A("[^"]+"\s*|'[^']+'\s*)*r?[fbt]r?["'].*["']\Z""", re.IGNORECASE | re.DOTALL),
    # Epytext's C{size}, or L{the size<List.size>}
    code=(CodeMarkup(re.compile(r"\b[BCILMU]\{(?P<target>[^{}<]+)(?:<[^{}]*>)?\}"), _label_or_target),),
)

JAVADOC = Markup(
    unescape=lambda text: _JAVA_ESCAPES.sub(_java_characters, text),
    code=(
        CodeMarkup(
            # [String#chars()] or [#size], in a Markdown comment
            re.compile(r"(?<![\w\])])\[(?P<target>[\w./]*#[A-Za-z_]\w*(?:\([^()]*\))?)\](?![\[(])"),
            lambda link: dotted_member(link["target"]),
        ),
    ),
)

GO_DOC = Markup(
    # [*bytes.Buffer] or [encoding/json.Decoder]
    code=(CodeMarkup(re.compile(r"(?<![\w\])])\[(?P<target>\*?[A-Za-z][\w./]*)\](?![\w\[(])"), _label_or_target),),
)

RDOC = Markup(
    # "call-seq:", with the lines below it up to a blank one
    omitted=re.compile(r"\A\s*:?call-seq:\s*(.+\n?)+?[ \t]*(\n|\Z)"),
    code=(
        # +size+
        CodeMarkup(re.compile(r"(?<![\w+])\+(?P<target>[\w:@.#?!]+)\+(?![\w+])"), _label_or_target),
        CodeMarkup(
            # YARD's {List#size}, {#size} or {List the list}, but not #{size} or {List => 1}
            re.compile(
                r"(?<![\w#%])\{(?P<target>(?:[A-Z#.]|::|https?:)[\w:#./?!=-]+)(?: (?P<label>[^{}=]+))?\}",
            ),
            _label_or_target,
        ),
    ),
)

# //// Helpers
_FOUR_SLASHES = re.compile(r"^[ \t]*////.*\n?", re.MULTILINE)

RUSTDOC = Markup(
    hidden=_FOUR_SLASHES,
    code=(
        CodeMarkup(
            # [Vec::new()], [vec!], [Vec<T>] or [struct@Vec]
            re.compile(r"(?<![\w\])&#])\[(?:\w+@)?(?P<target>[A-Za-z][\w:]*(?:\(\)|!|<[\w, ]+>)?)\](?![\[(])"),
            _label_or_target,
        ),
    ),
)

XML_DOC = Markup(
    hidden=_FOUR_SLASHES,
    # <include file="docs.xml" path="add"/>, <internalonly/>, or the tags of <devdoc>Adds one.</devdoc>
    omitted=re.compile(r"<include\s[^<>]*>(\s*</include>)?|<internalonly\s*/>|</?devdoc>"),
)

DOXYGEN = Markup(
    # The %list that must not become a link, but not the %d of a format
    code=(CodeMarkup(re.compile(r"(?<!\S)%(?P<target>[A-Za-z]{3})"), _label_or_target),),
)
