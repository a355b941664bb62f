"""Takes the markup out of a paragraph."""

import html
import re

from pipelines.languages.markup import CodeMarkup, Markup, dotted_member
from pipelines.parsing.cleaning.paragraphs import before_inline_section

# {@code size}, or {@link List#size the size}
_INLINE_TAG = re.compile(r"\{@(\w+)\s*((?:[^{}]|\{[^{}]*\})*)\}")
# `size`, ``size``, :func:`~size`, or [`size`](url)
_CODE_SPAN = re.compile(r"(?::[\w:]+:~?)?\[?(`{1,2})[~!]?([^`]+)\1(?:\](?:\([^)\s]*\)|\[[^\]]*\])?|_{1,2}\b)?")
# <see cref="T:List"/>
_XML_REFERENCE = re.compile(r"""<(?:see|seealso|paramref|typeparamref)\s+\w+\s*=\s*["'](?:\w:)?([^"']*)["']\s*/>""")
# <b>, </code>, <a href="url"> or <!-- note -->, but not the <T> of List<T>
_HTML_TAG = re.compile(
    r"</?(?:a|b|i|u|c|p|em|tt|br|hr|strong|code|span|div|sup|sub|var|cite|font|kbd|samp|dfn|small|big|abbr|img|para"
    r"|see|li|summary)(?:\s+[\w-]+\s*=[^<>]*)?\s*/?>|<!--.*?-->",
    re.IGNORECASE,
)
# <![CDATA[a < b]]>
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)")
# [text](url), [Name], **bold**, or Doxygen's "\p name". Each alternative has one group, which holds its plain text.
_LIGHT_MARKUP = re.compile(
    r"""(?<![\w\]])\[([^\[\]]+)\](?:\([^)\s]*\)|\[[^\[\]]*\])
      | (?<![\w\])])\[([A-Za-z][\w.:]*)\]
      | (?<![\w*])\*{1,2}(\w(?:[^*]{0,60}[\w.])?)\*{1,2}(?![\w*])
      | (?<!\w)[@\\](?:p|a|c|e|b|em|ref)\s+(\S)""",
    re.VERBOSE,
)
# List#size(int) the size
_LINK = re.compile(r"(?P<target>[^\s(|]+(?:\([^)]*\))?)[\s|]*(?P<label>.*)")
# The end of "the size <List.size>", in a role of reStructuredText
_ROLE_TARGET = re.compile(r" <[^>]*>$")
# &amp; or &#38;. Without its semicolon, `&copy` is more likely code than an entity.
_ENTITY = re.compile(r"&#?\w+;")
# Code is set aside under these private-use characters, so that markup rules and full stops leave it alone.
_SHIELD = {ord(character): 0xE000 + index for index, character in enumerate("<>&*[]{}+%.?!@\\。！？")}
_UNSHIELD = {shielded: plain for plain, shielded in _SHIELD.items()}


def _inline_tag_text(tag: re.Match[str]) -> str:
    name = tag[1]
    text = tag[2].strip()
    if name == "return":
        return f"Returns {text}."
    if name == "summary":
        return text
    link = _LINK.fullmatch(text) if name.startswith("link") else None
    if link:
        text = link["label"] or dotted_member(link["target"])
    return text.translate(_SHIELD)


def _code_span_text(span: re.Match[str]) -> str:
    return _ROLE_TARGET.sub("", span[2]).translate(_SHIELD)


def _xml_reference_text(reference: re.Match[str]) -> str:
    """XML cannot hold `List<T>`, so it is written `List{T}`."""
    return reference[1].replace("{", "<").replace("}", ">").translate(_SHIELD)


def _html_tag_text(tag: re.Match[str]) -> str:
    return " " if tag[0].lower().startswith("<br") else ""


def _without_code_markup(text: str, markup: CodeMarkup) -> str:
    return markup.pattern.sub(lambda found: markup.shown(found).translate(_SHIELD), text)


def shielded_text(paragraph: str, markup: Markup) -> str:
    """The paragraph without markup. The punctuation of its code is hidden, until `unshielded` brings it back."""
    text = paragraph
    # Each test for a character only saves the time of the patterns below it.
    if "<![" in text:
        text = _CDATA.sub(lambda section: _shielded_brackets(section[1]), text)
    if "{@" in text:
        text = _INLINE_TAG.sub(_inline_tag_text, text)
        text = _INLINE_TAG.sub(_inline_tag_text, text)  # Those that were inside another.
    if "`" in text:
        text = _CODE_SPAN.sub(_code_span_text, text)
    for code_markup in markup.code:
        text = _without_code_markup(text, code_markup)
    text = before_inline_section(text)
    if "<" in text:
        text = _XML_REFERENCE.sub(_xml_reference_text, text)
        text = _HTML_TAG.sub(_html_tag_text, text)
    if any(character in text for character in "[*@\\"):
        text = _LIGHT_MARKUP.sub(lambda found: found[found.lastindex or 0], text)
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _shielded_brackets(text: str) -> str:
    """CDATA may hold whole sentences, so its full stops stay in force."""
    return text.translate({ord(character): _SHIELD[ord(character)] for character in "<>&"})


def unshielded(text: str) -> str:
    return text.translate(_UNSHIELD)
