"""From a raw comment to its summary: the first sentence, without markup, if it describes the function at all."""

import html
import re

from pipelines.languages.styles import MACHINE_MARK
from pipelines.rejection import Reason, Rejected
from schemas.words import UNSPACED

MAX_SUMMARY_WORDS = 150
_READ_CHARACTERS = 3000

DIRECTIVE = re.compile(
    r"""(//+|/\*+|\#+)(
        (go|lint|nolint|cgo|sys|export|extern|line)[:\ ](?<!\ (?=[a-z]+\ [a-z]+\ ))
      | \s*(
            eslint[-\ ] | [jt]s[hl]int\b | @ts- | prettier-ignore | biome-ignore | deno-lint | \$Flow
          | (istanbul|c8|v8)\ ignore | [@\#]__(PURE|NO_SIDE_EFFECTS)__ | globals?\ \w+(,|\s*\*/)
          | \+build\b | nolint\b | NOLINT | NOSONAR | CHECKSTYLE | noinspection\b | ReSharper\ | clang-(format|tidy)
          | cppcheck- | LCOV_ | IWYU | (\#|(?<=/))(end)?region\b | (end)?region: | </?editor-fold | phpcs: | ktlint-
          | (rubocop|standard|steep|typed|frozen_string_literal|(en)?coding): | :(nodoc|nocov|stopdoc|startdoc|doc):
          | [@\\][{}]\s*(\*/)?$ | !/
        )
    )""",
    re.VERBOSE,
)

_STRING = re.compile(r"""[rRuUbBfF]{0,2}(\"\"\"|'''|"|')(.*?)(?<!\\)\1""", re.DOTALL)
_ESCAPE = re.compile(r"""\\([\n'"\\nt])""")
_UNESCAPED = {"\n": "", "n": "\n", "t": " "}
_BLOCK_ENDS = re.compile(r"\A(/\*[*!]?<?|=begin.*)|(\*/|^=end.*)\Z", re.MULTILINE)
_BLOCK_MARGIN = re.compile(r"^[ \t]*\*(?!\*\w)", re.MULTILINE)
_LINE_MARGIN = re.compile(r"^[ \t]*(//[/!]?|##?)", re.MULTILINE)

_XML_SUMMARY = re.compile(r"<summary>(.*?)(</summary>|\Z)", re.DOTALL | re.IGNORECASE)
_BRIEF = re.compile(r"^\s*[@\\](?:brief|short|summary|description|desc)\b:?", re.MULTILINE)
_RULE = re.compile(r"([-=*#/~_+^])\1{3,}")
_SECTION = re.compile(
    r"""[@\\](?!(p|a|c|e|b|em|ref|link|code)\s)[a-zA-Z][\w-]*(\s|$|[\[({:]) | :\w[^:`]*:(?!`) | >>> | ``` | \.\.\s\w+::
      | \#+\s | ={2,}\s\w | [-*+]\s+\S | \[[^\]]+\]:\s
      | (?i:args|arguments|param(eter)?s?|returns?|raises|yields|throws|examples?|usage|notes?|see\ also|attributes
           |inputs?|outputs?|options|warning|todo|fixme|keyword\ arg(ument)?s|deprecated)\s*(:|--)
      | (Parameters|Returns|Arguments|Args|Examples?|Notes)$
      | (?i:<(pre|ul|ol|dl|table|h\d|blockquote|param|typeparam|returns|remarks|exception|example)\b)""",
    re.VERBOSE,
)
_INLINE_SECTION = re.compile(
    r"\s(?:[@\\](?:param|returns?|throws|exception|see|since|author|deprecated)\b|:(?:param|returns?|rtype|raises)\b"
    r"|(?:Args|Returns|Parameters|Arguments|Raises):|(?i:<(?:p|pre|ul|ol|dl|table|h\d|blockquote)\b[^>]*>|</para>))"
)
_SIGNATURE = re.compile(r"(\w+ = )?[\w.:#$]+[?!]?\(.*\)(\s*(->|=>|-->).*)?|[\w.]+( \{.*\})?\s+(->|=>) .*")
_CALL_SEQUENCE = re.compile(r"\A\s*:?call-seq:\s*(.+\n?)+?[ \t]*(\n|\Z)")

