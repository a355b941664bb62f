"""Patterns in the syntax of `.gitignore`."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import re2
from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from schemas.errors import SheError

# `re` is the quicker one, but its time can grow as a name's length to the power of the stars.
_MAX_BACKTRACKING_STARS = 2


def _pattern(line: str) -> GitIgnoreSpecPattern | None:
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # About sets such as [a||b].
            pattern = GitIgnoreSpecPattern(line)
        if pattern.regex and line.replace("**/", "*").count("*") > _MAX_BACKTRACKING_STARS:
            options = re2.Options()
            options.log_errors = False
            pattern.regex = re2.compile(pattern.regex.pattern, options)
    except (ValueError, re.error, re2.error):
        return None
    return pattern


def _spec(lines: Sequence[str]) -> GitIgnoreSpec:
    return GitIgnoreSpec(list(filter(None, map(_pattern, lines))), backend="simple")


def read_gitignore(file: Path) -> GitIgnoreSpec:
    """Git passes over a malformed pattern."""
    return _spec(file.read_text(encoding="utf-8-sig", errors="replace").splitlines())


def exclusions(patterns: Sequence[str]) -> GitIgnoreSpec:
    if bad := [pattern for pattern in patterns if not _pattern(pattern)]:
        raise SheError(f"--exclude {bad[0]} is not a valid .gitignore pattern.")
    return _spec(patterns)
