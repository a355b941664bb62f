"""What the caller can do for workers that are its own threads: limit them, show their progress, and stop them early."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from schemas.io.progress import Progress


class Watch:
    """That of a worker in another process does nothing."""

    @contextmanager
    def slot(self) -> Iterator[bool]:
        """Yields whether the item is still wanted."""
        yield True

    def advance(self) -> None:
        pass

    def fail(self, number: int, error: BaseException) -> None:
        pass

    @contextmanager
    def catching(self, number: int) -> Iterator[None]:
        yield


class LocalWatch(Watch):
    def __init__(self, slots: int, progress: Progress) -> None:
        self._slots = threading.Semaphore(slots)
        self._progress = progress
        self._is_over = False
        self._errors: dict[int, BaseException] = {}

    @contextmanager
    def slot(self) -> Iterator[bool]:
        with self._slots:
            yield not (self._is_over or self._errors)

    def advance(self) -> None:
        self._progress.advance()

    def fail(self, number: int, error: BaseException) -> None:
        self._errors.setdefault(number, error)

    @contextmanager
    def catching(self, number: int) -> Iterator[None]:
        """On a full disk, not even a failure can be reported in a file."""
        try:
            yield
        except Exception as error:
            self.fail(number, error)

    @contextmanager
    def watching(self, run: str) -> Iterator[None]:
        """Raises the error of the first item that has failed."""
        _watches[run] = self
        try:
            yield
        finally:
            self._is_over = True
        # After an interruption it stays, so that the threads that are left take no more items.
        del _watches[run]
        if self._errors:
            raise self._errors[min(self._errors)]


# Beam copies a transform's arguments for each thread, and a lock cannot be copied.
_watches: dict[str, Watch] = {}


def watch_of(run: str) -> Watch:
    return _watches.get(run) or Watch()
