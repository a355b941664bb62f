"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

# What Markdown could act on: the `*` of `a*b`, the `_` of `_a` but not of `a_b`, and the `:` of `https://`.
_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)|:(?=//)")


def _character_reference(match: re.Match[str]) -> str:
    # Character references mean the same in every renderer, unlike backslashes.
    return f"&#{ord(match[0])};"


def text(value: object) -> str:
    """The value on one line, escaped. An integer gets commas between its thousands."""
    if isinstance(value, int):
        return f"{value:,}"
    one_line = " ".join(str(value).split())
    return _SYNTAX.sub(_character_reference, one_line)


def _table_line(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(text, cells))} |"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table in which every cell has gone through `text`."""
    rule = ["---"] * len(header)
    return "\n".join(_table_line(cells) for cells in [header, rule, *rows])
