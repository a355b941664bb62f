"""Finds and reads the source files that a user names, whole or only as far as they changed since a revision."""

import hashlib
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from pipelines.annotating.functions import Source
from pipelines.dataset.work_items import read_file
from pipelines.languages.catalogue import language_named, language_of_file, languages_of_file
from pipelines.parsing.headers import headers_of
from pipelines.rejection import MAX_FILE_BYTES, Reason, Rejected
from pipelines.sources.folders import walk
from pipelines.sources.git import git
from schemas.errors import SheError

log = logging.getLogger("she")

STANDARD_INPUT = "-"
_CACHED_HEADERS = 1024


def shown(text: str) -> str:
    """A name from a user's files, without anything that a terminal would obey."""
    return "".join(character if character.isprintable() else "\ufffd" for character in text)


def report_skipped(path: str, line: int, reason: Reason) -> None:
    """Line 0 stands for the whole file."""
    place = f"{path}:{line}" if line else path
    log.warning("Skipped %s: %s.", shown(place), reason.replace("_", " "))


def _git_output(folder: Path, *arguments: str) -> bytes:
    try:
        done = git(folder, *arguments)
    except FileNotFoundError:
        raise SheError("--since needs git. Install it.") from None
    if done.returncode:
        raise SheError(f"--since cannot read the history of {folder}: {done.stderr.decode(errors='replace')}")
    return done.stdout


class _Revision:
    """Only git's objects are read, since a diff of the working tree may run the repository's own filters."""

    def __init__(self, top: Path, revision: str) -> None:
        self._top = top
        self._blobs: dict[Path, str] = {}
        listing = _git_output(top, "ls-tree", "-rz", "--end-of-options", revision)
        for entry in listing.split(b"\0")[:-1]:
            facts, _, path = entry.partition(b"\t")
            _mode, kind, object_id = facts.split()
            if kind == b"blob":
                self._blobs[top / os.fsdecode(path)] = object_id.decode()
        self._known = set(self._blobs.values())

    def holds(self, content: bytes) -> bool:
        """Under any name, so a file that only moved has not changed."""
        blob = b"blob %d\0%s" % (len(content), content)
        return any(hashlib.new(name, blob).hexdigest() in self._known for name in ("sha1", "sha256"))

    def content(self, path: Path) -> bytes:
        """Empty, if the revision has no such file."""
        if path not in self._blobs:
            return b""
        return _git_output(self._top, "cat-file", "blob", self._blobs[path])


def _repository_of(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), None)


def _within_project(path: Path) -> Path:
    """The part of an absolute path that may tell of tests. A project that lies below some `test/` is none itself."""
    top = _repository_of(path) or Path.cwd()
    if path.is_relative_to(top):
        return path.relative_to(top)
    return Path(path.name)


def _read_header(location: str) -> bytes | None:
    try:
        return read_file(location)
    except Rejected:
        return None


class _File(NamedTuple):
    name: str
    is_test: bool
    is_named: bool


@dataclass(frozen=True)
class Selection:
    paths: Sequence[str | Path]
    # For input whose name does not tell. In a folder, the only language to read.
    language: str = ""
    exclude: Sequence[str] = ()
    since: str | None = None

    def check(self) -> None:
        """Raises at once for the mistakes that would otherwise show only when the files are read."""
        if self.language:
            language_named(self.language)
        for path in map(str, self.paths):
            if path == STANDARD_INPUT and not self.language:
                raise SheError("Cannot tell the language of standard input. Add --language, or name a file.")
            if path != STANDARD_INPUT and not os.path.exists(path):
                raise SheError(f"{path} does not exist. Name a source file or a folder.")

    def _files_in(self, folder: str) -> Iterator[_File]:
        wanted = language_named(self.language).name if self.language else None
        root = Path(folder).resolve()
        root_in_project = _within_project(root)
        for found in sorted(walk(root, root.name, self.exclude)):
            below_root = Path(found.location).relative_to(root)
            name = str(folder / below_root)
            language = next((each for each in languages_of_file(name) if wanted in (None, each.name)), None)
            if found.reason is Reason.UNREADABLE:
                report_skipped(name, 0, found.reason)
            elif language and not found.reason:
                is_test = language.rules.is_test_file(root_in_project / below_root)
                yield _File(name, is_test, is_named=language.rules.is_test_folder(root_in_project))

    def _files(self) -> Iterator[_File]:
        for path in map(str, self.paths):
            if path == STANDARD_INPUT:
                yield _File(path, is_test=False, is_named=True)
            elif os.path.isdir(path):
                yield from self._files_in(path)
            elif self.language or language_of_file(path):
                rules = Source(path, b"", self.language).language.rules
                yield _File(path, rules.is_test_file(_within_project(Path(path).resolve())), is_named=True)
            else:
                log.warning("Skipped %s: its name tells no language. Add --language if it has one.", shown(path))

    def _distinct_files(self) -> list[_File]:
        """A file that is reached twice keeps its first name, and is named if it was named either time."""
        files: dict[Path, _File] = {}
        for file in self._files():
            path = Path(file.name).resolve()
            first = files.setdefault(path, file)
            if file.is_named:
                files[path] = first._replace(is_named=True)
        return list(files.values())

    def sources(self) -> Iterator[Source]:
        """Each file once. Folders are walked as preprocessing walks them."""
        revision_of = cache(_Revision)
        read_header = lru_cache(maxsize=_CACHED_HEADERS)(_read_header)
        for name, is_test, is_named in self._distinct_files():
            if name == STANDARD_INPUT:
                yield Source(name, sys.stdin.buffer.read(MAX_FILE_BYTES + 1), self.language)
                continue
            try:
                source = Source(name, read_file(name), self.language, is_test=is_test, is_named=is_named)
            except Rejected as rejected:
                report_skipped(name, 0, rejected.reason)
                continue
            headers = headers_of(os.path.abspath(name), source.content, read_header)
            source = source._replace(headers=tuple(headers.values()))
            if self.since is None:
                yield source
                continue
            path = Path(name).resolve()
            repository = _repository_of(path)
            if repository is None:
                raise SheError(f"{name} is in no git repository, so --since cannot tell what changed.")
            revision = revision_of(repository, self.since)
            if not revision.holds(source.content):
                yield source._replace(earlier=revision.content(path))
