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
from pipelines.annotating.functions import Source, annotate_sources
from pipelines.annotating.patch import unified_diff
from pipelines.guard import guarded
from pipelines.rejection import Reason
from schemas.errors import SheError
from schemas.io.files import atomic_file

if TYPE_CHECKING:
    from flows.describing.describer import Describer, Description

log = logging.getLogger("she")

DEFAULT_MIN_CONFIDENCE = 0.8


class UntrustedModel(SheError):
    """A model that knows only a small corpus is so often wrong that the checker's few slips prevail."""


@dataclass(frozen=True)
class Change:
    """The new comments of one file."""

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
        """Replaces the file atomically, and keeps its mode and, if that is allowed, its owner."""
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
    """Turns parsed sources into changes, and counts the functions whose summaries were too doubtful to write."""

    # Called only if some function lacks a comment, so that no model is loaded in vain.
    describer: Callable[[], "Describer"]
    # None, if the user has named none.
    min_confidence: float | None
    undocumented: int = 0
    doubtful: int = 0

    @property
    def threshold(self) -> float:
        return DEFAULT_MIN_CONFIDENCE if self.min_confidence is None else self.min_confidence

    def _trusted_describer(self) -> "Describer":
        describer = self.describer()
        if self.min_confidence is None and not describer.is_vouched_for:
            raise UntrustedModel(
                "Nothing was written, because the confidence can be trusted only for the shipped models and those that "
                "were trained from them. Use --run base, or name a --min-confidence and read the comments."
            )
        return describer

    def _confident(self, descriptions: dict[int, "Description"]) -> dict[int, "Description"]:
        return {
            number: description
            for number, description in descriptions.items()
            if description.summary and description.confidence >= self.threshold
        }

    def _comments_for(self, portion: Portion) -> list[tuple[Source, dict[int, "Description"]]]:
        """The sources that get any, each with its comments by their function's number."""
        sources, rows = portion
        if not rows:
            return []
        chosen = []
        for source, descriptions in zip(sources, self._trusted_describer().described(portion), strict=True):
            comments = self._confident(descriptions)
            self.undocumented += len(descriptions)
            self.doubtful += len(descriptions) - len(comments)
            if comments:
                chosen.append((source, comments))
        return chosen

    def changes(self, portions: Iterable[Portion]) -> Iterator[Change]:
        """The portions must have been parsed `to_annotate`."""
        for portion in portions:
            chosen = self._comments_for(portion)
            jobs = []
            for source, comments in chosen:
                summaries = {number: comment.summary for number, comment in comments.items()}
                jobs.append((source, summaries))
            for (source, comments), result in zip(chosen, guarded(annotate_sources, jobs), strict=True):
                if isinstance(result, Reason):
                    report_skipped(source.path, 0, result)
                else:
                    yield Change(Path(source.path).resolve(), source.content, result, list(comments.values()))
