"""Finds where a text's first sentence ends."""

# ruff: noqa: RUF003 - the examples hold the very characters that the patterns match.

import re

from schemas.words import UNSPACED

_LONGEST_ABBREVIATION = 12
# The end of "Adds one.", "adds one .", "加一。", "加一.再" or "एक जोड़ें।", but not a dot of "1.5" or "and so on..."
_SENTENCE_END = re.compile(
    rf"""[。．｡！？।؟۔](?!(?<=\d．)\d)[”」』]?
      | (?<![.\s])[.!?]["')]?(?=\s|$)
      | (?<=\s)\.(?=\s|$)
      | (?<=[{UNSPACED}])[.!?](?=[{UNSPACED}])""",
    re.VERBOSE,
)
# The end of "a number, e.g." or "список, т. е.", which never ends a sentence
_ABBREVIATION = re.compile(
    r"""\b(e\.?\s?g|i\.?\s?e|vs|cf|viz|resp|approx|incl|esp|w\.r\.t|a\.k\.a|aka|et\ al|fig|eq|sec|dr|mr|u\.s
      | т\.\s?[екн]|напр|см|z\.\s?b|d\.\s?h|bzw|ggf|vgl|p\.\s?ej|p\.\s?ex)\.$""",
    re.VERBOSE | re.IGNORECASE,
)
# The end of "the max.", "at 9 a.m." or "и т. д.", which ends a sentence unless a small letter or a number follows
_POSSIBLE_ABBREVIATION = re.compile(
    r"""\b(etc|max|min|std|avg|abs|no|nr|num|alt|est|excl|ext|freq|coeff?|prob|pos|neg|orig|prev|temp|misc|dept
      | ref|ver|vol|ch|pp|inc|ltd|corp|wrt|ca|usw|макс|мин|др|стр|[^\W\d]\.\s?[^\W\d])\.$""",
    re.VERBOSE | re.IGNORECASE,
)
# "т. е." or "z. B.", from its first letter
_SPACED_INITIALS = re.compile(r"\b[^\W\d]\. ([^\W\d]|ej|ex)\.")
# The end of "加一：" or "加一，", where the line was cut
_DANGLING_PUNCTUATION = re.compile(rf"[：，；、]+$|(?<=[{UNSPACED}])[:,;]$")


def _is_inside(brackets: str, before: str, after: str) -> bool:
    opener = brackets[0]
    closer = brackets[1]
    return before.count(opener) > before.count(closer) and closer in after


def _goes_on(text: str, stop: re.Match[str]) -> bool:
    """Whether the sentence goes on after what looks like its end."""
    before = text[: stop.end()]
    after = text[stop.end() :].lstrip()
    if not after:
        return False
    if any(_is_inside(brackets, before, after) for brackets in ("()", "（）", "“”", "「」")):
        return True
    if stop[0].startswith(("!", "?")):
        return after[0].islower()
    last_word_start = max(0, len(before) - _LONGEST_ABBREVIATION)
    if _ABBREVIATION.search(before, last_word_start) or _SPACED_INITIALS.match(text, max(0, stop.start() - 1)):
        return True
    if _POSSIBLE_ABBREVIATION.search(before, last_word_start):
        return after[0].islower() or after[0].isdigit()
    return False


def up_to_sentence_end(text: str) -> str:
    """The first sentence of a text whose words are parted by single spaces."""
    for stop in _SENTENCE_END.finditer(text):
        if not _goes_on(text, stop):
            return text[: stop.end()]
    return _DANGLING_PUNCTUATION.sub("", text).rstrip()
