"""From a raw comment to its summary: the first sentence, without markup, if it describes the function at all."""

import html
import re

from pipelines.languages.styles import MACHINE_MARK
from pipelines.rejection import Reason, Rejected
from schemas.words import UNSPACED

MAX_SUMMARY_WORDS = 150
_READ_CHARACTERS = 3000
_LICENCE_CHARACTERS = 400

# r"""Adds one.""", or 'Adds one.'
_STRING = re.compile(r"""[rRuUbBfF]{0,2}(\"\"\"|'''|"|')(.*?)(?<!\\)\1""", re.DOTALL)
# The \n or \" in a docstring, or a backslash that ends its line
_ESCAPE = re.compile(r"""\\([\n'"\\nt])""")
_UNESCAPED = {"\n": "", "n": "\n", "t": " "}
# The /** and */ of a block comment, or Ruby's =begin and =end
_BLOCK_ENDS = re.compile(r"\A(/\*[*!]?<?|=begin.*)|(\*/|^=end.*)\Z", re.MULTILINE)
# The star of " * Adds one.", but not those of "**bold**"
_BLOCK_MARGIN = re.compile(r"^[ \t]*\*(?!\*\w)", re.MULTILINE)
# The marker of "/// Adds one." or "# Adds one."
_LINE_MARGIN = re.compile(r"^[ \t]*(//[/!]?|##?)", re.MULTILINE)

# <summary>Adds one.</summary>
_XML_SUMMARY = re.compile(r"<summary>(.*?)(</summary>|\Z)", re.DOTALL | re.IGNORECASE)
# The tag of "@brief Adds one."
_BRIEF = re.compile(r"^\s*[@\\](?:brief|short|summary|description|desc)\b:?", re.MULTILINE)
# --------
_RULE = re.compile(r"([-=*#/~_+^])\1{3,}")
# A line that ends the description: "@param x", ":param x:", ">>> f()", "# Examples", "- item", "Args:" or "<pre>"
_SECTION = re.compile(
    r"""[@\\](?!(p|a|c|e|b|em|ref|link|code)\s)[a-zA-Z][\w-]*(\s|$|[\[({:]) | :\w[^:`]*:(?!`) | >>> | ``` | \.\.\s\w+::
      | \#+\s | ={2,}\s\w | [-*+]\s+\S | \[[^\]]+\]:\s
      | (?i:args|arguments|param(eter)?s?|returns?|raises|yields|throws|examples?|usage|notes?|see\ also|attributes
           |inputs?|outputs?|options|warning|todo|fixme|keyword\ arg(ument)?s|deprecated)\s*(:|--)
      | (Parameters|Returns|Arguments|Args|Examples?|Notes)$
      | (?i:<(pre|ul|ol|dl|table|h\d|blockquote|param|typeparam|returns|remarks|exception|example)\b)""",
    re.VERBOSE,
)
# The same within a line: the tag of "Adds one @param x", or of "Adds one <p>More"
_INLINE_SECTION = re.compile(
    r"\s(?:[@\\](?:param|returns?|throws|exception|see|since|author|deprecated)\b|:(?:param|returns?|rtype|raises)\b"
    r"|(?:Args|Returns|Parameters|Arguments|Raises):|(?i:<(?:p|pre|ul|ol|dl|table|h\d|blockquote)\b[^>]*>|</para>))"
)
# add(a, b) -> int, or array.size -> integer
_SIGNATURE = re.compile(r"(\w+ = )?[\w.:#$]+[?!]?\(.*\)(\s*(->|=>|-->).*)?|[\w.]+( \{.*\})?\s+(->|=>) .*")
# RDoc's "call-seq:", with the lines below it up to a blank one
_CALL_SEQUENCE = re.compile(r"\A\s*:?call-seq:\s*(.+\n?)+?[ \t]*(\n|\Z)")

