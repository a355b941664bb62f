"""From a model's lower-case tokens to a sentence as a person would write it."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from schemas.words import UNSPACED, split_words

_MIN_USES = 5
_MAX_SPELLINGS = 20_000
_LONGEST_LOOP = 12
_WORD = re.compile(r"\w+")
_IS_UNSPACED = re.compile(rf"[{UNSPACED}\u3000-\u303f\uff00-\uffef]").match
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_QUOTES = frozenset("\"'`")
# Follows a quote that opens, until the spaces have been set.
_OPENS = "\0"
_CLINGS_LEFT = frozenset(".,;:!?)]}%")
_OPERATORS = frozenset("<>=!+-*/&|:.")
_CONTRACTIONS = frozenset(["s", "t", "re", "ve", "ll", "d", "m"])
_STOPS = frozenset(".!?。！？")


def usual_spellings(summaries: Iterable[str]) -> dict[str, str]:
    """The words that authors mostly write with capitals, even inside a sentence, such as JSON and None."""
    uses = Counter(word for summary in summaries for word in _WORD.findall(summary)[1:])
    commonest: dict[str, str] = {}
    for word, count in uses.most_common():
        if count >= _MIN_USES:
            commonest.setdefault(word.lower(), word)
    return dict([(lower, word) for lower, word in commonest.items() if lower != word][:_MAX_SPELLINGS])


def _without_loops(tokens: list[str]) -> list[str]:
    """A phrase that follows itself is said once. `= =` and `) )` are no phrases."""
    kept: list[str] = []
    for token in tokens:
        kept.append(token)
        for size in range(1, min(_LONGEST_LOOP, len(kept) // 2) + 1):
            phrase = kept[-size:]
            if phrase == kept[-2 * size : -size] and any(
                word[0].isalpha() and not _IS_UNSPACED(word) for word in phrase
            ):
                del kept[-size:]
                break
    return kept


def _balanced(tokens: list[str]) -> list[str]:
    """Without the brackets and quotes that have no partner. Apostrophes join their word."""
    kept: list[str] = []
    unclosed: list[int] = []
    for index, token in enumerate(tokens):
        innermost = kept[unclosed[-1]] if unclosed else ""
        begins_contraction = token == "'" and not _CONTRACTIONS.isdisjoint(tokens[index + 1 : index + 2])
        if (
            kept
            and kept[-1][0].isalnum()
            and (begins_contraction or (token in _CONTRACTIONS and kept[-1].endswith("'")))
        ):
            kept[-1] += token
        elif token == _CLOSERS.get(innermost) or token + _OPENS == innermost:
            unclosed.pop()
            kept.append(token)
        elif token in _CLOSERS or token in _QUOTES:
            unclosed.append(len(kept))
            kept.append(token if token in _CLOSERS else token + _OPENS)
        elif token not in _CLOSERS.values():
            kept.append(token)
    return [token for index, token in enumerate(kept) if index not in unclosed]


def _begins_sentence(tokens: Sequence[str], index: int, code: str) -> bool:
    """A full stop may also stand inside a name, a number or an abbreviation."""
    if index < 2 or tokens[index - 1] not in _STOPS or not tokens[index][0].isalpha():
        return False
    before = tokens[index - 2]
    if tokens[index - 1] != ".":
        return before[0].isalnum()
    is_name = f"{before}.{tokens[index]}" in code or tokens[index + 1 : index + 2] in ([], ["."], ["("])
    return not (is_name or (len(before) == 1 and before.isalpha()) or before in ("etc", "vs", "."))


def _is_glued(tokens: Sequence[str], index: int, code: str) -> bool:
    """Whether no space belongs before this token."""
    before, token = tokens[index - 1], tokens[index]
    after = tokens[index + 1] if index + 1 < len(tokens) else ""
    if token in _CLINGS_LEFT and (token, after) != ("!", "="):
        return True
    if before in _CLOSERS or before.endswith(_OPENS) or token in _QUOTES or before in ("@", "#", "$", "\\", "~"):
        return True
    if token in ("(", "["):
        return after == _CLOSERS[token] or (before[0].isalpha() and f"{before}{token}{after}" in code)
    if before == ".":
        ends_abbreviation = "".join(tokens[max(0, index - 4) : index]).endswith(("e.g.", "i.e.", "etc.", "vs."))
        return not (ends_abbreviation or _begins_sentence(tokens, index, code))
    if before in _OPERATORS and token in _OPERATORS:
        return not (token == "-" and after[:1].isdigit())
    if before == "-" and token[0].isdigit():
        return True
    joins_words = (token in ("-", "/") and before[0].isalnum() and after[:1].isalpha()) or (
        before in ("-", "/") and index > 1 and tokens[index - 2][0].isalnum() and token[0].isalpha()
    )
    return joins_words or bool(_IS_UNSPACED(before[-1]) and _IS_UNSPACED(token))


def readable(text: str, code: str, usual: Mapping[str, str]) -> str:
    """`usual` spells every word that the model knows as prose. Other words are spelt as `code` has them."""
    own: dict[str, str] = {}
    for name in _WORD.findall(code):
        if name.lower() not in own and (name.lower() not in usual or len(split_words(name)) > 1):
            own[name.lower()] = name
    tokens = _without_loops(_balanced(_without_loops([token for token in text.split() if token.isprintable()])))
    while tokens and tokens[0] in _CLINGS_LEFT:
        del tokens[0]
    while tokens and (tokens[-1] in _OPERATORS or tokens[-1] in ",;"):
        del tokens[-1]
    if not any(_WORD.match(token) for token in tokens):
        return ""
    if tokens[-1] not in _STOPS:
        tokens.append("。" if _IS_UNSPACED(tokens[-1][-1]) else ".")
    pieces, lower_code = [], code.lower()
    for index, token in enumerate(tokens):
        word = own.get(token) or usual.get(token, token)
        if (not index or _begins_sentence(tokens, index, lower_code)) and not (token in own and split_words(word)[1:]):
            word = word[0].upper() + word[1:]
        pieces.append(" " * (index > 0 and not _is_glued(tokens, index, lower_code)) + word.rstrip(_OPENS))
    return "".join(pieces)