_INLINE_TAG = re.compile(r"\{@(\w+)\s*((?:[^{}]|\{[^{}]*\})*)\}")
_EPYTEXT = re.compile(r"\b[BCILMU]\{([^{}<]+)(?:<[^{}]*>)?\}")
_CODE_SPAN = re.compile(r"(?::[\w:]+:~?)?\[?(`{1,2})[~!]?([^`]+)\1(?:\](?:\([^)\s]*\)|\[[^\]]*\])?|_{1,2}\b)?")
_XML_REFERENCE = re.compile(r"""<(?:see|seealso|paramref|typeparamref)\s+\w+\s*=\s*["'](?:\w:)?([^"']*)["']\s*/>""")
_HTML_TAG = re.compile(
    r"</?(?:a|b|i|u|c|p|em|tt|br|hr|strong|code|span|div|sup|sub|var|cite|font|kbd|samp|dfn|small|big|abbr|img|para"
    r"|see|li|summary)(?:\s+[\w-]+\s*=[^<>]*)?\s*/?>|<!--.*?-->",
    re.IGNORECASE,
)
_LIGHT_MARKUP = re.compile(
    r"""(?<![\w\]])\[([^\[\]]+)\](?:\([^)\s]*\)|\[[^\[\]]*\]) | (?<![\w\])])\[([A-Za-z][\w.:]*)\]
      | (?<![\w*])\*{1,2}(\w(?:[^*]{0,60}[\w.])?)\*{1,2}(?![\w*]) | (?<![\w+])\+([\w:@.#?!]+)\+(?![\w+])
      | (?<!\w)[@\\](?:p|a|c|e|b|em|ref)\s+(\S) | (?<!\S)%([a-z]{3})""",
    re.VERBOSE,
)
# Code is set aside under these private-use characters, so that markup rules and full stops leave it alone.
_SHIELD = str.maketrans("<>&*[]+.?!@\\", "".join(map(chr, range(0xE000, 0xE00C))))
_UNSHIELD = {shielded: plain for plain, shielded in _SHIELD.items()}
_SENTENCE_END = re.compile(r"[。！？]|(?<![.\s])[.!?][\"')]?(?=\s|$)|(?<=\s)\.(?=\s|$)")
_ABBREVIATION = re.compile(
    r"(?i:\b(e\.?\s?g|i\.?\s?e|vs|cf|viz|resp|approx|incl|esp|w\.r\.t|a\.k\.a|aka|et al|fig|eq|sec|dr|mr|u\.s))\.$"
)

_INHERITED = re.compile(r"\{?[@\\]inherit_?doc|<inheritdoc|[@\\]copydoc|\(non-Javadoc\)", re.IGNORECASE)
# Much quicker than the whole pattern, and it rules out nearly every comment.
_LICENCE_HINT = re.compile("right|licen|granted|free soft")
_LICENCE = re.compile(
    r"^[^\w@]*copyright\b.{0,12}(\(c\)|©|\d{4})|SPDX-License|all rights reserved|licen[sc]ed (under|to the)|\A@license"
    r"|permission is hereby granted|is free software|governed by .{0,20}licen[sc]e",
    re.IGNORECASE | re.MULTILINE,
)
_POINTER = re.compile(
    r"\(?(see( also| (the )?doc\w* (of|for))?:? [^\s]+|(issue|bug|ticket) \S*\d+|https?://\S+)\W*$", re.IGNORECASE
)
_PLACEHOLDER = re.compile(
    r"""\W*(todo|fixme|xxx|hack|tbd|wip|bug\(|deprecated\W*(:|$)|undocumented)(?<!\w(?=\w))
      | no\ doc(s|string|umentation)?\W*$ | .*auto-?generated\ (\w+\ )?(stub|method|block)
      | (auto-?\ ?generated|generated)(\ by\b|\W*$) | created\ by\ \S+\ on\b
      | \W*(_?(summary|description)_?|docstring(\ for\ \S+)?|document\ me|short\ description|method\ description)\W*$
      | (insert|enter|add|write|put)\ .{0,30}(description|comment|summary)\ here | .*description\ of\ the\ method\W*$
      | this\ method\ was\ generated\ by | this\ is\ an\ internal\ api\ that\ supports | \w+\ dependencies$""",
    re.VERBOSE | re.IGNORECASE,
)
_CODE_LINE = re.compile(
    r"""(.*[\w)\]"'];|.*\)\s*(->\s*\S+\s*|const\s*)?\{|.*\w\ \{|\}.{0,10}|end|\#\s*(include|define|if|endif)\b.*
      | (def|class)\ [\w.]+[?!]?(\(.*\))?:?|[\w.$@\[\]]+\ :?=\ \S+)$""",
    re.VERBOSE,
)
_WORD = re.compile(rf"[^\W\d{UNSPACED}][^\s{UNSPACED}]*|[{UNSPACED}]")
_PROSE = re.compile(r"(?!.*( = |\{$))([A-Z][a-z]* (?!\w+[(;])|.*(\b[A-Za-z]+,? ){4})")


def comment_text(comment: str) -> str:
    """The comment without its quotes or markers."""
    comment = comment.strip()
    if comment.startswith(("/*", "=begin")):
        return _BLOCK_MARGIN.sub("", _BLOCK_ENDS.sub("", comment))
    if comment.startswith(("//", "#")):
        return _LINE_MARGIN.sub("", comment)
    if comment.endswith(("'", '"')) and _STRING.match(comment):
        quotes = comment[-3:]
        if quotes in ('"""', "'''") and comment.count(quotes) == 2:
            text = comment[comment.index(quotes) + 3 : -3]
        else:
            text = "".join(part for _, part in _STRING.findall(comment))
        return text if comment[0] in "rR" else _ESCAPE.sub(lambda m: _UNESCAPED.get(m[1], m[1]), text)
    return comment


