"""Adds comments to a file, and checks by parsing it again that nothing else has changed."""

from collections.abc import Mapping
from typing import NamedTuple

from tree_sitter import Node

from pipelines.annotating.file_text import FileText
from pipelines.annotating.places import edit_at, place_for
from pipelines.languages.description import Language
from pipelines.languages.grammars import parse_leniently
from pipelines.languages.kinds import COMMENT
from pipelines.languages.styles import MACHINE_MARK
from pipelines.parsing.functions import Function
from pipelines.parsing.recovery import parse_file
from pipelines.parsing.rows import is_generated
from pipelines.rejection import Reason, Rejected

_MARK = MACHINE_MARK.encode()


class _Outline(NamedTuple):
    # Each node's depth and kind, with its text if it is a leaf.
    code: list[tuple[int, str, bytes]]
    # These include marked docstrings.
    comments: list[bytes]


def _is_comment(node: Node, language: Language) -> bool:
    """A docstring counts only if it has our mark. Any other is code, which must not change."""
    if node.is_extra and COMMENT.fullmatch(node.type):
        return True
    is_comment_in_code = language.is_comment_in_code
    return is_comment_in_code is not None and is_comment_in_code(node) and _MARK in (node.text or b"")


def _outline(source: bytes, language: Language) -> _Outline:
    root, source, _ = parse_leniently(language.without_ambiguity(source), language)
    outline = _Outline(code=[], comments=[])
    cursor = root.walk()
    depth = 0
    while node := cursor.node:
        if _is_comment(node, language):
            outline.comments.append(source[node.start_byte : node.end_byte])
        elif cursor.goto_first_child():
            outline.code.append((depth, node.type, b""))
            depth += 1
            continue
        else:
            outline.code.append((depth, node.type, source[node.start_byte : node.end_byte].strip()))
        while depth > 0 and not cursor.goto_next_sibling():
            cursor.goto_parent()
            depth -= 1
        if depth == 0:
            break
    return outline


def _only_gained_comments(before: bytes, after: bytes, language: Language) -> bool:
    old = _outline(before, language)
    new = _outline(after, language)
    # Each search consumes the iterator, so the old comments must still be in their order.
    unmatched = iter(new.comments)
    return old.code == new.code and all(comment in unmatched for comment in old.comments)


def _have_their_comments(before: list[Function], after: list[Function], summaries: Mapping[int, str]) -> bool:
    """Preprocessing must find the mark on each new comment, and read every other as it did."""
    if [function.name for function in before] != [function.name for function in after]:
        return False
    for number, function in enumerate(after):
        if number in summaries:
            if MACHINE_MARK not in function.comment:
                return False
        elif function.comment != before[number].comment:
            return False
    return True


def annotated(content: bytes, language: Language, summaries: Mapping[int, str]) -> list[bytes]:
    """What each line becomes. `summaries` are for the functions with these numbers, which must have a place for one."""
    file = FileText(content)
    functions = parse_file(file.source, language).functions
    edits = []
    for number, summary in summaries.items():
        place = place_for(functions[number], file, language)
        if place:
            edits.append(edit_at(place, summary, functions[number].name, language.style))
    new_lines = file.edited(edits)

    new_source = FileText(b"".join(new_lines)).source
    new_functions = parse_file(new_source, language).functions
    is_safe = (
        _have_their_comments(functions, new_functions, summaries)
        and is_generated(new_source) == is_generated(file.source)
        and _only_gained_comments(file.source, new_source, language)
    )
    if not is_safe:
        raise Rejected(Reason.WOULD_CHANGE)
    return new_lines
