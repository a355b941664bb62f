"""Walks a source folder: which files to read, which repository each belongs to, and what is skipped."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pipelines.languages.catalogue import language_of_file
from pipelines.rejection import Reason
from pipelines.sources.patterns import exclusions
from pipelines.sources.repositories import Rules, printable, rules_around, rules_of
from schemas.io.files import WORKSPACE_MARKER

# node_modules, site-packages, third_party
_VENDORED = re.compile(
    r"node_modules|bower_components|(site|dist)-packages|_?vendor(ed)?|(third|3rd)[-_]?party|\.(tox|nox|eggs|yarn)",
    re.IGNORECASE,
)
# app.min.js, parcel_pb2.py, Form.Designer.cs
_GENERATED = re.compile(
    r"([.-](min|bundle)\.m?js|_pb2(_grpc)?\.py|\.pb\.(go|cc|h)|\.(g|designer|generated)\.cs)$", re.I
)
_NOT_CODE = {".git", ".hg", ".svn", "__pycache__"}
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LFS_POINTER_BYTES = range(len(_LFS_POINTER), 1024)


class Found(NamedTuple):
    """A file, or with a `reason`, a file or a whole folder that is skipped."""

    location: str
    repo: str
    path: str
    reason: Reason | None = None
    # Set only where the user's choice decides between the languages of a suffix.
    language: str = ""


class _Scope(NamedTuple):
    repo: str
    # From the repository's root, with a closing slash.
    prefix: str
    # None until the walk enters a new repository.
    rules: Rules | None = None

    def found(self, location: str | Path, name: str, reason: Reason | None) -> Found:
        return Found(str(location), printable(self.repo), printable(self.prefix + name), reason)


def _top_above(path: Path) -> Path | None:
    return next((folder for folder in path.parents if (folder / ".git").exists()), None)


def _enclosing_scope(root: Path) -> _Scope | None:
    """The repository above `root`, unless it ignores `root`, which is then no part of it."""
    top = _top_above(root)
    if top is None:
        return None
    prefix = f"{root.relative_to(top).as_posix()}/"
    rules = rules_around(rules_of(top, prefix), prefix)
    return _Scope(top.name, prefix, rules) if rules else None


def locate_files(
    root: Path, files: Sequence[Path], repo: str, exclude: Sequence[str], *, downloaded: bool = False
) -> Iterator[Found]:
    """Files that the user named or matched with a glob, which only their own `exclude` can skip."""
    excluded = exclusions(exclude)

    @cache
    def rules_at(top: Path) -> Rules:
        return rules_of(top, root.relative_to(top).as_posix() if top in root.parents else "")

    for file in files:
        below_root = file.relative_to(root).as_posix()
        reason = Reason.EXCLUDED if excluded.match_file(printable(below_root)) else None
        top = _top_above(file)
        if top and downloaded and not top.is_relative_to(root):
            top = None  # The repository that the workspace lies in.
        if top and rules_around(rules_at(top), file.relative_to(top).as_posix()):
            yield _Scope(top.name, "").found(file, file.relative_to(top).as_posix(), reason)
        else:
            yield _Scope(repo, "").found(file, below_root, reason)


def _is_empty(folder: str | Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _absent_submodules(folder: Path, prefix: str, rules: Rules) -> list[str]:
    """Their paths below `folder`. One that is checked out is walked as a repository of its own."""
    below = (path.removeprefix(prefix) for path in rules.submodules if path.startswith(prefix))
    return sorted(path for path in below if _is_empty(folder / path))


def _is_ignored(entry: os.DirEntry[str], path: str, rules: Rules) -> bool:
    # Git lists neither a pipe nor a folder that it cannot open, and those are not ignored but unreadable.
    is_listable = entry.is_symlink() or entry.is_file() or (entry.is_dir() and os.access(entry, os.R_OK))
    return is_listable and rules.ignores(path)


def walk(root: Path, repo: str, exclude: Sequence[str], *, downloaded: bool = False) -> Iterator[Found]:
    """Every file below `root`. Links are never followed, so the walk cannot loop or leave the folder."""
    excluded = exclusions(exclude)
    pending: list[tuple[Path, str, _Scope | None]] = [(root, "", None)]
    while pending:
        folder, below_root, inherited = pending.pop()
        scope = inherited or _Scope(repo, "")
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            is_top = any(entry.name == ".git" for entry in entries)
            if scope.rules and (is_top or scope.prefix in scope.rules.submodules):
                scope = _Scope(folder.name, "")
            elif not (inherited or is_top or downloaded):
                scope = _enclosing_scope(root) or scope
            rules = (scope.rules or rules_of(folder)).entering(folder, scope.prefix)
        except OSError:
            yield scope.found(folder, "", Reason.UNREADABLE)
            continue
        if not (inherited and scope.rules):
            for path in _absent_submodules(folder, scope.prefix, rules):
                is_excluded = excluded.match_file(printable(below_root + path))
                yield scope.found(folder / path, path, Reason.EXCLUDED if is_excluded else Reason.SUBMODULE)
        for entry in entries:
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            if entry.name in _NOT_CODE:
                continue
            if is_folder and (os.path.exists(f"{entry.path}/{WORKSPACE_MARKER}") or _is_empty(entry.path)):
                continue
            name = f"{entry.name}/" if is_folder else entry.name
            if excluded.match_file(printable(below_root + name)):
                reason: Reason | None = Reason.EXCLUDED
            elif _is_ignored(entry, scope.prefix + name, rules):
                reason = Reason.IGNORED
            else:
                reason = _reason_to_skip(entry, is_folder)
            if is_folder and reason is None:
                pending.append((Path(entry.path), below_root + name, _Scope(scope.repo, scope.prefix + name, rules)))
            elif reason is None or is_folder or language_of_file(name):
                yield scope.found(entry.path, name, reason)


def is_lfs_pointer(location: str) -> bool:
    """Whether the file only stands for one that Git LFS has not fetched."""
    try:
        if os.path.getsize(location) not in _LFS_POINTER_BYTES:
            return False
        with open(location, "rb") as file:
            return file.read(len(_LFS_POINTER)) == _LFS_POINTER
    except OSError:
        return False


def _reason_to_skip(entry: os.DirEntry[str], is_folder: bool) -> Reason | None:
    if entry.is_symlink():
        return Reason.LINK
    if is_folder:
        is_environment = any(os.path.exists(f"{entry.path}/{sign}") for sign in ("pyvenv.cfg", "conda-meta"))
        return Reason.VENDORED if is_environment or _VENDORED.fullmatch(entry.name) else None
    if not entry.is_file():
        return Reason.UNREADABLE
    return Reason.GENERATED if _GENERATED.search(entry.name) else None
