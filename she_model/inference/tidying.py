"""A model's tokens without loops and stray punctuation."""

import re
from collections.abc import Sequence

from schemas.words import UNSPACED, UNSPACED_LETTERS

_LONGEST_LOOP = 12
# `read_file` and `42` in `read_file(42)`, and each of `读`, `取` and `JSON` in `读取JSON`.
WORD = re.compile(rf"[^\W{UNSPACED}]+|[{UNSPACED}]")
# `文` or `。`: a character of a script without spaces, or of its full-width punctuation.
_UNSPACED_CHARACTER = re.compile(rf"[{UNSPACED}\u3000-\u303f\uff00-\uffef]")
# `ก`: Thai and its neighbours have neither spaces between words nor a full stop.
UNSPACED_LETTER = re.compile(f"[{UNSPACED_LETTERS}]")
CLOSERS = {"(": ")", "[": "]", "{": "}", "（": "）", "【": "】", "《": "》", "「": "」", "“": "”"}
QUOTES = frozenset("\"'`")
# Follows a quote that opens, until the spaces have been set.
OPENS = "\0"
CLINGS_LEFT = frozenset(".,;:!?)]}%”，。、；：！？।؟")
# What cannot end a sentence. `C++`, `char *` and `Vec<T>` can.
_DANGLING = frozenset("<=!-/&|:.,;，、；：")
# What follows the apostrophe in `it's` or `we'll`.
_CONTRACTIONS = frozenset(["s", "t", "re", "ve", "ll", "d", "m", "th"])
STOPS = frozenset(".!?。！？।؟")


def is_unspaced(text: str) -> bool:
    return _UNSPACED_CHARACTER.match(text) is not None


def is_chinese_or_japanese(tokens: Sequence[str]) -> bool:
    """Such a sentence may hold names in Latin letters, and an English one may quote a few characters."""
    words = [token for token in tokens if token[0].isalpha()]
    unspaced = [word for word in words if is_unspaced(word)]
    return bool(unspaced) and 2 * len(unspaced) >= len(words)


def token_after(tokens: Sequence[str], index: int) -> str:
    """Empty at the end."""
    return tokens[index + 1] if index + 1 < len(tokens) else ""


def _is_phrase(tokens: list[str]) -> bool:
    """One Chinese character is none, since words such as 慢慢 double theirs."""
    if len(tokens) == 1 and (is_unspaced(tokens[0]) or UNSPACED_LETTER.match(tokens[0])):
        return False
    return any(token[0].isalpha() for token in tokens)


def _without_loops(tokens: list[str]) -> list[str]:
    """A phrase that follows itself is said once. `= =` and `) )` are no phrases."""
    kept: list[str] = []
    for token in tokens:
        kept.append(token)
        for size in range(1, min(_LONGEST_LOOP, len(kept) // 2) + 1):
            phrase = kept[-size:]
            phrase_before = kept[-2 * size : -size]
            if phrase == phrase_before and _is_phrase(phrase):
                del kept[-size:]
                break
    return kept


def _continues_contraction(before: str, token: str, after: str) -> bool:
    """Whether the token is the `'` or the `s` of `it ' s`."""
    if token == "'":
        return after in _CONTRACTIONS and before[0].isalnum()
    return token in _CONTRACTIONS and before.endswith("'") and before[0].isalnum()


def _balanced(tokens: list[str]) -> list[str]:
    """Without the brackets and quotes that have no partner. Apostrophes join their word."""
    kept: list[str] = []
    unclosed: list[int] = []  # Positions in `kept`.
    for index, token in enumerate(tokens):
        innermost = kept[unclosed[-1]] if unclosed else ""
        closes_innermost = token == CLOSERS.get(innermost) or token + OPENS == innermost
        closes_interval = innermost + token in ("[)", "(]") and kept[unclosed[-1] :].count(",") == 1
        if kept and _continues_contraction(kept[-1], token, token_after(tokens, index)):
            kept[-1] += token
        elif closes_innermost or closes_interval:
            unclosed.pop()
            kept.append(token)
        elif token in CLOSERS:
            unclosed.append(len(kept))
            kept.append(token)
        elif token in QUOTES:
            unclosed.append(len(kept))
            kept.append(token + OPENS)
        elif token not in CLOSERS.values():
            kept.append(token)
    return [token for index, token in enumerate(kept) if index not in unclosed]


def sentence_tokens(text: str) -> list[str]:
    """The tokens without loops and stray punctuation, and with a full stop. There are none if no word is left."""
    tokens = [token for token in text.split() if token.isprintable()]
    # Taking out a bracket can bring the two halves of a loop together.
    tokens = _without_loops(_balanced(_without_loops(tokens)))
    while tokens and tokens[0] in CLINGS_LEFT:
        del tokens[0]
    while tokens and tokens[-1] in _DANGLING:
        del tokens[-1]
    if not any(WORD.match(token) for token in tokens):
        return []
    if tokens[-1] not in STOPS and not UNSPACED_LETTER.match(tokens[-1]):
        tokens.append("。" if is_chinese_or_japanese(tokens) else ".")
    return tokens
