"""Finds the paragraph with which a comment's description begins."""

# ruff: noqa: RUF003 - the examples hold the very characters that the patterns match.

import re
import unicodedata

from schemas.words import UNSPACED, count_words

READ_CHARACTERS = 3000
# A line of Chinese that fills fewer columns than this was ended on purpose, and not wrapped.
_WRAPPED_COLUMNS = 64

# <summary>Adds one.</summary>
_XML_SUMMARY = re.compile(r"<summary>(.*?)(</summary>|\Z)", re.DOTALL | re.IGNORECASE)
# The tag of "@brief Adds one."
_BRIEF = re.compile(r"^[ \t]*[@\\](?:brief|short|summary)\b[:：]?", re.MULTILINE | re.IGNORECASE | re.ASCII)
_CHINESE_DESCRIPTION = "(?:方法|函数|函數|接口|功能)?(?:描述|说明|說明|功能|作用|简介|簡介|简述|概述|摘要|用途)"
# The label of "@Description: Adds one.", "功能描述：加一" or "【功能】加一"
_DESCRIPTION = re.compile(
    rf"""^[ \t]*(?:<p>)?(?:
        [@\\]desc(?:ription)?\b(?:[ \t]*[:：])? | description[ \t]*[:：]
      | @{_CHINESE_DESCRIPTION}[:：\s] | {_CHINESE_DESCRIPTION}[ \t]*[:：] | 【{_CHINESE_DESCRIPTION}】[:：]?
    )""",
    re.VERBOSE | re.MULTILINE | re.IGNORECASE | re.ASCII,
)
# --------, or a whole line such as ===------===//
RULE = re.compile(r"[-=*#/~_+^]{4,}+(?=[ \t\r]*$)|([-=*#/~_+^])\1{3,}", re.MULTILINE)
# 参数, 返回值, 作者 or 创建时间
_CHINESE_HEADING = (
    "(?:(?:输入|输出|请求|返回|輸入|輸出)?(?:参数|參數)(?:说明|列表)?|[入出]参|返回(?:值|结果|类型)?(?:说明)?|[傳回]{2}值?"
    "|输入|输出|异常|異常|抛出|(?:使用)?(?:示例|范例|範例|例子)|例如?|用法|注意(?:事项)?|注|备注|備註|参见|参考|另见"
    "|作者|版本|日期|时间|(?:创建|修改|更新|编写)(?:人|者|时间|日期|记录)|(?:方法|函数)名称?)"
)
# A line that ends the description: "@param x", ":param x:", ">>> f()", "# Examples", "- item", "Args:" or "参数："
_SECTION = re.compile(
    rf"""[@\\](?!(p|a|c|e|b|em|ref|link|code)\s)[a-zA-Z][\w-]*(\s|$|[\[({{:：])
      | :\w[^:`]*:(?!`) | >>> | ``` | \.\.\s\w+::
      | \#+\s | ={{2,}}\s\w | [-*+]\s+\S | \[[^\]]+\]:\s
      | (?i:args|arguments|param(eter)?s?|returns?|raises|yields|throws|examples?|usage|notes?|see\ also|attributes
           |inputs?|outputs?|options|warning|todo|fixme|keyword\ arg(ument)?s|deprecated)\s*([:：]|--)
      | (Parameters|Returns|Arguments|Args|Examples?|Notes)$
      | (?i:<(pre|ul|ol|dl|table|h\d|blockquote|param|typeparam|returns|remarks|exception|example)\b)
      | @[{UNSPACED}] | {_CHINESE_HEADING}\s*([:：]|$) | 【{_CHINESE_HEADING}】""",
    re.VERBOSE,
)
# The same within a line: the tag of "Adds one @param x", of "Adds one <p>More", or of "加一，例如：1"
_INLINE_SECTION = re.compile(
    rf"""(?:\s|(?<=[{UNSPACED}]))(?:
        [@\\](?:param|returns?|throws|exception|see|since|author|deprecated)\b | :(?:param|returns?|rtype|raises)\b
      | (?:Args|Returns|Parameters|Arguments|Raises):
    )
    | (?<=\S)\s*(?i:<(?:p|pre|ul|ol|dl|table|h\d|blockquote)\b[^<>]*>|</para>)
    | (?<=[{UNSPACED}A-Za-z）])[\s，,；]+(?:{_CHINESE_HEADING}[:：]|[^\s，,；]{{0,6}}如下[:：]?$)""",
    re.VERBOSE,
)
# add(a, b) -> int, or array.size -> integer, but not "加一(整数)"
_SIGNATURE = re.compile(
    r"(?!TODO)(\w+ = )?[\w.:#$]+[?!]?\(.*\)(\s*(->|=>|-->).*)?|[\w.]+( \{.*\})?\s+(->|=>) .*", re.ASCII
)
# The tag of "<p>Adds one."
_OPENING_PARAGRAPH = re.compile(r"^(\s*<(p|para)>)+", re.IGNORECASE)
# <br> or <br/>
_LINE_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
# 加
_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
# 加 or ，
_WIDE_CHARACTER = re.compile(rf"[{UNSPACED}\u3000-\u303f\uff00-\uffef]")
# The end of "加一，" or "加一或者", which a sentence cannot have
_UNFINISHED = re.compile(r"(?:[，,、（(]|或者?|以及|并且?)\Z")


def _columns(line: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in line)


def _ends_description(line: str, has_break: bool) -> bool:
    """In Chinese and Japanese comments, the end of a line mostly stands for a full stop."""
    if not _UNSPACED_CHARACTER.search(line) or _UNFINISHED.search(line):
        return False
    if line.count("（") + line.count("(") > line.count("）") + line.count(")"):
        return False
    return has_break or _columns(line) < _WRAPPED_COLUMNS


def _joined(paragraph: str, line: str) -> str:
    if not paragraph or (_WIDE_CHARACTER.match(paragraph[-1]) and _WIDE_CHARACTER.match(line)):
        return paragraph + line
    return f"{paragraph} {line}"


def _leading_paragraph(text: str) -> str:
    paragraph = ""
    for line in map(str.strip, text[:READ_CHARACTERS].split("\n")):
        if not line or RULE.fullmatch(line):
            if paragraph:
                break
            continue
        if _SECTION.match(line):
            break
        if not paragraph and _SIGNATURE.fullmatch(line):
            continue
        if line.isascii():
            paragraph = _joined(paragraph, line)
            continue
        pieces = _LINE_BREAK.split(line)
        for number, piece in enumerate(map(str.strip, pieces), start=1):
            paragraph = _joined(paragraph, piece)
            if _ends_description(piece, has_break=number < len(pieces)):
                return paragraph
    return paragraph


def first_paragraph(text: str) -> str:
    """On one line, and still with its markup. A part that is tagged as the summary comes before all others."""
    summary = _XML_SUMMARY.search(text)
    if summary:
        text = summary[1]
    brief = _BRIEF.search(text)
    if brief:
        text = text[brief.end() :]
    description = _DESCRIPTION.search(text, 0, READ_CHARACTERS)
    if description is None:
        return _leading_paragraph(text)
    leading = _leading_paragraph(text[: description.start()])
    # Editors' templates put the function's bare name above the label.
    if count_words(leading) > 1:
        return leading
    return _leading_paragraph(text[description.end() :])


def before_inline_section(paragraph: str) -> str:
    """Without the section that begins within it, if one does."""
    paragraph = _OPENING_PARAGRAPH.sub("", paragraph)
    section = _INLINE_SECTION.search(paragraph)
    return paragraph[: section.start()] if section else paragraph