# {@code size}, or {@link List#size the size}
_INLINE_TAG = re.compile(r"\{@(\w+)\s*((?:[^{}]|\{[^{}]*\})*)\}")
# C{size}, or L{the size<List.size>}
_EPYTEXT = re.compile(r"\b[BCILMU]\{([^{}<]+)(?:<[^{}]*>)?\}")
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
# Two to a line: [text](url) and [Name]; **bold** and +code+; Doxygen's "\p name" and its %word
_LIGHT_MARKUP = re.compile(
    r"""(?<![\w\]])\[([^\[\]]+)\](?:\([^)\s]*\)|\[[^\[\]]*\]) | (?<![\w\])])\[([A-Za-z][\w.:]*)\]
      | (?<![\w*])\*{1,2}(\w(?:[^*]{0,60}[\w.])?)\*{1,2}(?![\w*]) | (?<![\w+])\+([\w:@.#?!]+)\+(?![\w+])
      | (?<!\w)[@\\](?:p|a|c|e|b|em|ref)\s+(\S) | (?<!\S)%([a-z]{3})""",
    re.VERBOSE,
)
# List#size(int) the size
_LINK = re.compile(r"(?P<target>[^\s(|]+(?:\([^)]*\))?)[\s|]*(?P<label>.*)")
# The end of "the size <List.size>", in a role of reStructuredText
_ROLE_TARGET = re.compile(r" <[^>]*>$")
# The tag of "<p>Adds one."
_OPENING_PARAGRAPH = re.compile(r"^(\s*<(p|para)>)+", re.IGNORECASE)
# &amp; or &#38;. Without its semicolon, `&copy` is more likely code than an entity.
_ENTITY = re.compile(r"&#?\w+;")
# Code is set aside under these private-use characters, so that markup rules and full stops leave it alone.
_SHIELD = {ord(character): 0xE000 + index for index, character in enumerate("<>&*[]+.?!@\\")}
_UNSHIELD = {shielded: plain for plain, shielded in _SHIELD.items()}
# The end of "Adds one.", "adds one ." or "加一。", but not a dot of "1.5" or "and so on..."
_SENTENCE_END = re.compile(r"[。！？]|(?<![.\s])[.!?][\"')]?(?=\s|$)|(?<=\s)\.(?=\s|$)")
# The end of "a number, e.g."
_ABBREVIATION = re.compile(
    r"(?i:\b(e\.?\s?g|i\.?\s?e|vs|cf|viz|resp|approx|incl|esp|w\.r\.t|a\.k\.a|aka|et al|fig|eq|sec|dr|mr|u\.s))\.$"
)

