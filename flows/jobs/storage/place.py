"""Where a workspace's files are, in a folder or in a bucket, and the locks that let several processes share them."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from flows.jobs.storage.locks import is_held
from flows.jobs.storage.remote.mirror import Mirror, mirror_of
from schemas.errors import SheError
from schemas.io.files import digest, remove_folder
from schemas.io.folders import folder_or_url

log = logging.getLogger("she")

_SCHEMES_WITH_CONDITIONS = ("s3://", "s3a://")


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "she"


class Place:
    """Jobs use the files below `path`. For a bucket that is a copy, and the bucket is first asked when `path` is used.

    In a folder, `refresh`, `fetch` and `commit` have nothing to do.
    """

    def __init__(self, location: str | Path) -> None:
        # The absolute path or the URL. It means the same to every process, so it is what records and messages name.
        self.location = str(folder_or_url(location, "--workspace"))
        self.is_remote = "://" in self.location
        if self.is_remote and not self.location.startswith(_SCHEMES_WITH_CONDITIONS):
            raise SheError(
                f"{self.location} cannot be a workspace: SHE makes conditional writes only over S3's API, and "
                "without them two jobs could undo each other's work. Name an s3:// URL or a folder."
            )
        # For what stays on this machine.
        self._home = _cache_folder() / "workspaces" / digest(self.location) if self.is_remote else Path(self.location)
        self._is_fresh = False

    @property
    def _mirror(self) -> Mirror:
        if not self._is_fresh:
            self.refresh()
        return mirror_of(self.location, self._home)

    @cached_property
    def path(self) -> Path:
        return self._mirror.path if self.is_remote else self._home

    def address_of(self, path: Path | str) -> Path | str:
        """Where every machine finds what this one has at `path`."""
        if self.is_remote and isinstance(path, Path) and path.is_relative_to(self.path):
            return f"{self.location}/{path.relative_to(self.path).as_posix()}"
        return path

    def refresh(self) -> None:
        """Catches up with other machines. Taking a lock does that too."""
        if self.is_remote:
            mirror_of(self.location, self._home).refresh()
            self._is_fresh = True

    def has(self, file: Path) -> bool:
        """Whether the file exists, even if it is yet to be fetched."""
        return file.is_file() or (self.is_remote and self._mirror.has(file))

    def fetch(self, path: Path) -> Path:
        """Returns the file or the folder, ready to be read. Records need no fetching."""
        if self.is_remote:
            self._mirror.fetch(path)
        return path

    def commit(self, path: Path) -> None:
        """Stores the changes to this file or folder now. The end of a lock's block stores all changes."""
        if self.is_remote:
            self._mirror.commit(path)

    def remove(self, path: Path) -> None:
        """Removes the file or the folder for good, if it is there."""
        if self.is_remote:
            self._mirror.remove(path)
        if path.is_dir():
            remove_folder(path)
        else:
            path.unlink(missing_ok=True)

    def _lock_path(self, name: str) -> Path:
        return self.path / "locks" / f"{name}.lock"

    @contextmanager
    def lock(self, name: str, waiting_for: str = "") -> Iterator[None]:
        """`waiting_for` is logged if another holds it. The kernel frees a dead holder's lock, or it lapses."""
        if waiting_for and self.is_locked(name):
            log.info("Waiting for %s.", waiting_for)
        with FileLock(self._lock_path(name)), self._mirror.lock(name) if self.is_remote else nullcontext():
            yield

    def is_locked(self, name: str) -> bool:
        return self._mirror.is_locked(name) if self.is_remote else is_held(self._lock_path(name))
