"""Where the spaces go between a summary's tokens, and which of the tokens are code."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from she_model.inference.code_text import CodeText, is_compound, is_word
from she_model.inference.tidying import (
    CLINGS_LEFT,
    CLOSERS,
    OPENS,
    QUOTES,
    STOPS,
    UNSPACED_LETTER,
    is_unspaced,
    token_after,
)

_CLINGS_RIGHT = frozenset("@#$\\~")
_OPERATORS = frozenset("<>=!+-*/&|:.")
_ARGUMENT_BRACKETS = {"(": ")", "[": "]", "<": ">"}
_ABBREVIATIONS = ("e.g.", "i.e.", "etc.", "vs.", "...")
_LONGEST_ABBREVIATION_TOKENS = 4
# A summary is nearly always one sentence, so a stop before any other word is part of a name.
_SENTENCE_OPENERS = frozenset(
    ["the", "this", "that", "these", "it", "a", "an", "if", "when", "we", "you", "returns", "see", "note", "otherwise"]
)
# These are never the name before a dot or a bracket.
FUNCTION_WORDS = frozenset(
    ["a", "an", "the", "and", "or", "of", "in", "into", "to", "from", "for", "with", "by", "as", "on", "is", "if"]
)
# A hyphen before one of these is a dash.
_CLAUSE_OPENERS = frozenset(["it", "this", "we", "the", "these", "if", "see", "returns", "http", "https"])


def _are_plain_words(before: str, token: str) -> bool:
    """Most neighbours are, and need no more thought."""
    pair = before + token
    return pair.isalnum() and pair.isascii()


class Spacing:
    def __init__(self, tokens: Sequence[str], code: CodeText, usual: Mapping[str, str]) -> None:
        self._tokens = tokens
        self._code = code
        self._usual = usual
        # Positions of the tokens that have no space before them.
        self.glued: set[int] = set()
        # Positions of the tokens that are parts of a call, a dotted name or a type.
        self.in_expression: set[int] = set()
        # Positions of the tokens of a URL.
        self.in_address: set[int] = set()
        for index, token in enumerate(tokens):
            if index == 0 or _are_plain_words(tokens[index - 1], token):
                continue
            if self._is_glued(index):
                self.glued.add(index)
            if token in _ARGUMENT_BRACKETS:
                self._mark_arguments(index)
            elif token == ":" and tokens[index + 1 : index + 3] == ["/", "/"]:
                self._mark_address(index)
            elif token in ".:#-":
                self._mark_member(index)

    def follows_sentence(self, index: int) -> bool:
        """Whether a sentence ends before this token. A stop may also stand in a name, a number or an abbreviation."""
        tokens = self._tokens
        if index < 2 or tokens[index - 1] not in STOPS or not tokens[index][0].isalpha():
            return False
        before_stop = tokens[index - 2]
        if tokens[index - 1] != ".":
            return before_stop[0].isalnum()
        is_in_code = f"{before_stop}.{tokens[index]}" in self._code.lower
        if is_in_code or token_after(tokens, index) in ("", ".", "(") or self._follows_abbreviation(index):
            return False
        return tokens[index] in _SENTENCE_OPENERS or not tokens[index].isascii() or not is_word(before_stop)

    def _follows_abbreviation(self, index: int) -> bool:
        recent = self._tokens[max(0, index - _LONGEST_ABBREVIATION_TOKENS) : index]
        return any("".join(recent[start:]) in _ABBREVIATIONS for start in range(len(recent)))

    def _is_name(self, word: str) -> bool:
        """Whether it is an identifier rather than a word of prose."""
        if not is_word(word) or word.isdigit():
            return False
        return word not in self._usual or any(map(is_compound, [self._usual[word], *self._code.spellings(word)]))

    def _mark_member(self, index: int) -> None:
        """At the sign in `os.path`, `std::move`, `row_list->next` or `Kernel#load`."""
        tokens = self._tokens
        width = 2 if tokens[index : index + 2] in ([":", ":"], ["-", ">"]) else 1
        owner = tokens[index - 1]
        member_at = index + width
        if member_at >= len(tokens) or not is_word(tokens[member_at]) or (tokens[index] in ":-" and width == 1):
            return
        if tokens[index] == "." and member_at not in self.glued and not self._is_glued(member_at):
            return
        if owner in FUNCTION_WORDS or not (is_word(owner) or owner in ")>]"):
            return
        if tokens[index] in "#-" and not (self._is_name(owner) or self._is_name(tokens[member_at])):
            return
        self.glued.update(range(index, member_at + 1))
        self.in_expression.update(range(index - 1, member_at + 1))

    def _mark_address(self, colon: int) -> None:
        """A URL goes on until a word follows a word."""
        end = colon + 1
        for before, token in pairwise(self._tokens[colon:]):
            if token in ",;()" or token in QUOTES or (is_word(before) and is_word(token)):
                break
            end += 1
        self.glued.update(range(colon, end))
        self.in_address.update(range(colon - 1, end))

    def _closer_of_arguments(self, opener: int) -> int | None:
        """None if the brackets hold prose, in which a word follows a word."""
        tokens = self._tokens
        depth = 0
        for index in range(opener, len(tokens)):
            if index > opener and is_word(tokens[index - 1]) and is_word(tokens[index]):
                return None
            depth += (tokens[index] == tokens[opener]) - (tokens[index] == _ARGUMENT_BRACKETS[tokens[opener]])
            if depth == 0:
                return index
        return None

    def _mark_arguments(self, opener: int) -> None:
        """At the bracket in `repr(signal)`, `rows[0]` or `Vec<T>`."""
        tokens = self._tokens
        closer = self._closer_of_arguments(opener)
        if closer is None:
            return
        if tokens[opener] == "<":
            self.glued.update([opener + 1, closer])
        callee = tokens[opener - 1]
        if (
            not is_word(callee)
            or callee.isdigit()
            or callee in FUNCTION_WORDS
            or callee in ("return", "returns", "yield")
        ):
            return
        if tokens[opener + 1 : closer] == ["s"]:
            self.glued.add(opener)
            return
        is_whole_sentence = (opener, closer) == (1, len(tokens) - 2) and "," not in tokens
        is_generic = tokens[opener] == "<" and (len(tokens[opener + 1]) == 1 or bool(self._code.spellings(callee)))
        is_applied = (
            is_generic
            or is_whole_sentence
            or f"{callee}(" in self._usual
            or closer == opener + 1
            or len(callee) == 1
            or opener - 1 in self.in_expression
            or self._is_name(callee)
            or ("," in tokens[opener:closer] and callee + tokens[opener] in self._code.lower)
        )
        if is_applied:
            self.glued.add(opener)
            self.in_expression.update(range(opener - 1, closer + 1))
            for index in range(opener, closer):
                if tokens[index] == "=" and is_word(tokens[index - 1]):
                    self.glued.update([index, index + 1])

    def _joins_words(self, index: int) -> bool:
        """Whether this token is the `-` of `read - only`, or the `/` of `and / or`."""
        sign = self._tokens[index]
        if index == 0 or sign not in "-/":
            return False
        before = self._tokens[index - 1]
        after = token_after(self._tokens, index)
        if not (is_word(before) and is_word(after)) or self._begins_word(index):
            return False
        if f"{before} {sign} {after}" in self._code.lower:
            return False
        if sign == "/":
            return True
        if after.isdigit():
            is_acronym = self._usual.get(before, before).isupper() and len(before) > 1
            return before.isdigit() or is_acronym
        is_in_chain = token_after(self._tokens, index + 1) == "-"
        return is_in_chain or after not in _CLAUSE_OPENERS

    def _begins_word(self, index: int) -> bool:
        """Whether this token is the sign in `a .gem file`, `the :name`, `the -v option` or `of *size`."""
        sign = self._tokens[index]
        after = token_after(self._tokens, index)
        if index == 0 or sign not in ".:-*" or not after[:1].isalpha():
            return False
        before = self._tokens[index - 1]
        if sign == "-":
            return before == "the" and self._tokens[index - 2] != "-"
        if sign == ":":
            return before in ("a", "an", "the", "or", "and", ",")
        if sign == "*":
            return before == "(" or (before in FUNCTION_WORDS and before != "a")
        return before in FUNCTION_WORDS and after not in _SENTENCE_OPENERS

    def _is_glued(self, index: int) -> bool:
        """Whether no space belongs before this token, which is not the first, by the habits of prose."""
        before = self._tokens[index - 1]
        token = self._tokens[index]
        after = token_after(self._tokens, index)
        if UNSPACED_LETTER.match(before) and UNSPACED_LETTER.match(token):
            return True
        # Most authors set no space between Chinese and a name either.
        if is_unspaced(before[-1]) or is_unspaced(token) or self._begins_word(index - 1):
            return True
        if token in CLINGS_LEFT and (token, after) != ("!", "="):
            return not self._begins_word(index)
        follows_opening = before in CLOSERS or before.endswith(OPENS)
        is_closing_quote = token in QUOTES
        if follows_opening or is_closing_quote or before in _CLINGS_RIGHT:
            return True
        if token in ("(", "["):
            return after == CLOSERS[token]
        if before == ".":
            return not (self._follows_abbreviation(index) or self.follows_sentence(index))
        if before in _OPERATORS and token in _OPERATORS:
            is_minus_sign = token == "-" and after[:1].isdigit()
            return not is_minus_sign
        if before == "-" and token[0].isdigit():
            return f"{self._tokens[index - 2]} - {token}" not in self._code.lower
        return self._joins_words(index) or self._joins_words(index - 1)
