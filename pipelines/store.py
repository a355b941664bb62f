"""A file or a folder, on a disk or at an fsspec URL. Requests to a store are tried again when they fail."""

import io
import itertools
import os
import posixpath
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from schemas.errors import SheError, TransientError
from schemas.io.credentials import scrub
from schemas.io.files import atomic_file

T = TypeVar("T")
R = TypeVar("R")

# Longer than the tick of any file system's clock. FAT's is two seconds.
SETTLING_SECONDS = 3
_PAUSES = (0.1, 0.5, 2, 5)
_REQUESTS_AT_ONCE = 16
# What S3 and Azure, Google Cloud Storage and the Hub change with every write.
_TAGS = ("ETag", "etag", "generation", "blob_id")


class StoreError(SheError):
    """The store has failed, which says nothing about the file that was asked for."""


class StoreUnavailable(StoreError, TransientError):
    pass


class Stamp(NamedTuple):
    """A file's metadata. If it `is_settled`, any later change to the file gives another `version`."""

    size: int
    version: str
    is_settled: bool


def stamp_on_disk(path: str | Path) -> Stamp:
    """Take it before reading the file. An edit within one tick of the last would leave all of this as it is."""
    now = time.time()
    status = os.stat(path)
    # A program can set the time of modification back, but not that of the last change.
    version = f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
    return Stamp(status.st_size, version, now - max(status.st_mtime, status.st_ctime) > SETTLING_SECONDS)


def stamp_in_store(details: Mapping[str, Any]) -> Stamp:
    """From what fsspec tells of a file. A store's times prove nothing, since its clock is not ours."""
    tag = next((str(details[name]).strip('"') for name in _TAGS if details.get(name)), "")
    size = details.get("size") or 0
    return Stamp(size, f"{size} {tag}", bool(tag))


