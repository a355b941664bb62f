"""The local copy of a workspace that lies in a bucket. Jobs read and write its files as those of any workspace.

A process has its copy to itself. Taking a lock brings the copy up to date, and giving it back stores what changed.
A file that is missing here is only fetched again: nothing leaves the bucket but by `remove`.
"""

import itertools
import json
import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from flows.jobs.storage.remote import layout
from flows.jobs.storage.remote.bucket import Bucket, Conflict
from flows.jobs.storage.remote.leases import Lease, is_leased
from pipelines.store import StoredPath, concurrently
from schemas.errors import SheError
from schemas.io.files import WORKSPACE_MARKER, write_text


def _free_folder(home: Path) -> tuple[Path, BaseFileLock]:
    """The first copy that no living process uses, and the lock that keeps it ours."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    for number in itertools.count():
        claim = FileLock(home / f"{number}.lock", thread_local=False)
        with suppress(Timeout):
            claim.acquire(timeout=0)
            break
    return home / str(number), claim


def _stamp(file: Path) -> str:
    try:
        status = file.stat()
    except FileNotFoundError:
        return ""
    return f"{status.st_size} {status.st_ino} {status.st_mtime_ns}"


class Mirror:
    def __init__(self, url: str, home: Path) -> None:
        self._bucket = Bucket(StoredPath.at(url).path, url)
        self.path, self._claim = _free_folder(home)
        self._busy = threading.RLock()
        self._leases: list[Lease] = []
        self._is_claimed = False
        # The version and the size of each object, as we last saw it.
        self._stored: dict[str, tuple[str, int]] = {}
        # The version that each local file is a copy of, and its stamp at that time.
        self._copies: dict[str, list[str]] = {}
        with suppress(OSError, ValueError):
            self._copies = json.loads(self._copies_path.read_bytes())
        self._discard(self._changed())  # A killed job has left them.

    @property
    def _copies_path(self) -> Path:
        return self.path / ".copies.json"

    def _note_copies(self) -> None:
        write_text(self._copies_path, json.dumps(self._copies), only_writer=True)

    def _name(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def _within(self, path: Path, names: Iterable[str]) -> list[str]:
        prefix = "" if path == self.path else f"{self._name(path)}/"
        return [name for name in names if f"{name}/".startswith(prefix)]

    def _local_names(self) -> Iterator[str]:
        for folder, folders, files in os.walk(self.path):
            folders[:] = [each for each in folders if layout.is_mirrored(self._name(Path(folder, each)))]
            yield from filter(layout.is_mirrored, (self._name(Path(folder, each)) for each in files))

    def _changed(self) -> set[str]:
        """The files that were written here and are not stored yet."""
        return {name for name in self._local_names() if self._copies.get(name, [])[1:] != [_stamp(self.path / name)]}

    def _discard(self, names: Iterable[str]) -> None:
        for name in names:
            self._copies.pop(name, None)
            file = self.path / name
            file.unlink(missing_ok=True)
            with suppress(OSError):  # An empty folder would pass for a model.
                for folder in Path(name).parents[:-1]:
                    (self.path / folder).rmdir()

    def _discard_removed_folders(self, names: Iterable[str]) -> None:
        """Caches and scratch files would keep a series or a run alive here."""
        wanted = {tuple(name.split("/")[:2]) for name in names}
        for folder in [*self.path.glob("series/[!.]*"), *self.path.glob("runs/[!.]*")]:
            if folder.parts[-2:] not in wanted:
                shutil.rmtree(folder, ignore_errors=True)

    def _get(self, name: str) -> None:
        version, size = self._stored[name]
        try:
            self._bucket.get(name, size, self.path / name)
        except FileNotFoundError:  # It was removed since the listing.
            self._discard([name])
            return
        self._copies[name] = [version, _stamp(self.path / name)]

    def _fetch(self, names: Iterable[str]) -> None:
        missing = [name for name in names if layout.is_committed(name, self._stored) and not _stamp(self.path / name)]
        if missing:
            list(concurrently(self._get, missing))
            self._note_copies()

    def refresh(self) -> None:
        """Learns what is stored now, and fetches the records. A file that was changed here stays as it is."""
        with self._busy:
            objects = self._bucket.objects()
            if objects and WORKSPACE_MARKER not in objects:
                raise SheError(f"{self._bucket} holds other files, so it cannot be a workspace. Name a new prefix.")
            self._is_claimed &= bool(objects)
            changed = self._changed()
            # A changed file must replace the version that it began from, and no later one.
            began_from = {name: self._stored[name] for name in changed & self._stored.keys()}
            others = {name: each for name, each in objects.items() if layout.is_mirrored(name) and name not in changed}
            self._stored = others | began_from
            current = {name: version for name, (version, _) in others.items() if layout.is_committed(name, objects)}
            copies = {name: version for name, (version, _) in self._copies.items() if name not in changed}
            self._discard(name for name, version in copies.items() if current.get(name) != version)
            if not self._leases:
                self._discard_removed_folders([*current, *changed])
            self._fetch(filter(layout.is_record, current))

    def has(self, file: Path) -> bool:
        return self._name(file) in self._stored

    def fetch(self, path: Path) -> None:
        """Makes this file, or all in this folder, readable here."""
        with self._busy:
            self._fetch(self._within(path, self._stored))

    def claim(self) -> None:
        """Comes before the first write."""
        if not self._is_claimed:
            self._bucket.claim()
            self._is_claimed = True

    def _require_leases(self) -> None:
        """A job that was taken for dead must not write on."""
        for lease in list(self._leases):
            lease.renew()

    def commit(self, path: Path) -> None:
        """Stores what has changed at or below `path`."""
        with self._busy:
            names = layout.in_writing_order(self._within(path, self._changed()))
            first = next(itertools.filterfalse(layout.is_journal, names), None)
            for name in names:
                if name == first or layout.is_marker(name):
                    self._require_leases()
                self._put(name)
            if names:
                self._note_copies()

    def _put(self, name: str) -> None:
        file = self.path / name
        stamp = _stamp(file)
        self.claim()
        version = self._bucket.put_file(name, file, self._stored[name][0] if name in self._stored else None)
        self._stored[name] = (version, file.stat().st_size)
        self._copies[name] = [version, stamp]

    def remove(self, path: Path) -> None:
        """Removes the stored file or folder. Markers go first, so that half a folder never passes for a whole one."""
        with self._busy:
            names = layout.in_writing_order(self._within(path, self._stored))
            if names:
                self._require_leases()
            for name in filter(layout.is_marker, reversed(names)):
                (self._bucket / name).remove()
            self._bucket.remove_files(itertools.filterfalse(layout.is_marker, names))
            for name in names:
                del self._stored[name]
                self._copies.pop(name, None)

    def _roll_back(self) -> None:
        """Leaves only what is stored, as another machine would find it. The journal tells of failures too."""
        with self._busy, suppress(SheError):
            self._discard(itertools.filterfalse(layout.is_journal, self._changed()))
            self.refresh()
            try:
                self.commit(self.path)
            except Conflict:  # It would stand in the way of every later commit.
                self._discard(self._changed())

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        self.claim()
        with Lease(self._bucket, name).held() as lease:
            self._leases.append(lease)
            try:
                self.refresh()
                yield
                self.commit(self.path)
            except BaseException:
                self._roll_back()
                raise
            finally:
                self._leases.remove(lease)

    def is_locked(self, name: str) -> bool:
        return is_leased(self._bucket, name)


@cache
def mirror_of(url: str, home: Path) -> Mirror:
    """One for the whole process."""
    return Mirror(url, home)
