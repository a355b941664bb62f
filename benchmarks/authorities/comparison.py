"""Sets our pairs of function and comment beside an authority's."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.authorities.ours import Found
from benchmarks.authorities.texts import words
from benchmarks.authorities.tools import Authority, Entry, Reading


class Disagreement(NamedTuple):
    kind: str
    path: str
    line: int
    name: str
    ours: str
    theirs: str


@dataclass
class Tally:
    pairs: int = 0
    agreed: int = 0
    # The authority's documented functions that have a body, and those of them for which we find the same comment.
    documented: int = 0
    found: int = 0
    # Our pairs that the tool cannot judge, by reason. They are not among `pairs`.
    left_out: Counter[str] = field(default_factory=Counter)
    disagreements: list[Disagreement] = field(default_factory=list)


def matched(ours: list[Found], theirs: list[Entry]) -> Iterator[tuple[Found | None, Entry | None]]:
    """Each function of a file once, with its counterpart if it has one.

    Tools differ on the line at which a function begins and on how an operator is named. So two are the same function if
    they have the same name and the tool's line lies within ours, or failing that if they are on the same line."""
    candidates = []
    for our_index, found in enumerate(ours):
        for their_index, entry in enumerate(theirs):
            if entry.line not in found.lines:
                continue
            names_differ = words(found.name) != words(entry.name)
            distance = abs(found.line - entry.line)
            if not names_differ or distance == 0:
                candidates.append((names_differ, not entry.body, distance, our_index, their_index))
    ours_left = dict(enumerate(ours))
    theirs_left = dict(enumerate(theirs))
    for *_, our_index, their_index in sorted(candidates):
        if our_index in ours_left and their_index in theirs_left:
            yield ours_left.pop(our_index), theirs_left.pop(their_index)
    yield from ((found, None) for found in ours_left.values())
    yield from ((None, entry) for entry in theirs_left.values())


def _kind(found: Found | None, entry: Entry | None) -> str:
    if found is None:
        return "we miss the function"
    if entry is None:
        return "the tool has no such function"
    ours = Counter(words(found.comment))
    theirs = Counter(words(entry.comment))
    if not ours:
        return "we miss the comment"
    if not theirs:
        return "the tool finds no comment"
    if ours < theirs:
        return "we take less"
    if ours > theirs:
        return "we take more"
    return "the comments differ"


def _reason_to_leave_out(found: Found, entry: Entry | None, unseen: list[range], authority: Authority) -> str:
    if entry is None and (not authority.lists_every_function or any(found.line in lines for lines in unseen)):
        return "unseen"
    tool_has_comment = entry is not None and words(entry.comment)
    if not tool_has_comment and not found.comment.startswith(authority.openers):
        return "plain"
    return ""


def compare(ours: dict[str, list[Found]], reading: Reading, authority: Authority) -> Tally:
    """A comment with no word in it counts as none, on either side."""
    tally = Tally()
    for path, functions in ours.items():
        for found, entry in matched(functions, reading.functions[path]):
            our_comment = found.comment if found else ""
            their_comment = entry.comment if entry else ""
            is_pair = bool(words(our_comment)) and not found.is_directive
            is_documented = bool(words(their_comment)) and entry.body
            if is_pair:
                reason = _reason_to_leave_out(found, entry, reading.unseen[path], authority)
                if reason:
                    tally.left_out[reason] += 1
                    continue
            agrees = words(our_comment) and words(their_comment) and authority.is_same(our_comment, their_comment)
            if is_pair:
                tally.pairs += 1
                if agrees:
                    tally.agreed += 1
            if is_documented:
                tally.documented += 1
                if agrees:
                    tally.found += 1
            if (is_pair or is_documented) and not agrees:
                function = found or entry
                kind = _kind(found, entry)
                disagreement = Disagreement(kind, path, function.line, function.name, our_comment, their_comment)
                tally.disagreements.append(disagreement)
    return tally
