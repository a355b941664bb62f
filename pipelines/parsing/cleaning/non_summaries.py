"""Recognises the comments that do not describe their function."""

import re

from pipelines.parsing.cleaning.paragraphs import READ_CHARACTERS, RULE
from pipelines.rejection import Reason
from schemas.words import count_words

MAX_SUMMARY_WORDS = 150
_LICENCE_CHARACTERS = 400
_MOST_TITLE_WORDS = 4

# {@inheritDoc}, or <inheritdoc/>
_INHERITED = re.compile(r"\{?[@\\]inherit_?doc|<inheritdoc|[@\\]copydoc|\(non-Javadoc\)", re.IGNORECASE)
# Much quicker than the whole pattern, and it rules out nearly every comment.
_LICENCE_HINT = re.compile("right|licen|granted|free soft|版[权權]|[权權]利|许可|协议")
# Copyright (c) 2020, "Licensed under the Apache License", or "版权所有 2020"
_LICENCE = re.compile(
    r"^[^\w@]*copyright\b.{0,12}(\(c\)|©|\d{4})|SPDX-License|all rights reserved|licen[sc]ed (under|to the)|\A@license"
    r"|permission is hereby granted|is free software|governed by .{0,20}licen[sc]e"
    r"|^\W*(版[权權]所有(?![者人])|版[权權](声明|聲明|归|\s*[:：(（©]))|保留(所有|一切)[权權]利"
    r"|(本|此|该)(软件|文件|程序|项目|代码|源码).{0,12}(根据|依据|遵循|基于|采用|按照|使用).{0,30}(许可|开源协议|授权)"
    r"|^\W*(根据|依据|遵循).{0,30}(许可证|许可协议|开源协议).{0,20}(授权|发布|分发|获得许可)",
    re.IGNORECASE | re.MULTILINE,
)
# See also List.size, "Issue #12", "参见 List.size", or a bare URL
_POINTER = re.compile(
    r"\(?(see( also| (the )?doc\w* (of|for))?:? [^\s]+|(issue|bug|ticket) \S*\d+|https?://\S+"
    r"|[参详另]?见[:：]? ?[!-~]+)\W*$",
    re.IGNORECASE,
)
# "TODO write this", "TODO实现", "Hack: slow" or "待实现", but not "Todo items that are due" or "Hack the path"
_NOTE_TO_SELF = re.compile(
    r"""\W*(
        (TODO|todo|XXX|HACK|WIP|(?i:fixme|tbd))(?![A-Za-z0-9_])
      | (?i:todo|xxx|hack|wip|deprecated|undocumented)\s*([:：(]|-\s|\W*$)
      | (?i:bug\(|todo\ (add|auto|check|document|fix|handle|implement|make|move|refactor|remove|write)\b)
      | (待(实现|补充|完善|完成|办|定)|(暂|尚)?未实现|已?(废弃|弃用|过时))(\W|$)
    )""",
    re.VERBOSE,
)
# What an editor's template leaves: "Auto-generated method stub", "Created by ann on Monday", "_summary_" or "方法描述"
_TEMPLATE = re.compile(
    r"""\W*(
        no\ doc(s|string|umentation)?\W*$
      | (this\ is\ an\ )?auto-?generated\ (\w+\ )?(stub|method|block)\b
      | (auto-?\ ?generated|generated)(\ by\b|\W*$)
      | created\ by\ \S+\ on\b
      | (_?(summary|description)_?|docstring(\ for\ \S+)?|document\ me|(short|method)\ description)\W*$
      | (undocumented\ (function|method)|(a\ |brief\ |short\ )*description\ of\ the\ method)\W*$
      | to\ be\ (added|supplied)\W*$
      | (insert|enter|add|write|put)\ .{0,30}(description|comment|summary)\ here
      | this\ method\ was\ generated\ by
      | this\ is\ an\ internal\ api\ that\ supports
      | (module|external|internal|wordpress)\ dependencies\W*$
      | ((方法|函数|功能)?(描述|说明)|暂?无(描述|说明|注释)?)\W*$
      | 这里用一句话描述 | 请?在(此处?|这里)(添加|输入|填写|插入).{0,6}(描述|说明|注释) | 自动生成的(方法|构造函数)存根
    )""",
    re.VERBOSE | re.IGNORECASE,
)
# "=== Helpers", "===-- Helpers" or "MARK: Helpers"
_BANNER = re.compile(r"([-=*#/~])\1\1[-=*#/~]* *\w|MARK:")
# "return x;", "if (x) {", "def add(a, b):" or "x = 1"
_CODE_LINE = re.compile(
    r"""(.*[\w)\]"'];|.*\)\s*(->\s*\S+\s*|const\s*)?\{|.*\w\ \{|\}.{0,10}|end|\#\s*(include|define|if|endif)\b.*
      | (def|class)\ [\w.]+[?!]?(\(.*\))?:?|[\w.$@\[\]]+\ :?=\ \S+)$""",
    re.VERBOSE,
)
# "Returns the size;", which ends like a line of code
_PROSE = re.compile(r"(?!.*( = |\{$))([A-Z][a-z]* (?!\w+[(;])|.*(\b[A-Za-z]+,? ){4})")


def _is_licence(head: str) -> bool:
    start = head[:_LICENCE_CHARACTERS]
    return bool(_LICENCE_HINT.search(start.lower()) and _LICENCE.search(start))


def _is_code(line: str) -> bool:
    return bool(_CODE_LINE.match(line)) and not _PROSE.match(line) and not line.startswith(("@", "\\"))


def _is_placeholder(summary: str, first_line: str, function_name: str) -> bool:
    # A comment may begin with its function's name, which may be TODO.
    begins_with_name = summary.startswith(f"{function_name} ")
    if not begins_with_name and _NOTE_TO_SELF.match(summary or first_line):
        return True
    return _TEMPLATE.match(summary or first_line) is not None


def reason_against(text: str, summary: str, function_name: str) -> Reason | None:
    """Why the first sentence, `summary`, of a comment's `text` is no summary. None if it is one."""
    word_count = count_words(summary)
    head = text[:READ_CHARACTERS].strip()
    first_line = head.partition("\n")[0].strip()
    if _INHERITED.match(head) or (word_count < 2 and _INHERITED.search(head)):
        return Reason.INHERITED
    if _is_licence(head):
        return Reason.LICENCE
    if _is_placeholder(summary, first_line, function_name):
        return Reason.PLACEHOLDER
    if _is_code(first_line):
        return Reason.COMMENTED_CODE
    is_title_below_rule = RULE.match(head) and word_count <= _MOST_TITLE_WORDS and not summary.endswith((".", "。"))
    if is_title_below_rule or _BANNER.match(first_line):
        return Reason.BANNER
    if _POINTER.match(summary):
        return Reason.CROSS_REFERENCE
    if not 1 <= word_count <= MAX_SUMMARY_WORDS or summary.rstrip("().") == function_name:
        return Reason.NO_SUMMARY
    return None