# {@inheritDoc}, or <inheritdoc/>
_INHERITED = re.compile(r"\{?[@\\]inherit_?doc|<inheritdoc|[@\\]copydoc|\(non-Javadoc\)", re.IGNORECASE)
# Much quicker than the whole pattern, and it rules out nearly every comment.
_LICENCE_HINT = re.compile("right|licen|granted|free soft")
# Copyright (c) 2020, or "Licensed under the Apache License"
_LICENCE = re.compile(
    r"^[^\w@]*copyright\b.{0,12}(\(c\)|©|\d{4})|SPDX-License|all rights reserved|licen[sc]ed (under|to the)|\A@license"
    r"|permission is hereby granted|is free software|governed by .{0,20}licen[sc]e",
    re.IGNORECASE | re.MULTILINE,
)
# See also List.size, "Issue #12", or a bare URL
_POINTER = re.compile(
    r"\(?(see( also| (the )?doc\w* (of|for))?:? [^\s]+|(issue|bug|ticket) \S*\d+|https?://\S+)\W*$", re.IGNORECASE
)
# "TODO: write this", "Auto-generated method stub", "Created by ann on Monday" or "_summary_"
_PLACEHOLDER = re.compile(
    r"""\W*(todo|fixme|xxx|hack|tbd|wip|bug\(|deprecated\W*(:|$)|undocumented)(?<!\w(?=\w))
      | no\ doc(s|string|umentation)?\W*$ | .*auto-?generated\ (\w+\ )?(stub|method|block)
      | (auto-?\ ?generated|generated)(\ by\b|\W*$) | created\ by\ \S+\ on\b
      | \W*(_?(summary|description)_?|docstring(\ for\ \S+)?|document\ me|short\ description|method\ description)\W*$
      | (insert|enter|add|write|put)\ .{0,30}(description|comment|summary)\ here | .*description\ of\ the\ method\W*$
      | this\ method\ was\ generated\ by | this\ is\ an\ internal\ api\ that\ supports | \w+\ dependencies$""",
    re.VERBOSE | re.IGNORECASE,
)
# "=== Helpers", or "MARK: Helpers"
_BANNER = re.compile(r"([-=*#/~])\1\1+ *\w|MARK:")
# "return x;", "if (x) {", "def add(a, b):" or "x = 1"
_CODE_LINE = re.compile(
    r"""(.*[\w)\]"'];|.*\)\s*(->\s*\S+\s*|const\s*)?\{|.*\w\ \{|\}.{0,10}|end|\#\s*(include|define|if|endif)\b.*
      | (def|class)\ [\w.]+[?!]?(\(.*\))?:?|[\w.$@\[\]]+\ :?=\ \S+)$""",
    re.VERBOSE,
)
# Each of the two words of "Adds 1 item." or "加一"
_WORD = re.compile(rf"[^\W\d{UNSPACED}][^\s{UNSPACED}]*|[{UNSPACED}]")
# "Returns the size;", which ends like a line of code
_PROSE = re.compile(r"(?!.*( = |\{$))([A-Z][a-z]* (?!\w+[(;])|.*(\b[A-Za-z]+,? ){4})")


def comment_text(comment: str) -> str:
    """The comment without its quotes or markers."""
    comment = comment.strip()
    if comment.startswith(("/*", "=begin")):
        return _BLOCK_MARGIN.sub("", _BLOCK_ENDS.sub("", comment))
    if comment.startswith(("//", "#")):
        return _LINE_MARGIN.sub("", comment)
    if comment.endswith(("'", '"')) and _STRING.match(comment):
        return _docstring_text(comment)
    return comment


def _docstring_text(docstring: str) -> str:
    quotes = docstring[-3:]
    if quotes in ('"""', "'''") and docstring.count(quotes) == 2:
        text = docstring[docstring.index(quotes) + 3 : -3]
    else:
        text = "".join(part for _, part in _STRING.findall(docstring))
    is_raw = docstring[0] in "rR"
    if is_raw:
        return text
    return _ESCAPE.sub(lambda escape: _UNESCAPED.get(escape[1], escape[1]), text)


def _first_paragraph(text: str) -> list[str]:
    if marked := _XML_SUMMARY.search(text):
        text = marked[1]
    elif brief := _BRIEF.search(text):
        text = text[brief.end() :]
    text = _CALL_SEQUENCE.sub("", text[:_READ_CHARACTERS])
    lines: list[str] = []
    for line in map(str.strip, text.split("\n")):
        if not line or _RULE.fullmatch(line):
            if lines:
                break
        elif _SECTION.match(line):
            break
        elif lines or not _SIGNATURE.fullmatch(line):
            lines.append(line)
    return lines


def _inline_tag_text(tag: re.Match[str]) -> str:
    name = tag[1]
    text = tag[2].strip()
    if name == "return":
        return f"Returns {text}."
    if name == "summary":
        return text
    link = _LINK.fullmatch(text) if name.startswith("link") else None
    if link:
        text = link["label"] or link["target"].lstrip("#").replace("#", ".")
    return text.translate(_SHIELD)


def _code_span_text(span: re.Match[str]) -> str:
    return _ROLE_TARGET.sub("", span[2]).translate(_SHIELD)


def _html_tag_text(tag: re.Match[str]) -> str:
    return " " if tag[0].lower().startswith("<br") else ""


