"""A file of a corpus, which any worker can open."""

import hashlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pipelines.store import Stamp, StoredPath, stamp_on_disk
from schemas.errors import TransientError


class DataFile(NamedTuple):
    # Where its source shows it. It may be `stored` elsewhere, and under another name.
    path: str
    stored: StoredPath
    stamp: Stamp

    @classmethod
    def on_disk(cls, path: Path) -> "DataFile":
        try:
            stamp = stamp_on_disk(path)
        except OSError:  # Whoever reads it will say why.
            stamp = Stamp(0, "", is_settled=False)
        return cls(str(path), StoredPath(str(path)), stamp)

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix.lower()

    @property
    def is_copy(self) -> bool:
        return self.stored.name == self.stamp.version

    def copied_to(self, folder: StoredPath) -> "DataFile":
        """For a file on this worker's own disk. Its content names the copy, which therefore never changes."""
        with open(self.stored.path, "rb") as content:
            checksum = hashlib.file_digest(content, "sha256").hexdigest()
        copy = folder / checksum
        copy.upload(Path(self.stored.path))
        return DataFile(self.path, copy, Stamp(self.stamp.size, checksum, is_settled=True))

    def require_unchanged(self) -> None:
        """Several workers read a table, and must all have read the same one."""
        if not self.is_copy and self.stored.stamp().version != self.stamp.version:
            raise TransientError(f"{self.name} changed while it was being read. Run the command again.")
