"""Documents the undocumented functions of files: as a patch, or in place."""

import difflib
import io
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
from pipelines.writing.reading import annotate_sources
from schemas.errors import SheError
from schemas.files import atomic_file

if TYPE_CHECKING:
    from flows.describing.describer import Describer, Description

log = logging.getLogger("she")


def _patch_name(side: bytes, path: bytes) -> bytes:
    """As git writes it: quoted if it has special characters, and closed by a tab, which keeps its spaces."""
    name = side + path
    escaped = b"".join(b"\\%03o" % byte if byte < 32 or byte in b'"\\' else bytes([byte]) for byte in name)
    return b'"%s"' % escaped if escaped != name else name + b"\t" * (b" " in name)


@dataclass(frozen=True)
class Change:
    # Without links, so that a link stays one.
    path: Path
    before: bytes
    after: bytes
    comments: list["Description"]

    def patch(self, base: Path) -> bytes:
        """For `git apply`, run in `base`."""
        old, new = (_patch_name(side, os.fsencode(self.path.relative_to(base))) for side in (b"a/", b"b/"))
        before, after = (io.BytesIO(content).readlines() for content in (self.before, self.after))
        lines = difflib.diff_bytes(difflib.unified_diff, before, after, old, new)
        return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)

    def write(self) -> None:
        status = self.path.stat()
        if not (status.st_mode & stat.S_IWUSR and os.access(self.path, os.W_OK)):
            raise SheError("it is read-only")
        if status.st_nlink > 1:
            raise SheError("it has other hard links, which replacing it would break")
        with atomic_file(self.path) as scratch:
            scratch.touch(0o600)
            scratch.write_bytes(self.after)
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
                if isinstance(result, bytes):
                    yield Change(Path(source.path).resolve(), source.content, result, list(found.values()))
                else:
                    report_skipped(source.path, 0, result)
