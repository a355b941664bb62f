"""How a function's code spells the words of its summary."""

import re
from collections.abc import Sequence

from she_model.inference.tidying import OPENS, WORD

# `dF` in `readFile`, `PSe` in `HTTPServer`, and `d_` in `read_file`.
_SEAM = re.compile(r"[a-z\d][A-Z]|[A-Z]{2}[a-z]{2}|[^\W_]_|_[^\W_]")
_SHORTEST_PART = 3
# Authors set a space after these, whatever the code does.
_SEPARATORS = frozenset(",;")


def is_compound(name: str) -> bool:
    return _SEAM.search(name) is not None


def is_word(token: str) -> bool:
    return token[:1].isalnum() or token[:1] == "_"


class CodeText:
    def __init__(self, code: str) -> None:
        # The lower case of İ is two characters, which would shift all that follows.
        self._written = code.replace("İ", "I")
        self.lower = self._written.lower()
        self._spellings: dict[str, list[str]] = {}
        for name in dict.fromkeys(WORD.findall(code)):
            self._spellings.setdefault(name.lower(), []).append(name)

    def spellings(self, word: str) -> list[str]:
        """Of the whole names that are this word, in the code's order."""
        return self._spellings.get(word, [])

    def _is_between_names(self, at: int) -> bool:
        return at == 0 or not (is_word(self.lower[at - 1]) and is_word(self.lower[at : at + 1]))

    def _is_between_humps(self, at: int) -> bool:
        before = self._written[at - 1 : at]
        here = self._written[at : at + 1]
        if not (before.isalpha() and here.isalpha()):
            return True
        return here.isupper() and (before.islower() or self._written[at + 1 : at + 2].islower())

    def part_of_name(self, word: str) -> str | None:
        """`ThreadPool` for `threadpool`, if the code has `newThreadPoolTask`."""
        start = self.lower.find(word) if len(word) >= _SHORTEST_PART else -1
        while start >= 0:
            end = start + len(word)
            if self._is_between_humps(start) and self._is_between_humps(end):
                return self._written[start:end]
            start = self.lower.find(word, end)
        return None

    def _find(self, text: str, start: int) -> int:
        """Where the text next stands without cutting a name, or -1."""
        start = self.lower.find(text, start)
        while start >= 0 and not (self._is_between_names(start) and self._is_between_names(start + len(text))):
            start = self.lower.find(text, start + 1)
        return start

    def expression(self, tokens: Sequence[str], first: int) -> list[str]:
        """The most tokens from `first` that the code has with no space between them, as it spells them.

        They begin with a name, and end with another or a bracket, as `os.path` and `close()` do. Or there are none.
        """
        if tokens[first] not in self._spellings:
            return []
        found: list[str] = []
        run = [tokens[first]]
        start = 0
        for token in tokens[first + 1 :]:
            if token in _SEPARATORS or (is_word(token) and is_word(run[-1])):
                break
            run.append(token.rstrip(OPENS))
            start = self._find("".join(run), start)
            if start < 0:
                break
            if is_word(token) or (token in ")]" and (found or run[-2] in "([")):
                found = self._cut(start, run)
        return found

    def _cut(self, start: int, tokens: Sequence[str]) -> list[str]:
        pieces = []
        for token in tokens:
            pieces.append(self._written[start : start + len(token)])
            start += len(token)
        return pieces
