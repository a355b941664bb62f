"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def text(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    # Character references mean the same in every renderer, unlike backslashes.
    return re.sub(
        r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)|:(?=//)", lambda m: f"&#{ord(m[0])};", " ".join(str(value).split())
    )


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [map(text, header), ["---"] * len(header), *(map(text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
