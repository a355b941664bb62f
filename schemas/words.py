"""How code and summaries are cut into words."""

import re
import unicodedata

# These scripts have no spaces, so each character counts as a word.
UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_LOWER = rf"[^\W\d_A-Z{UNSPACED}]"
_CODE_WORD = re.compile(rf"[A-Z]+(?!{_LOWER})|[A-Z]?{_LOWER}+|\d+|[{UNSPACED}]")
_SUMMARY_TOKEN = re.compile(rf"[^\W{UNSPACED}]+|\S")


def split_words(text: str) -> list[str]:
    """`parseHTTPHeader_v2` gives `parse http header v 2`."""
    return [word.lower() for word in _CODE_WORD.findall(unicodedata.normalize("NFC", text))]


def reference_of(summary: str) -> str:
    """The summary in lower case, with its punctuation split off."""
    return " ".join(_SUMMARY_TOKEN.findall(unicodedata.normalize("NFC", summary).lower()))
