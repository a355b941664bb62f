"""A table of results as Markdown and as LaTeX."""

import re
from typing import Any, NamedTuple

from schemas.io import markdown

_LATEX_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}


class Table(NamedTuple):
    header: list[str]
    cells: list[list[str]]
    # The same rows for programs, with plain numbers.
    records: list[dict[str, Any]]
    note: str


def to_markdown(title: str, table: Table) -> str:
    return f"# {title}\n\n{markdown.table(table.header, table.cells)}\n\n{markdown.text(table.note)}\n"


def _latex(text: str) -> str:
    """A bracket or a star that begins a row would belong to the line break before it."""

    def escaped(match: re.Match[str]) -> str:
        sign = match[0]
        return (
            f"\\text{_LATEX_WORDS[sign]}{{}}"
            if sign in _LATEX_WORDS
            else f"{{{sign}}}"
            if sign in "[*"
            else f"\\{sign}"
        )

    return re.sub(r"[\\~^<>|&%$#_{}\[*]", escaped, " ".join(text.split()))


def to_latex(title: str, table: Table) -> str:
    header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (table.header, *table.cells))
    lines = [
        *(r"\begin{table}", r"\centering\small", rf"\caption{{{_latex(f'{title}. {table.note}')}}}"),
        *(rf"\begin{{tabular}}{{{'l' * len(table.header)}}}", r"\hline", header, r"\hline", *rows, r"\hline"),
        *(r"\end{tabular}", r"\end{table}"),
    ]
    return "\n".join(lines) + "\n"
