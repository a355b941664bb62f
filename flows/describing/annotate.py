"""Documents the undocumented functions of files: as a patch, or in place."""

import logging
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from flows.describing.files import report_skipped
from flows.describing.parsing import Portion
from pipelines.guard import guarded
from pipelines.writing.patch import unified_diff
from pipelines.writing.reading import annotate_sources
from schemas.errors import SheError
from schemas.files import atomic_file

if TYPE_CHECKING:
    from flows.describing.describer import Describer, Description

log = logging.getLogger("she")


@dataclass(frozen=True)
class Change:
    # Without links, so that a link stays one.
    path: Path
    before: bytes
    # What each line becomes.
    after: list[bytes]
    comments: list["Description"]

    def patch(self, base: Path) -> bytes:
        """For `git apply`, run in `base`."""
        return unified_diff(os.fsencode(self.path.relative_to(base)), self.before, self.after)

    def write(self) -> None:
        status = self.path.stat()
        if not (status.st_mode & stat.S_IWUSR and os.access(self.path, os.W_OK)):
            raise SheError("it is read-only")
        if status.st_nlink > 1:
            raise SheError("it has other hard links, which replacing it would break")
        with atomic_file(self.path) as scratch:
            scratch.touch(0o600)
            scratch.write_bytes(b"".join(self.after))
            with suppress(PermissionError):
                os.chown(scratch, status.st_uid, status.st_gid)
            shutil.copymode(self.path, scratch)
            if self.path.read_bytes() != self.before:
                raise SheError("it changed while its comments were written")


@dataclass
class Annotator:
    # Called only if some function lacks a comment, so that a check that finds none loads no model.
    describer: Callable[[], "Describer"]
    min_confidence: float
    undocumented: int = 0
    doubtful: int = 0

    def changes(self, portions: Iterable[Portion]) -> Iterator[Change]:
        """The portions must have been parsed `to_annotate`."""
        for portion in portions:
            sources, rows = portion
            if not rows:
                continue
            likely = [
                {n: each for n, each in found.items() if each.summary and each.confidence >= self.min_confidence}
                for found in self.describer().described(portion)
            ]
            self.undocumented += len(rows)
            self.doubtful += len(rows) - sum(map(len, likely))
            chosen = [(source, found) for source, found in zip(sources, likely, strict=True) if found]
            jobs = [(source, {number: each.summary for number, each in found.items()}) for source, found in chosen]
            for (source, found), result in zip(chosen, guarded(annotate_sources, jobs), strict=True):
                if isinstance(result, list):
                    yield Change(Path(source.path).resolve(), source.content, result, list(found.values()))
                else:
                    report_skipped(source.path, 0, result)
