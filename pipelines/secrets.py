"""Keys and tokens in strings and comments become a placeholder, so that no model learns to recite one."""

import re
from itertools import pairwise

PLACEHOLDER = "REDACTED"
SHORTEST = 16

_LONG_RUN = re.compile(r"[A-Za-z0-9+/_-]{20,}={0,2}")
_KNOWN_PREFIX = re.compile(r"(AKIA|ASIA)[A-Z0-9]{16}|(gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k_live_|AIza|eyJ)")
_HEX = re.compile(r"(?=[a-f-]*\d)(?=[\d-]*[a-f])[\da-f-]{32,}", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[\w.-]{1,64}:)[^\s/@{}$%\"']{4,128}(?=@)")
_NUMBER_AMONG_LETTERS = re.compile(r"[A-Za-z]\d+(?=[A-Za-z])")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def _is_random(run: str) -> bool:
    if _KNOWN_PREFIX.match(run) or _HEX.search(run[:200]):
        return True
    numbers = len(_NUMBER_AMONG_LETTERS.findall(run))
    if numbers >= max(5, len(run) / 8):
        return True
    if not numbers and len(run) < 32:  # Too short to tell from a name full of acronyms.
        return False
    pieces = list(_PIECE.finditer(run))
    # Words and paths change case or kind of character every few letters. Random text does so all the time.
    changes = sum(left.end() == right.start() for left, right in pairwise(pieces))
    in_words = sum(len(piece[0]) for piece in pieces if len(piece[0]) > 2 and _is_pronounceable(piece[0]))
    return changes >= len(run) / 8 and in_words < 0.55 * len(run)


def _is_pronounceable(piece: str) -> bool:
    return bool(re.search("[aeiouy]", piece, re.I)) and not re.search("[^aeiouy]{5}|[jqxz].{0,2}[jqxz]", piece, re.I)


def redact(text: str) -> str:
    if "://" in text:
        text = _URL_PASSWORD.sub(rf"\1{PLACEHOLDER}", text)
    return _LONG_RUN.sub(lambda run: PLACEHOLDER if _is_random(run[0]) else run[0], text)
