"""Walks a source folder: which files to read, which repository each belongs to, and what is skipped."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from pipelines.languages.catalogue import language_of_file
from pipelines.rejection import Reason
from pipelines.sources.patterns import exclusions, read_gitignore
from schemas.files import WORKSPACE_MARKER

_VENDORED = re.compile(
    r"node_modules|bower_components|(site|dist)-packages|_?vendor(ed)?|(third|3rd)[-_]?party|\.(tox|nox|eggs|yarn)",
    re.IGNORECASE,
)
_GENERATED = re.compile(
    r"([.-](min|bundle)\.m?js|_pb2(_grpc)?\.py|\.pb\.(go|cc|h)|\.(g|designer|generated)\.cs)$", re.I
)
_NOT_CODE = {".git", ".hg", ".svn", "__pycache__"}


class Found(NamedTuple):
    """A file, or with a `reason`, a file or a whole folder that is skipped."""

    location: str
    repo: str
    path: str
    reason: Reason | None = None


class _Scope(NamedTuple):
    repo: str
    # From the repository's root, with a closing slash.
    prefix: str
    # Each .gitignore in force, outermost first, with the length of its own prefix.
    ignores: tuple[tuple[int, GitIgnoreSpec], ...] = ()

    def entering(self, folder: Path) -> "_Scope":
        file = folder / ".gitignore"
        if not file.is_file():
            return self
        return self._replace(ignores=(*self.ignores, (len(self.prefix), read_gitignore(file))))

    def ignores_path(self, path: str) -> bool:
        verdicts = (spec.check_file(_printable(path[start:])).include for start, spec in reversed(self.ignores))
        return next((verdict for verdict in verdicts if verdict is not None), False)


def _enclosing_scope(root: Path) -> _Scope | None:
    """The repository above `root`, unless it ignores `root`, which is then no part of it."""
    top = next((folder for folder in root.parents if (folder / ".git").exists()), None)
    if top is None:
        return None
    scope, folder = _Scope(top.name, ""), top
    for name in root.relative_to(top).parts:
        scope = scope.entering(folder)
        scope, folder = scope._replace(prefix=f"{scope.prefix}{name}/"), folder / name
        if scope.ignores_path(scope.prefix):
            return None
    return scope


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def locate_files(root: Path, files: Sequence[Path], repo: str, exclude: Sequence[str]) -> Iterator[Found]:
    """Files that the user named or matched with a glob, which only their own `exclude` can skip."""
    excluded = exclusions(exclude)
    for file in files:
        scope, below_root = _enclosing_scope(file), file.relative_to(root).as_posix()
        repository, path = (scope.repo, scope.prefix[:-1]) if scope else (repo, below_root)
        reason = Reason.EXCLUDED if excluded.match_file(_printable(below_root)) else None
        yield Found(str(file), _printable(repository), _printable(path), reason)


def walk(root: Path, repo: str, exclude: Sequence[str], *, downloaded: bool = False) -> Iterator[Found]:
    """Every file below `root`. Links are never followed, so the walk cannot loop or leave the folder."""
    excluded = exclusions(exclude)
    enclosing = None if downloaded or (root / ".git").exists() else _enclosing_scope(root)
    pending = [(root, "", enclosing or _Scope(repo, ""))]
    while pending:
        folder, below_root, scope = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            names = {entry.name for entry in entries}
            if below_root and ".git" in names:
                scope = _Scope(folder.name, "")
            scope = scope.entering(folder)
        except OSError:
            yield Found(str(folder), _printable(scope.repo), _printable(scope.prefix), Reason.UNREADABLE)
            continue
        for entry in entries:
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            if entry.name in _NOT_CODE or (is_folder and os.path.exists(f"{entry.path}/{WORKSPACE_MARKER}")):
                continue
            name = entry.name + "/" * is_folder
            if excluded.match_file(_printable(below_root + name)):
                reason: Reason | None = Reason.EXCLUDED
            elif scope.ignores_path(scope.prefix + name):
                reason = Reason.IGNORED
            else:
                reason = _reason_to_skip(entry, is_folder)
            if is_folder and reason is None:
                pending.append((Path(entry.path), below_root + name, scope._replace(prefix=scope.prefix + name)))
            elif reason is None or is_folder or language_of_file(name):
                yield Found(entry.path, _printable(scope.repo), _printable(scope.prefix + name), reason)


def _reason_to_skip(entry: os.DirEntry[str], is_folder: bool) -> Reason | None:
    if entry.is_symlink():
        return Reason.LINK
    if is_folder:
        is_environment = any(os.path.exists(f"{entry.path}/{sign}") for sign in ("pyvenv.cfg", "conda-meta"))
        return Reason.VENDORED if is_environment or _VENDORED.fullmatch(entry.name) else None
    if not entry.is_file():
        return Reason.UNREADABLE
    return Reason.GENERATED if _GENERATED.search(entry.name) else None
