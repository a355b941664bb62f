"""How code and summaries are cut into words."""

import re
import unicodedata

# These scripts have no spaces, so each character counts as a word.
UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
# Thai, Lao, Burmese and Khmer have none either, but their characters are letters.
_UNSPACED_SCRIPT = re.compile(f"[{UNSPACED}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")
# Any letter that is no ASCII capital, such as a or é
_LOWER = rf"[^\W\d_A-Z{UNSPACED}]"
# parse, HTTP, Header and 2 in parseHTTPHeader2
_CODE_WORD = re.compile(rf"[A-Z]+(?!{_LOWER})|[A-Z]?{_LOWER}+|\d+|[{UNSPACED}]")
# Each of the three tokens of "adds one."
_SUMMARY_TOKEN = re.compile(rf"[^\W{UNSPACED}]+|\S")


def split_words(text: str) -> list[str]:
    """`parseHTTPHeader_v2` gives `parse http header v 2`."""
    return [word.lower() for word in _CODE_WORD.findall(unicodedata.normalize("NFC", text))]


def reference_of(summary: str) -> str:
    """The summary in lower case, with its punctuation split off."""
    return " ".join(_SUMMARY_TOKEN.findall(unicodedata.normalize("NFC", summary).lower()))


def has_unspaced_script(text: str) -> bool:
    """Whether some of the text is in a script that puts no spaces between its words."""
    return _UNSPACED_SCRIPT.search(text) is not None
