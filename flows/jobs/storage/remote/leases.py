"""Locks in a bucket. Nothing there frees a dead holder's lock, so it lapses unless its holder keeps renewing it."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from flows.jobs.storage.remote.bucket import Bucket, Conflict, Status
from schemas.errors import SheError

LEASE_SECONDS = 60.0
_RENEWAL_SECONDS = 15.0
_WAITING_SECONDS = 1.0


def _object(name: str) -> str:
    return f"locks/{name}.lock"


def _is_in_force(status: Status | None) -> bool:
    """A lease that was given back is empty. Only the store's clock counts, so the machines' may differ."""
    return status is not None and status.size > 0 and status.seconds <= LEASE_SECONDS


def is_leased(bucket: Bucket, name: str) -> bool:
    return _is_in_force(bucket.status(_object(name)))


class Lease:
    def __init__(self, bucket: Bucket, name: str) -> None:
        self._bucket = bucket
        self._object = _object(name)
        self._holder = uuid.uuid4().hex
        self._renewals = 0
        self._version: str | None = None
        self._writing = threading.Lock()

    def renew(self) -> None:
        """Raises `Conflict` if another job has taken it over."""
        with self._writing:
            # The count gives each renewal a new version, so that whoever saw the lease as lapsed cannot take it now.
            content = f"{self._holder} {self._renewals}".encode()
            try:
                self._version = self._bucket.put(self._object, content, self._version)
            except Conflict:
                lock = self._bucket / self._object
                raise Conflict(f"Another job has taken over {lock}, so this one stops. Run it again.") from None
            self._renewals += 1

    def _take(self) -> None:
        while True:
            status = self._bucket.status(self._object)
            if not _is_in_force(status):
                self._version = status.version if status else None
                with suppress(Conflict):
                    return self.renew()
            time.sleep(_WAITING_SECONDS)

    def _keep(self, is_done: threading.Event) -> None:
        while not is_done.wait(_RENEWAL_SECONDS):
            with suppress(SheError):  # The holder learns of it at its next commit.
                self.renew()

    @contextmanager
    def held(self) -> Iterator["Lease"]:
        self._take()
        is_done = threading.Event()
        keeper = threading.Thread(target=self._keep, args=(is_done,), daemon=True)
        keeper.start()
        try:
            yield self
        finally:
            is_done.set()
            keeper.join()
            with suppress(SheError):  # It is another's by now, or it will lapse.
                self._bucket.put(self._object, b"", self._version)