def _first_paragraph(text: str) -> list[str]:
    if marked := _XML_SUMMARY.search(text):
        text = marked[1]
    elif brief := _BRIEF.search(text):
        text = text[brief.end() :]
    lines: list[str] = []
    for line in map(str.strip, _CALL_SEQUENCE.sub("", text[:_READ_CHARACTERS]).split("\n")):
        if not line or _RULE.fullmatch(line):
            if lines:
                break
        elif _SECTION.match(line):
            break
        elif lines or not _SIGNATURE.fullmatch(line):
            lines.append(line)
    return lines


def _inline_tag(tag: re.Match[str]) -> str:
    name, text = tag[1], tag[2].strip()
    if name.startswith("link") and (link := re.fullmatch(r"([^\s(|]+(?:\([^)]*\))?)[\s|]*(.*)", text)):
        text = link[2] or link[1].lstrip("#").replace("#", ".")
    if name in ("return", "summary"):
        return f"Returns {text}." if name == "return" else text
    return text.translate(_SHIELD)


def _without_markup(text: str) -> str:
    if "{@" in text:
        text = _INLINE_TAG.sub(_inline_tag, _INLINE_TAG.sub(_inline_tag, text))
    if "{" in text:
        text = _EPYTEXT.sub(lambda tag: tag[1].strip().translate(_SHIELD), text)
    if "`" in text:
        text = _CODE_SPAN.sub(lambda span: re.sub(r" <[^>]*>$", "", span[2]).translate(_SHIELD), text)
    text = re.sub(r"(?i)^(\s*<(p|para)>)+", "", text)
    if section := _INLINE_SECTION.search(text.replace("<", " <")):
        text = text.replace("<", " <")[: section.start()].replace(" <", "<")
    if "<" in text:
        text = _XML_REFERENCE.sub(lambda reference: reference[1].translate(_SHIELD), text)
        text = _HTML_TAG.sub(lambda tag: " " if tag[0].lower().startswith("<br") else "", text)
    if any(map(text.__contains__, "[*+@\\%")):
        text = _LIGHT_MARKUP.sub(lambda markup: markup[markup.lastindex or 0], text)
    # Without its semicolon, `&copy` is more likely code than an entity.
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)


def _first_sentence(text: str) -> str:
    for end in _SENTENCE_END.finditer(text):
        before, after = text[: end.end()], text[end.end() :].lstrip()
        goes_on = after[:1].islower() and (before.endswith("etc.") or end[0][0] in "!?")
        in_brackets = before.count("(") > before.count(")") and ")" in after
        if not (goes_on or in_brackets or _ABBREVIATION.search(before[-8:])):
            return before
    return text


def first_sentence(text: str) -> str:
    paragraph = " ".join(_without_markup(" ".join(_first_paragraph(text))).split())
    return _first_sentence(paragraph).translate(_UNSHIELD)


def summary_of(comment: str, function_name: str = "") -> str:
    """The summary, or `Rejected` with the reason why the comment has none."""
    if not comment.strip():
        raise Rejected(Reason.NO_COMMENT)
    if MACHINE_MARK in comment:
        raise Rejected(Reason.MACHINE_WRITTEN)
    if DIRECTIVE.match(comment):
        raise Rejected(Reason.DIRECTIVE)
    text = comment_text(comment)
    summary = first_sentence(text).removeprefix(f"{function_name} - ")
    words = len(_WORD.findall(summary))
    head = text[:_READ_CHARACTERS].strip()
    if _INHERITED.match(head) or (words < 2 and _INHERITED.search(head)):
        raise Rejected(Reason.INHERITED)
    if _LICENCE_HINT.search(head[:400].lower()) and _LICENCE.search(head[:400]):
        raise Rejected(Reason.LICENCE)
    if _PLACEHOLDER.match(summary) or _PLACEHOLDER.match(head[:20]):
        raise Rejected(Reason.PLACEHOLDER)
    first_line = head.partition("\n")[0].strip()
    if _CODE_LINE.match(first_line) and not _PROSE.match(first_line) and first_line[:1] not in "@\\":
        raise Rejected(Reason.COMMENTED_CODE)
    framed = _RULE.match(head) and words < 5 and not summary.endswith(".")
    if framed or re.match(r"([-=*#/~])\1\1+ *\w|MARK:", first_line):
        raise Rejected(Reason.BANNER)
    if _POINTER.match(summary):
        raise Rejected(Reason.CROSS_REFERENCE)
    if not 1 <= words <= MAX_SUMMARY_WORDS or summary.rstrip("().") == function_name:
        raise Rejected(Reason.NO_SUMMARY)
    return summary
