"""A table of results as Markdown and as LaTeX."""

import re
from typing import Any, NamedTuple

from schemas.io import markdown

_LATEX_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
# The `%` and the `_` in `95% of get_name`.
_LATEX_SIGN = re.compile(r"[\\~^<>|&%$#_{}\[*]")


class Table(NamedTuple):
    header: list[str]
    cells: list[list[str]]
    # The same rows for programs, with plain numbers.
    records: list[dict[str, Any]]
    note: str


def to_markdown(title: str, table: Table) -> str:
    return f"# {title}\n\n{markdown.table(table.header, table.cells)}\n\n{markdown.text(table.note)}\n"


def _escaped_sign(match: re.Match[str]) -> str:
    sign = match[0]
    if sign in _LATEX_WORDS:
        return rf"\text{_LATEX_WORDS[sign]}{{}}"
    if sign in "[*":  # At the start of a row, these would belong to the line break before it.
        return f"{{{sign}}}"
    return f"\\{sign}"


def _latex(text: str) -> str:
    return _LATEX_SIGN.sub(_escaped_sign, " ".join(text.split()))


def _latex_row(cells: list[str]) -> str:
    return " & ".join(_latex(cell) for cell in cells) + r" \\"


def to_latex(title: str, table: Table) -> str:
    caption = _latex(f"{title}. {table.note}")
    alignments = "l" * len(table.header)
    rows = [_latex_row(cells) for cells in table.cells]
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\hline",
        _latex_row(table.header),
        r"\hline",
        *rows,
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
