"""From a model's lower-case tokens to a sentence as a person would write it."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from schemas.words import UNSPACED, UNSPACED_LETTERS, split_words

_MIN_USES = 5
_MAX_SPELLINGS = 20_000
_LONGEST_LOOP = 12
# `read_file` and `42` in `read_file(42)`, and each of `读`, `取` and `JSON` in `读取JSON`.
_WORD = re.compile(rf"[^\W{UNSPACED}]+|[{UNSPACED}]")
# `文` or `。`: a character of a script without spaces, or of its full-width punctuation.
_UNSPACED_CHARACTER = re.compile(rf"[{UNSPACED}\u3000-\u303f\uff00-\uffef]")
# `ก`: Thai and its neighbours have neither spaces between words nor a full stop.
_UNSPACED_LETTER = re.compile(f"[{UNSPACED_LETTERS}]")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "（": "）", "【": "】", "《": "》", "「": "」", "“": "”"}
_QUOTES = frozenset("\"'`")
# Follows a quote that opens, until the spaces have been set.
_OPENS = "\0"
_CLINGS_LEFT = frozenset(".,;:!?)]}%”，。、；：！？।؟")
_CLINGS_RIGHT = frozenset("@#$\\~")
_OPERATORS = frozenset("<>=!+-*/&|:.")
_WORD_JOINERS = frozenset("-/")
# What follows the apostrophe in `it's` or `we'll`.
_CONTRACTIONS = frozenset(["s", "t", "re", "ve", "ll", "d", "m"])
_STOPS = frozenset(".!?。！？।؟")
_PAUSES = frozenset(",;，、；：")
_ABBREVIATIONS = ("e.g.", "i.e.", "etc.", "vs.")
_LONGEST_ABBREVIATION_TOKENS = 4


def usual_spellings(summaries: Iterable[str]) -> dict[str, str]:
    """The words that authors mostly write with capitals, even inside a sentence, such as JSON and None."""
    # A summary's first word has a capital in any case.
    uses = Counter(word for summary in summaries for word in _WORD.findall(summary)[1:])
    commonest: dict[str, str] = {}
    for word, count in uses.most_common():
        if count >= _MIN_USES:
            commonest.setdefault(word.lower(), word)
    with_capitals = [(lower, word) for lower, word in commonest.items() if lower != word]
    return dict(with_capitals[:_MAX_SPELLINGS])


def _is_unspaced(text: str) -> bool:
    return _UNSPACED_CHARACTER.match(text) is not None


def _is_chinese_or_japanese(tokens: Sequence[str]) -> bool:
    """Such a sentence may hold names in Latin letters, and an English one may quote a few characters."""
    words = [token for token in tokens if token[0].isalpha()]
    unspaced = [word for word in words if _is_unspaced(word)]
    return bool(unspaced) and 2 * len(unspaced) >= len(words)


def _is_compound(name: str) -> bool:
    return len(split_words(name)) > 1


def _token_after(tokens: Sequence[str], index: int) -> str:
    """Empty at the end."""
    return tokens[index + 1] if index + 1 < len(tokens) else ""


def _is_phrase(tokens: list[str]) -> bool:
    """One Chinese character is none, since words such as 慢慢 double theirs."""
    if len(tokens) == 1 and (_is_unspaced(tokens[0]) or _UNSPACED_LETTER.match(tokens[0])):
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
        closes_innermost = token == _CLOSERS.get(innermost) or token + _OPENS == innermost
        if kept and _continues_contraction(kept[-1], token, _token_after(tokens, index)):
            kept[-1] += token
        elif closes_innermost:
            unclosed.pop()
            kept.append(token)
        elif token in _CLOSERS:
            unclosed.append(len(kept))
            kept.append(token)
        elif token in _QUOTES:
            unclosed.append(len(kept))
            kept.append(token + _OPENS)
        elif token not in _CLOSERS.values():
            kept.append(token)
    return [token for index, token in enumerate(kept) if index not in unclosed]


def _follows_sentence(tokens: Sequence[str], index: int, code: str) -> bool:
    """Whether a sentence ends before this token. A full stop may also stand in a name, a number or an abbreviation."""
    if index < 2 or tokens[index - 1] not in _STOPS or not tokens[index][0].isalpha():
        return False
    before_stop = tokens[index - 2]
    if tokens[index - 1] != ".":
        return before_stop[0].isalnum()
    is_dotted_name = f"{before_stop}.{tokens[index]}" in code or _token_after(tokens, index) in ("", ".", "(")
    is_initial = len(before_stop) == 1 and before_stop.isalpha()
    is_abbreviation = is_initial or before_stop in ("etc", "vs")
    is_ellipsis = before_stop == "."
    return not (is_dotted_name or is_abbreviation or is_ellipsis)


def _joins_words(tokens: Sequence[str], index: int) -> bool:
    """Whether this token is the `-` of `read - only`, or the `/` of `and / or`."""
    if index == 0 or tokens[index] not in _WORD_JOINERS:
        return False
    return tokens[index - 1][0].isalnum() and _token_after(tokens, index)[:1].isalpha()


def _is_glued(tokens: Sequence[str], index: int, code: str) -> bool:
    """Whether no space belongs before this token, which is not the first."""
    before = tokens[index - 1]
    token = tokens[index]
    after = _token_after(tokens, index)
    if _UNSPACED_LETTER.match(before) and _UNSPACED_LETTER.match(token):
        return True
    # Most authors set no space between Chinese and a name either.
    if _is_unspaced(before[-1]) or _is_unspaced(token):
        return True
    if token in _CLINGS_LEFT and (token, after) != ("!", "="):
        return True
    follows_opening = before in _CLOSERS or before.endswith(_OPENS)
    is_closing_quote = token in _QUOTES
    if follows_opening or is_closing_quote or before in _CLINGS_RIGHT:
        return True
    if token in ("(", "["):
        is_empty_pair = after == _CLOSERS[token]
        return is_empty_pair or (before[0].isalpha() and f"{before}{token}{after}" in code)
    if before == ".":
        recent = "".join(tokens[max(0, index - _LONGEST_ABBREVIATION_TOKENS) : index])
        return not (recent.endswith(_ABBREVIATIONS) or _follows_sentence(tokens, index, code))
    if before in _OPERATORS and token in _OPERATORS:
        is_minus_sign = token == "-" and after[:1].isdigit()
        return not is_minus_sign
    if before == "-" and token[0].isdigit():
        return True
    return _joins_words(tokens, index) or _joins_words(tokens, index - 1)


def _spellings_in_code(code: str, usual: Mapping[str, str]) -> dict[str, str]:
    """How the code first spells each name. A plain word that has a usual spelling keeps that."""
    spellings: dict[str, str] = {}
    for name in _WORD.findall(code):
        lower = name.lower()
        if lower not in spellings and (lower not in usual or _is_compound(name)):
            spellings[lower] = name
    return spellings


def _sentence_tokens(text: str) -> list[str]:
    """The tokens without loops and stray punctuation, and with a full stop. There are none if no word is left."""
    tokens = [token for token in text.split() if token.isprintable()]
    # Taking out a bracket can bring the two halves of a loop together.
    tokens = _without_loops(_balanced(_without_loops(tokens)))
    while tokens and tokens[0] in _CLINGS_LEFT:
        del tokens[0]
    while tokens and (tokens[-1] in _OPERATORS or tokens[-1] in _PAUSES):
        del tokens[-1]
    if not any(_WORD.match(token) for token in tokens):
        return []
    if tokens[-1] not in _STOPS and not _UNSPACED_LETTER.match(tokens[-1]):
        tokens.append("。" if _is_chinese_or_japanese(tokens) else ".")
    return tokens


def readable(text: str, code: str, usual: Mapping[str, str]) -> str:
    """`usual` spells every word that the model knows as prose. Other words are spelt as `code` has them."""
    in_code = _spellings_in_code(code, usual)
    lower_code = code.lower()
    tokens = _sentence_tokens(text)
    is_chinese_or_japanese = _is_chinese_or_japanese(tokens)
    pieces = []
    for index, token in enumerate(tokens):
        word = in_code.get(token) or usual.get(token, token)
        begins_sentence = index == 0 or _follows_sentence(tokens, index, lower_code)
        # An identifier such as `readFile` keeps its case. In a script without capitals, so does any name in the code.
        keeps_case = token in in_code and (is_chinese_or_japanese or _is_compound(word))
        if begins_sentence and not keeps_case:
            word = word[0].upper() + word[1:]
        if index > 0 and not _is_glued(tokens, index, lower_code):
            pieces.append(" ")
        pieces.append(word.rstrip(_OPENS))
    return "".join(pieces)
