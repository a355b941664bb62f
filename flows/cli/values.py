"""The kinds of value that options take: how each is read, and what a shell offers for it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, Token

from flows.cli import completion


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"must be a number, not {text}") from None


def _whole_number(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"must be a whole number, not {text}") from None


def _read_positive(_: type, tokens: Sequence[Token]) -> float:
    text = tokens[-1].value
    number = _number(text)
    if not 0 < number < math.inf:
        raise ValueError(f"must be above 0, not {text}")
    return number


def _read_count(_: type, tokens: Sequence[Token]) -> int:
    text = tokens[-1].value
    count = _whole_number(text)
    if count <= 0:
        raise ValueError(f"must be above 0, not {text}")
    return count


def _read_probability(_: type, tokens: Sequence[Token]) -> float:
    text = tokens[-1].value
    probability = _number(text)
    if not 0 <= probability <= 1:
        raise ValueError(f"must be from 0 to 1, not {text}")
    return probability


def _read_seeds(_: type, tokens: Sequence[Token]) -> tuple[int, ...]:
    return tuple(_whole_number(seed) for seed in tokens[-1].value.split(","))


Positive = Annotated[float, Parameter(converter=_read_positive, metavar="N")]
Count = Annotated[int, Parameter(converter=_read_count, metavar="N")]
Probability = Annotated[float, Parameter(converter=_read_probability, metavar="X")]
Seeds = Annotated[tuple[int, ...], Parameter(converter=_read_seeds, metavar="N,N", show_default=False)]

Flag = Annotated[bool, Parameter(show_default=False)]
File = Annotated[Path, Parameter(metavar="FILE")]
# A shell completes it as a path, but it arrives as the text that was typed: `Path` would mangle a URL or a glob.
Location = str | Path
FolderOrUrl = Annotated[Location, Parameter(metavar="DIR")]

ColumnName = Annotated[str, Parameter(metavar="NAME")]
LanguageName = Annotated[str, Parameter(completer=completion.languages, metavar="NAME")]
RunName = Annotated[str, Parameter(completer=completion.run_aliases, metavar="RUN")]
Patterns = Annotated[tuple[str, ...], Parameter(metavar="PATTERN", show_default=False)]
