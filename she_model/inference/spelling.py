"""From a model's lower-case tokens to a sentence as a person would write it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from schemas.words import reference_of
from she_model.inference.code_text import CodeText, is_compound, is_word
from she_model.inference.spacing import FUNCTION_WORDS, Spacing
from she_model.inference.tidying import OPENS, WORD, is_chinese_or_japanese, sentence_tokens

_MIN_USES = 2
_MIN_USES_IN_LANGUAGE = 10
_MIN_USES_OF_TERM = 4
_MIN_USES_OF_CAPITAL = 4
_SHARE_OF_CAPITAL = 0.65
_MAX_SPELLINGS = 20_000
_LONGEST_TERM_TOKENS = 5
# A word of prose that is this long, such as `configcache`, may be a name. A shorter one, such as `filename`, seldom is.
_SHORTEST_HIDDEN_NAME = 10
# `UTF-8`, `I/O`, `Node.js` or `C++`, between spaces or before a comma.
_TERM = re.compile(r"(?<![^\s(])[A-Za-z]\w*(?:(?:[-/.&]\w+){1,2}|\+\+|#)(?=[\s,)]|\.?$)", re.ASCII)
# `repr` and nothing in `repr(x)`, or `size` and a space in `size (bytes)`. The `(s)` of a plural is neither.
_BEFORE_BRACKET = re.compile(r"\b(\w+)( ?)\((?!s?\))")
# The start of `item` or `Error`, and not of `one`, `Euler` or `user`.
_VOWEL_SOUND = re.compile(r"(?!on[ec]|eu)[aeio][a-z]{2}|un(?!i|ary)[a-z]{2}|up", re.IGNORECASE)
# The start of `key`, `list` or `string`, and not of `hour`, `ndarray` or `SQL`.
_CONSONANT_SOUND = re.compile(r"(?i:[bcdgjkpqtvwz])|(?i:[flmnrs])[aeiouy][a-z]|[Ss][tcph][aeiour]|[Ff][lr][aeiou]")


def _agreed(uses: Counter[str], min_uses: int) -> dict[str, str]:
    """The spelling that authors agree on for each word, the most used first. Where they differ, it is lower case."""
    totals: Counter[str] = Counter()
    for written, count in uses.items():
        totals[written.lower()] += count
    agreed: dict[str, str] = {}
    for written, count in uses.most_common():
        lower = written.lower()
        if lower in agreed or totals[lower] < min_uses:
            continue
        # A stray capital on a plain word is common, and looks worse than a missing one.
        is_plain = written.istitle() and written.isalpha() and len(written) > 1
        is_doubtful = is_plain and (count < _MIN_USES_OF_CAPITAL or count < _SHARE_OF_CAPITAL * totals[lower])
        agreed[lower] = lower if is_doubtful else written
    return agreed


def usual_spellings(summaries: Iterable[tuple[str, str]]) -> dict[str, str]:
    """What authors mostly write otherwise than in plain lower case, from summaries with their languages.

    A key is a word (`json`), a word in one language (`python:true`), the tokens of a term (`utf - 8`), or a word that
    is called when a bracket follows it (`repr(`).
    """
    words: defaultdict[str, Counter[str]] = defaultdict(Counter)
    terms: Counter[str] = Counter()
    calls: Counter[str] = Counter()
    # A sentence that one project repeats is one author's habit.
    for summary, language in dict.fromkeys(summaries):
        # A summary's first word has a capital in any case.
        words[language].update(WORD.findall(summary)[1:])
        terms.update(_TERM.findall(summary, 1))
        for word, space in _BEFORE_BRACKET.findall(summary.lower()):
            calls[f"{word}("] += -1 if space else 1

    everywhere = _agreed(sum(words.values(), Counter()), _MIN_USES)
    with_capitals = [(lower, word) for lower, word in everywhere.items() if lower != word]
    spellings = dict(with_capitals[:_MAX_SPELLINGS])
    for language, uses in words.items():
        for lower, word in _agreed(uses, _MIN_USES_IN_LANGUAGE).items():
            if word != spellings.get(lower, lower):
                spellings[f"{language}:{lower}"] = word
    for term in _agreed(terms, _MIN_USES_OF_TERM).values():
        tokens = reference_of(term)
        if readable(f"see {tokens}", "", spellings) != f"See {term}.":
            spellings[tokens] = term
    return spellings | {call: call for call, lead in calls.items() if lead >= _MIN_USES}


def _term(tokens: Sequence[str], first: int, usual: Mapping[str, str]) -> list[str]:
    """The tokens of the longest usual term that begins here, as authors spell them. There may be none."""
    for end in range(min(first + _LONGEST_TERM_TOKENS, len(tokens)), first + 1, -1):
        if term := usual.get(" ".join(tokens[first:end])):
            return re.findall(r"\w+|\S", term)
    return []


def _fixed_spellings(tokens: Sequence[str], code: CodeText, usual: Mapping[str, str]) -> dict[int, list[str]]:
    """The runs of tokens that the code or the authors write as one, by their first position."""
    runs: dict[int, list[str]] = {}
    index = 0
    while index < len(tokens) - 1:
        run = []
        if is_word(tokens[index]) and not is_word(tokens[index + 1]):
            run = max(code.expression(tokens, index), _term(tokens, index, usual), key=len)
        if run:
            runs[index] = run
        # The last name of one run may begin the next.
        index += max(1, len(run) - 1)
    return runs


def _from_longer_name(word: str, code: CodeText) -> str | None:
    """`CronJobs` for `cronjobs`, if the code has `CronJob` or `listCronJobs`."""
    part = code.part_of_name(word)
    if part is None and word.endswith("s") and (singular := code.part_of_name(word[:-1])):
        part = f"{singular}s"
    # The `Disk` of `mountDisk` has its capital only as a hump, and the `SIZE` of `MAX_SIZE` only as a constant's part.
    if part is None:
        return None
    is_acronym = part.isupper() and f"_{word}" not in code.lower and f"{word}_" not in code.lower
    return part if is_acronym or is_compound(part) else None


def _spelt(word: str, usual_spelling: str | None, code: CodeText, is_code: bool) -> str:
    """`is_code` says that the word stands in an expression, where even `list` may be `List`."""
    in_code = code.spellings(word)
    if is_code and in_code:
        return in_code[0]
    if in_code == [word] and usual_spelling == word.title():
        return word
    if word in in_code and usual_spelling == word:
        return word
    if compounds := [name for name in in_code if is_compound(name)]:
        # Prose names a type more often than the variable or the constant that is named after it.
        return max(compounds, key=lambda name: (not name.isupper(), name[0].isupper()))
    if usual_spelling is None:
        return in_code[0] if in_code else _from_longer_name(word, code) or word
    if usual_spelling == word and len(word) >= _SHORTEST_HIDDEN_NAME:
        return _from_longer_name(word, code) or word
    # The `id` of `user.id` is no acronym.
    return word if is_code and usual_spelling.isupper() else usual_spelling


def _article(article: str, word: str) -> str:
    """A model chooses `a` or `an` before it copies the word. Where the sound is in doubt, its choice stands."""
    if word.lower() in FUNCTION_WORDS:
        return article
    if _VOWEL_SOUND.match(word):
        return "an"
    return "a" if _CONSONANT_SOUND.match(word) else article


def _words(
    tokens: Sequence[str], code: CodeText, spacing: Spacing, usual: Mapping[str, str], language: str
) -> list[str]:
    """Each token spelt by itself."""
    words = []
    for index, token in enumerate(tokens):
        if index in spacing.in_address or not is_word(token):
            words.append(token.rstrip(OPENS))
            continue
        word, apostrophe, ending = token.partition("'")
        usual_spelling = usual.get(f"{language}:{word}") or usual.get(word)
        words.append(_spelt(word, usual_spelling, code, index in spacing.in_expression) + apostrophe + ending)
        if index > 0 and tokens[index - 1] in ("a", "an") and code.spellings(word):
            words[index - 1] = _article(tokens[index - 1], words[index])
    return words


def readable(text: str, code: str, usual: Mapping[str, str], language: str = "") -> str:
    """`usual` spells every word that the model knows as prose. Other words are spelt as `code` has them."""
    tokens = sentence_tokens(text)
    code_text = CodeText(code)
    spacing = Spacing(tokens, code_text, usual)
    words = _words(tokens, code_text, spacing, usual, language)
    for first, run in _fixed_spellings(tokens, code_text, usual).items():
        words[first : first + len(run)] = run
        spacing.glued.update(range(first + 1, first + len(run)))

    has_capitals = not is_chinese_or_japanese(tokens)
    pieces = []
    for index, word in enumerate(words):
        if index == 0 or spacing.follows_sentence(index):
            # `readFile` and `repr(x)` keep their case. In a script without capitals, so does any name in the code.
            is_name = index in spacing.in_expression or is_compound(word)
            if not is_name and (has_capitals or word not in code_text.spellings(tokens[index])):
                word = word[0].upper() + word[1:]
        if index > 0 and index not in spacing.glued:
            pieces.append(" ")
        pieces.append(word)
    return "".join(pieces)
