"""How a summary begins: with the function's name in Go, and without it elsewhere.

A model that has learnt from several languages mixes their habits.
"""

import re

from pipelines.languages.verbs import THIRD_PERSONS, VERBS, third_person
from schemas.words import UNSPACED, split_words

_ARTICLES = frozenset(["a", "an", "the"])
# A word that stands before one of these is seldom a noun.
_OBJECT_OPENERS = _ARTICLES | {"all", "any", "each", "every", "its", "this", "these", "whether", "if", "true"}
_VERB_FORMS = VERBS | THIRD_PERSONS
_AUXILIARIES = frozenset(["is", "has", "can", "may", "must", "should", "will"])
# What begins a noun phrase that says what the function is or gives, or a participle that says how it is used.
_TAKE_IS = _ARTICLES | {"true", "called", "invoked", "used", "like", "same", "similar", "equivalent"}
# ` - ` in `read_all - reads`, and `: ` in `read_all: reads`.
_SEPARATOR = re.compile(r"\s+(?:--?|[–—])\s+|\s*:\s+|\s*：")
# `This function ` in `This function returns`.
_SELF_REFERENCE = re.compile(r"(?:(?:this|the) (?:function|method)|this|it) ", re.IGNORECASE)
# `NewReader` or `new_reader`, and neither `Reader` nor `URLs`.
_COMPOUND_NAME = re.compile(r"\w*(?:[a-z][A-Z]|[A-Z]{2}[a-z]{2}|[^\W_]_)\w*")
# `Returns`, `a` or `read-only`, and none of `JSON`, `readFile`, `os.path` and `repr(x)`.
_PLAIN_WORD = re.compile(r"(?:[Aa]|[A-Za-z][a-z'-]+)[.,:]?(?: |$)")
# `s` in `Returns`, `'` in `size's`, `-` in `read-only` and `.` in `os.path`, where a name has not ended yet.
_NAME_GOES_ON = re.compile(rf"[^\W{UNSPACED}]|[-'./]\w")


def _recased(text: str, capital: bool) -> str:
    """A first word such as `JSON` or `readFile` keeps its case."""
    if not _PLAIN_WORD.match(text):
        return text
    return (text[0].upper() if capital else text[0].lower()) + text[1:]


def _first_words(text: str) -> tuple[str, str]:
    """In lower case, and empty where the text has ended."""
    first, second, *_ = [*text.lower().split(maxsplit=2), "", ""]
    return first, second


def _begins_with_verb(text: str) -> bool:
    """Whether it goes on from a subject, even if the first word could be a plural, as `lists` or `updates` could."""
    first, second = _first_words(text)
    if first == "is":
        return second in _TAKE_IS
    return first == "returns" or (first in THIRD_PERSONS and second in _OBJECT_OPENERS)


def _could_follow_subject(text: str) -> bool:
    first, second = _first_words(text)
    return first in THIRD_PERSONS or first in _AUXILIARIES or (first.endswith("s") and second in _ARTICLES)


def _after_name(text: str, name: str) -> str | None:
    """What follows the name and any `()`, if the text begins with it in any case."""
    if not name or text[: len(name)].lower() != name.lower() or _NAME_GOES_ON.match(text, len(name)):
        return None
    return text[len(name) :].removeprefix("()")


def _after_words_of_name(text: str, name: str) -> str | None:
    """What follows `read all` for the name `ReadAll`."""
    return _after_name(text, " ".join(split_words(name)))


def _without_echo(text: str, name: str) -> str:
    """The name goes where it is a label or the subject. `Close the file` is no echo of `close`."""
    after_name = _after_name(text, name)
    rest = _after_words_of_name(text, name) if after_name is None else after_name
    if rest is None:
        return text
    separator = _SEPARATOR.match(rest) if after_name else None
    rest = rest[separator.end() :] if separator else rest.lstrip()
    is_no_prose = after_name is not None and _COMPOUND_NAME.fullmatch(name) is not None
    is_subject = _begins_with_verb(rest) or (is_no_prose and _first_words(rest)[0] in _VERB_FORMS)
    is_repeated = _after_name(rest, name) is not None
    return _without_echo(rest, name) if rest and (separator or is_subject or is_repeated) else text


def _without_other_subject(text: str, name: str) -> str:
    """Without `This function`, or the name of another function that a model took for this one's."""
    if reference := _SELF_REFERENCE.match(text):
        rest = text[reference.end() :]
        return rest if _could_follow_subject(rest) else text
    first, _, rest = text.partition(" ")
    if _COMPOUND_NAME.fullmatch(first):
        return rest if _could_follow_subject(rest) else text
    verb, following = _first_words(rest)
    if first.lower() in split_words(name) and verb.endswith("s") and following in _ARTICLES:
        return rest
    is_adverb = first.endswith("ly") or first.lower() in ("always", "never", "also", "just")
    return rest if verb == "returns" and first.isalpha() and not is_adverb else text


def _as_predicate(text: str) -> str:
    """`Create and return a list` gives `creates and returns a list`, and `The size` gives `is the size`."""
    words = _recased(text, capital=False).split(" ")
    if words[0] in _TAKE_IS:
        return " ".join(["is", *words])
    if words[0] == "whether":
        return " ".join(["reports", *words])
    verb_at = 1 if words[0].endswith("ly") and words[0] not in VERBS else 0
    verb, following = _first_words(" ".join(words[verb_at:]))
    # `List of users` and `Set of keys` begin with a noun.
    if verb not in VERBS or following == "of":
        return " ".join(words)
    words[verb_at] = third_person(verb)
    second_verb_at = verb_at + 2
    if following in ("and", "or") and second_verb_at < len(words) and words[second_verb_at] in VERBS:
        words[second_verb_at] = third_person(words[second_verb_at])
    return " ".join(words)


def with_name(summary: str, name: str) -> str:
    """`Return the size.` and `Size returns the size.` give `size returns the size.`"""
    if not summary or not name:
        return summary
    text = _without_echo(summary, name)
    rest = _after_name(text, name)
    is_imperative = rest is not None and name.lower() in VERBS and _first_words(rest)[0] in _OBJECT_OPENERS
    if rest is None or is_imperative:
        return f"{name} {_as_predicate(_without_other_subject(text, name))}"
    verb, following = _first_words(rest)
    if verb in VERBS and following in _OBJECT_OPENERS:
        return f"{name} {_as_predicate(rest.lstrip())}"
    return name + rest


def without_name(summary: str, name: str) -> str:
    """`read_all - reads it.` and `read_all reads it.` give `Reads it.`"""
    text = _without_echo(summary, name)
    if text == summary:
        return summary
    return _recased(text.removeprefix("is "), capital=True)
