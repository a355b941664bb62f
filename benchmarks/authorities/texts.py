"""Whether two texts are the same comment. Only letters and digits count, which leaves out every kind of marker."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Callable

Comparison = Callable[[str, str], bool]

# The "max" and "size" of "/** max_size */"
_WORD = re.compile(r"[^\W_]+")
# Ruby's "=begin" and "=end", the only markers that are words
_WORDY_MARKER = re.compile(r"^=(begin|end)\b.*", re.MULTILINE)
# What Doxygen obeys and does not print: "\ingroup doors", "\ref open", "@param[in]", "@brief", "<tt>" and "&lt;"
_DOXYGEN_MARKUP = re.compile(
    r"[\\@](ingroup|fn|relates|relatesalso|memberof|anchor)\b.*|[\\@]ref\s+[\w:.]+|[\\@]param\s*\[[\w, ]+\]"
    r"|[\\@]code\{.*?\}|[\\@][a-z]+|</?[a-zA-Z]+( [^<>]*)?/?>|&\w+;"
)


def words(text: str) -> list[str]:
    return _WORD.findall(_WORDY_MARKER.sub("", text))


def same_words(ours: str, theirs: str) -> bool:
    return words(ours) == words(theirs)


def same_as_literal(ours: str, theirs: str) -> bool:
    """A docstring's prefix and escapes are markers too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(f"({ours})")
    except (SyntaxError, ValueError):
        return same_words(ours, theirs)
    return isinstance(value, str) and same_words(value, theirs)


def same_as_rendered(ours: str, theirs: str) -> bool:
    """Doxygen reorders a comment, spells out its links, and joins it to that of another declaration. So each word
    of ours must be in its text, and each word of its first paragraph in ours."""
    printed = Counter(words(_DOXYGEN_MARKUP.sub(" ", ours)))
    first_paragraph, _, _ = theirs.partition("\n\n")
    return printed <= Counter(words(theirs)) and Counter(words(first_paragraph)) <= Counter(words(ours))