def concurrently(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """For requests, which mostly wait. The results keep their order, and only a few are held at a time."""
    remaining = iter(items)
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        while some := list(itertools.islice(remaining, 4 * _REQUESTS_AT_ONCE)):
            yield from pool.map(function, some)


@lru_cache(maxsize=32)
def _connect(url: str) -> tuple[Any, str]:
    import fsspec

    try:
        filesystem, path = fsspec.url_to_fs(url, skip_instance_cache=True)
    except (ImportError, ValueError) as error:
        raise StoreError(f"Cannot use {url}: {scrub(error)}") from None
    # Other machines write here too.
    filesystem.dircache.use_listings_cache = False
    return filesystem, path


def forget_connections() -> None:
    """The next request reads fsspec's configuration afresh."""
    _connect.cache_clear()


@dataclass(frozen=True)
class StoredPath:
    """It is plain data, so any worker can be given one. A missing file raises `FileNotFoundError`."""

    path: str
    # Any URL of the file system that `path` lies in. Empty for a disk.
    url: str = ""

    @classmethod
    def at(cls, location: str | Path) -> "StoredPath":
        text = str(location).removeprefix("file://")
        if "://" not in text:
            return cls(text)
        return cls(_connect(text)[1].rstrip("/"), text)

    def __truediv__(self, name: str) -> "StoredPath":
        return StoredPath(posixpath.join(self.path, name), self.url)

    def __str__(self) -> str:
        if not self.url:
            return self.path
        below = posixpath.relpath(self.path, _connect(self.url)[1])
        return self.url.rstrip("/") if below == "." else posixpath.join(self.url, below)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def is_remote(self) -> bool:
        return bool(self.url)

    def _request(self, call: Callable[[Any], T]) -> T:
        filesystem = _connect(self.url)[0]
        pauses = iter(_PAUSES)
        while True:
            try:
                return call(filesystem)
            except FileNotFoundError:
                raise
            except Exception as error:  # Each file system has its own errors.
                if isinstance(error, PermissionError | NotImplementedError) or "Credentials" in type(error).__name__:
                    raise StoreError(f"Cannot use {self}: {scrub(error)}. Check your access.") from None
                pause = next(pauses, None)
                if pause is None:
                    raise StoreUnavailable(f"Cannot reach {self}: {scrub(error)}") from None
                time.sleep(pause)

    def _put(self, call: Callable[[Any], object]) -> None:
        def put(filesystem: Any) -> None:
            # Object stores have no folders, and asking them for one would create a missing bucket.
            if not filesystem.async_impl:
                filesystem.makedirs(posixpath.dirname(self.path), exist_ok=True)
            call(filesystem)

        try:
            self._request(put)
        except FileNotFoundError:
            raise StoreError(f"Cannot write to {self.url}: its bucket does not exist. Create it first.") from None

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        if self.url:
            limits = {"start": start or None, "end": stop}
            return bytes(self._request(lambda filesystem: filesystem.cat_file(self.path, **limits)))
        with open(self.path, "rb") as file:
            file.seek(start)
            return file.read(-1 if stop is None else stop - start)

    def open(self, buffer_bytes: int = 1 << 20) -> IO[bytes]:
        return io.BufferedReader(_RangeReader(self), buffer_bytes) if self.url else open(self.path, "rb")

    def write(self, content: bytes, *, durable: bool = True) -> None:
        """The file appears whole or not at all. One that only its own job reads need not be `durable`."""
        if self.url:
            self._put(lambda filesystem: filesystem.pipe_file(self.path, content))
            return
        with atomic_file(Path(self.path), flush=durable) as scratch:
            scratch.write_bytes(content)

    def upload(self, file: Path) -> None:
        if self.url:
            self._put(lambda filesystem: filesystem.put_file(str(file), self.path))
            return
        with atomic_file(Path(self.path)) as scratch:
            shutil.copyfile(file, scratch)

    def download(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        with self.open() as content, file.open("wb") as copy:
            shutil.copyfileobj(content, copy, 1 << 24)

    def copy_from(self, other: "StoredPath") -> None:
        """Within one store."""
        self._put(lambda filesystem: filesystem.cp_file(other.path, self.path))

    def stamp(self) -> Stamp:
        if self.url:
            return stamp_in_store(self._request(lambda filesystem: filesystem.info(self.path)))
        return stamp_on_disk(self.path)

    def files(self) -> dict[str, Stamp]:
        """Every file below this folder, by its path from here. A missing folder has none."""
        if not self.url:
            paths = (os.path.join(folder, name) for folder, _, names in os.walk(self.path) for name in names)
            return {path.removeprefix(f"{self.path}/"): stamp_on_disk(path) for path in sorted(paths)}
        try:
            found = self._request(lambda filesystem: filesystem.find(self.path, detail=True))
        except FileNotFoundError:
            return {}
        # An object store may keep an empty object for each folder.
        names = sorted(name for name in found if not name.endswith("/"))
        return {posixpath.relpath(name, self.path): stamp_in_store(found[name]) for name in names}

    def remove(self) -> None:
        """Removes this file, if it is there."""
        try:
            if self.url:
                self._request(lambda filesystem: filesystem.rm_file(self.path))
            else:
                os.unlink(self.path)
        except FileNotFoundError:
            pass

    def remove_files(self, names: Iterable[str]) -> None:
        list(concurrently(StoredPath.remove, (self / name for name in names)))

    def remove_folder(self) -> None:
        if self.url:
            self.remove_files(self.files())
        else:
            shutil.rmtree(self.path, ignore_errors=True)


class _RangeReader(io.RawIOBase):
    """Each read is a request of its own, so that a failure late in a large file costs only that request."""

    def __init__(self, file: StoredPath) -> None:
        self._file = file
        self._size = file.stamp().size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        return self._position

    def _next_bytes(self, count: int) -> bytes:
        stop = min(self._size, self._position + count)
        content = self._file.read(self._position, stop) if self._position < stop else b""
        self._position += len(content)
        return content

    def readall(self) -> bytes:
        return self._next_bytes(self._size)

    def readinto(self, buffer: Any) -> int:
        content = self._next_bytes(len(buffer))
        buffer[: len(content)] = content
        return len(content)
