"""Finds and reads the source files that a user names, whole or only as far as they changed since a revision."""

import hashlib
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pipelines.languages.catalogue import language_named, language_of_file
from pipelines.rejection import MAX_FILE_BYTES, Reason, Rejected
from pipelines.sources.folders import walk
from pipelines.sources.git import git
from pipelines.units import read_file
from pipelines.writing.reading import Source
from schemas.errors import SheError

log = logging.getLogger("she")

STANDARD_INPUT = "-"


def shown(text: str) -> str:
    """A name from a user's files, without anything that a terminal would obey."""
    return "".join(character if character.isprintable() else "\ufffd" for character in text)


def report_skipped(path: str, line: int, reason: Reason) -> None:
    log.warning("Skipped %s%s: %s.", shown(path), f":{line}" * bool(line), reason.replace("_", " "))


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
        listing = _git_output(top, "ls-tree", "-rz", "--end-of-options", revision).split(b"\0")[:-1]
        entries = ((facts.split(), path) for facts, _, path in (entry.partition(b"\t") for entry in listing))
        self._blobs = {top / os.fsdecode(path): facts[2].decode() for facts, path in entries if facts[1] == b"blob"}
        self._top, self._known = top, set(self._blobs.values())

    def holds(self, content: bytes) -> bool:
        """Under any name, so a file that only moved has not changed."""
        blob = b"blob %d\0%s" % (len(content), content)
        return any(hashlib.new(name, blob).hexdigest() in self._known for name in ("sha1", "sha256"))

    def content(self, path: Path) -> bytes:
        return _git_output(self._top, "cat-file", "blob", self._blobs[path]) if path in self._blobs else b""


@dataclass(frozen=True)
class Selection:
    paths: Sequence[str | Path]
    # For input whose name does not tell. In a folder, the only language to read.
    language: str = ""
    exclude: Sequence[str] = ()
    since: str | None = None

    def check(self) -> None:
        if self.language:
            language_named(self.language)
        for path in map(str, self.paths):
            if path == STANDARD_INPUT and not self.language:
                raise SheError("Cannot tell the language of standard input. Add --language, or name a file.")
            if path != STANDARD_INPUT and not os.path.exists(path):
                raise SheError(f"{path} does not exist. Name a source file or a folder.")

    def _files(self) -> Iterator[str]:
        wanted = self.language and language_named(self.language).name
        for path in map(str, self.paths):
            if path == STANDARD_INPUT or not os.path.isdir(path):
                if self.language or language_of_file(path):
                    yield path
                else:
                    log.warning("Skipped %s: its name tells no language. Add --language if it has one.", shown(path))
                continue
            root = Path(path).resolve()
            for found in sorted(walk(root, root.name, self.exclude)):
                name, language = str(path / Path(found.location).relative_to(root)), language_of_file(found.location)
                if found.reason is Reason.UNREADABLE:
                    report_skipped(name, 0, found.reason)
                elif language and not found.reason and wanted in ("", language.name):
                    yield name

    def sources(self) -> Iterator[Source]:
        """Each file once. Folders are walked as preprocessing walks them."""
        seen: set[Path] = set()
        revision_of = cache(_Revision)
        for name in self._files():
            if name == STANDARD_INPUT:
                yield Source(name, sys.stdin.buffer.read(MAX_FILE_BYTES + 1), self.language)
                continue
            if (path := Path(name).resolve()) in seen:
                continue
            seen.add(path)
            try:
                source = Source(name, read_file(name), self.language)
            except Rejected as rejected:
                report_skipped(name, 0, rejected.reason)
                continue
            if self.since is None:
                yield source
            elif top := next((folder for folder in path.parents if (folder / ".git").exists()), None):
                if not (revision := revision_of(top, self.since)).holds(source.content):
                    yield source._replace(earlier=revision.content(path))
            else:
                raise SheError(f"{name} is in no git repository, so --since cannot tell what changed.")
