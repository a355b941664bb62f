"""How code and summaries are cut into words."""

import re
import unicodedata

# Chinese and Japanese have no spaces, so each character counts as a word.
UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# Thai, Lao, Burmese and Khmer have none either. Each of their letters is a token, with its marks.
UNSPACED_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_ANY_UNSPACED = UNSPACED + UNSPACED_LETTERS
# Accents and vowel signs, such as the second character of कि. Python's \w leaves them out.
_MARKS = "".join(chr(point) for point in range(0x300, 0x3100) if unicodedata.category(chr(point)).startswith("M"))
# 加 or ก
_UNSPACED_SCRIPT = re.compile(f"[{_ANY_UNSPACED}]")
# Any letter that is no ASCII capital, such as a or é
_LOWER = rf"[^\W\d_A-Z{UNSPACED}]"
# parse, HTTP, Header and 2 in parseHTTPHeader2
_CODE_WORD = re.compile(rf"[A-Z]+(?!{_LOWER})|[A-Z]?{_LOWER}+(?:[{_MARKS}]{_LOWER}*)*|\d+|[{UNSPACED}]")
# A letter or digit of a script with spaces, such as a or क
_SPACED = rf"[^\W{_ANY_UNSPACED}]"
# Each of the three tokens of "adds one."
_SUMMARY_TOKEN = re.compile(rf"{_SPACED}+(?:[{_MARKS}]{_SPACED}*)*|\S[{_MARKS}]*")
# Each of the two words of "Adds 1 item." or "加一"
_SUMMARY_WORD = re.compile(rf"[^\W\d{_ANY_UNSPACED}][^\s{_ANY_UNSPACED}]*|(?=\w)[{_ANY_UNSPACED}]")


def split_words(text: str) -> list[str]:
    """`parseHTTPHeader_v2` gives `parse http header v 2`."""
    return [word.lower() for word in _CODE_WORD.findall(unicodedata.normalize("NFC", text))]


def reference_of(summary: str) -> str:
    """The summary in lower case, with its punctuation split off."""
    return " ".join(_SUMMARY_TOKEN.findall(unicodedata.normalize("NFC", summary).lower()))


def count_words(summary: str) -> int:
    """Numbers and punctuation are no words. In a script without spaces, each letter is one."""
    return len(_SUMMARY_WORD.findall(summary))


def has_unspaced_script(text: str) -> bool:
    """Whether some of the text is in a script that puts no spaces between its words."""
    return _UNSPACED_SCRIPT.search(text) is not None
