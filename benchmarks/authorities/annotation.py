"""Annotates a scratch copy of a folder, and asks the authority what harm that did."""

import difflib
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.authorities.comparison import Disagreement, matched
from benchmarks.authorities.ours import Found
from benchmarks.authorities.texts import words
from benchmarks.authorities.tools import Authority, Reading, consult, run
from pipelines.languages.styles import MACHINE_MARK

SECOND_COMMENT = "a comment on a documented function"
NEW_WARNING = "a new warning"


@dataclass
class Harm:
    written: int = 0
    disagreements: list[Disagreement] = field(default_factory=list)


def _lines(file: Path) -> list[str]:
    return [line.decode(errors="replace") for line in file.read_bytes().splitlines()]


def _insertions(before: Path, after: Path) -> Iterator[tuple[int, str]]:
    """Each new comment, with the line of the old file at which it went in."""
    new_lines = _lines(after)
    changes = difflib.SequenceMatcher(None, _lines(before), new_lines, autojunk=False).get_opcodes()
    for change, old_start, _, new_start, new_end in changes:
        text = "\n".join(new_lines[new_start:new_end])
        if change != "equal" and MACHINE_MARK in text:
            yield old_start + 1, text


def _owner(line: int, functions: list[Found], authority: Authority) -> Found:
    """A docstring follows the head of its function, and any other comment comes before it."""
    if authority.language == "python":
        return max((found for found in functions if found.line < line), key=lambda found: found.line)
    return min((found for found in functions if found.line >= line), key=lambda found: found.line)


def harm_between(folder: Path, copy: Path, ours: dict[str, list[Found]], before: Reading, authority: Authority) -> Harm:
    """`copy` is `folder` with comments added. They are found by a diff, since the tool may ignore a second comment."""
    harm = Harm()
    for path, functions in ours.items():
        counterparts = dict(matched(functions, before.functions[path]))
        for line, text in _insertions(folder / path, copy / path):
            harm.written += 1
            entry = counterparts[_owner(line, functions, authority)]
            if entry and words(entry.comment):
                second = Disagreement(SECOND_COMMENT, path, entry.line, entry.name, text, entry.comment)
                harm.disagreements.append(second)
    new_warnings = consult(copy, authority).warnings - before.warnings
    for path, message in new_warnings.elements():
        harm.disagreements.append(Disagreement(NEW_WARNING, path, 0, "", "", message))
    return harm


def harm_of_annotating(
    folder: Path, model: Path, ours: dict[str, list[Found]], before: Reading, authority: Authority
) -> Harm:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, folder.name)
        shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".git"), ignore_dangling_symlinks=True)
        she = str(Path(sys.executable).with_name("she"))
        options = ["--all", "--min-confidence", "0", "--write", "--language", authority.language]
        run([she, "annotate", str(copy), "--run", str(model.resolve()), *options], scratch)
        return harm_between(folder, copy, ours, before, authority)
