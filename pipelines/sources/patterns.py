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
# How pathspec ends the expression for a name.
_OR_ANYTHING_BELOW = "(?:(?P<ps_d>/)|$)"


def _pattern(line: str, *, covers_contents: bool = True) -> GitIgnoreSpecPattern | None:
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # About sets such as [a||b].
            pattern = GitIgnoreSpecPattern(line)
            if pattern.regex and not covers_contents:
                pattern.regex = re.compile(pattern.regex.pattern.replace(_OR_ANYTHING_BELOW, "$"))
        if pattern.regex and line.replace("**/", "*").count("*") > _MAX_BACKTRACKING_STARS:
            options = re2.Options()
            options.log_errors = False
            pattern.regex = re2.compile(pattern.regex.pattern, options)
    except (ValueError, re.error, re2.error):
        return None
    return pattern


class IgnoreFile:
    """As in git, a pattern judges a path by itself: `!*/` lets a folder be entered, and frees nothing in it."""

    def __init__(self, file: Path) -> None:
        self._for_files: list[GitIgnoreSpecPattern] = []
        self._for_folders: list[GitIgnoreSpecPattern] = []
        for line in reversed(file.read_text(encoding="utf-8-sig", errors="replace").splitlines()):
            is_for_folders = line.rstrip().endswith("/")
            pattern = _pattern(line.rstrip()[:-1] if is_for_folders else line, covers_contents=False)
            # Git passes over a malformed pattern.
            if pattern is None or pattern.include is None:
                continue
            self._for_folders.append(pattern)
            if not is_for_folders:
                self._for_files.append(pattern)

    def verdict(self, path: str) -> bool | None:
        """Whether the last pattern that matches ignores `path`. A folder's path ends in a slash."""
        patterns = self._for_folders if path.endswith("/") else self._for_files
        name = path.removesuffix("/")
        return next((pattern.include for pattern in patterns if pattern.match_file(name)), None)


def exclusions(patterns: Sequence[str]) -> GitIgnoreSpec:
    if bad := [pattern for pattern in patterns if not _pattern(pattern)]:
        raise SheError(f"--exclude {bad[0]} is not a valid .gitignore pattern.")
    return GitIgnoreSpec(list(filter(None, map(_pattern, patterns))), backend="simple")