def _before_inline_section(text: str) -> str:
    # A section starts after white space, which an HTML tag may lack.
    spaced = text.replace("<", " <")
    section = _INLINE_SECTION.search(spaced)
    if section is None:
        return text
    return spaced[: section.start()].replace(" <", "<")


def _without_markup(text: str) -> str:
    # Each test for a character only saves the time of the patterns below it.
    if "{@" in text:
        text = _INLINE_TAG.sub(_inline_tag_text, text)
        text = _INLINE_TAG.sub(_inline_tag_text, text)  # Those that were inside another.
    if "{" in text:
        text = _EPYTEXT.sub(lambda tag: tag[1].strip().translate(_SHIELD), text)
    if "`" in text:
        text = _CODE_SPAN.sub(_code_span_text, text)
    text = _OPENING_PARAGRAPH.sub("", text)
    text = _before_inline_section(text)
    if "<" in text:
        text = _XML_REFERENCE.sub(lambda reference: reference[1].translate(_SHIELD), text)
        text = _HTML_TAG.sub(_html_tag_text, text)
    if any(character in text for character in "[*+@\\%"):
        # Each alternative has one group, which holds its plain text.
        text = _LIGHT_MARKUP.sub(lambda markup: markup[markup.lastindex or 0], text)
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _up_to_sentence_end(text: str) -> str:
    for end in _SENTENCE_END.finditer(text):
        before = text[: end.end()]
        after = text[end.end() :].lstrip()
        may_go_on = before.endswith("etc.") or end[0].startswith(("!", "?"))
        goes_on = may_go_on and after[:1].islower()
        in_brackets = before.count("(") > before.count(")") and ")" in after
        if not (goes_on or in_brackets or _ABBREVIATION.search(before[-8:])):
            return before
    return text


def first_sentence(text: str) -> str:
    """The first sentence of a comment's text, on one line and without markup. It may be empty."""
    paragraph = " ".join(_first_paragraph(text))
    words = _without_markup(paragraph).split()
    sentence = _up_to_sentence_end(" ".join(words))
    return sentence.translate(_UNSHIELD)


def _is_licence(head: str) -> bool:
    start = head[:_LICENCE_CHARACTERS]
    return bool(_LICENCE_HINT.search(start.lower()) and _LICENCE.search(start))


def _is_code(line: str) -> bool:
    return bool(_CODE_LINE.match(line)) and not _PROSE.match(line) and not line.startswith(("@", "\\"))


def summary_of(comment: str, function_name: str = "") -> str:
    """The summary, or `Rejected` with the reason why the comment has none."""
    if not comment.strip():
        raise Rejected(Reason.NO_COMMENT)
    if MACHINE_MARK in comment:
        raise Rejected(Reason.MACHINE_WRITTEN)

    text = comment_text(comment)
    summary = first_sentence(text).removeprefix(f"{function_name} - ")
    word_count = len(_WORD.findall(summary))
    head = text[:_READ_CHARACTERS].strip()
    first_line = head.partition("\n")[0].strip()
    if _INHERITED.match(head) or (word_count < 2 and _INHERITED.search(head)):
        raise Rejected(Reason.INHERITED)
    if _is_licence(head):
        raise Rejected(Reason.LICENCE)
    if _PLACEHOLDER.match(summary) or _PLACEHOLDER.match(head[:20]):
        raise Rejected(Reason.PLACEHOLDER)
    if _is_code(first_line):
        raise Rejected(Reason.COMMENTED_CODE)
    is_title_below_rule = _RULE.match(head) and word_count < 5 and not summary.endswith(".")
    if is_title_below_rule or _BANNER.match(first_line):
        raise Rejected(Reason.BANNER)
    if _POINTER.match(summary):
        raise Rejected(Reason.CROSS_REFERENCE)
    if not 1 <= word_count <= MAX_SUMMARY_WORDS or summary.rstrip("().") == function_name:
        raise Rejected(Reason.NO_SUMMARY)
    return summary
