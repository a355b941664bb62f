"""A workspace's objects in S3. A write names the version that it replaces, so that no writer undoes another's."""

from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

from pipelines.store import StoredPath, StoreError
from schemas.errors import SheError, TransientError
from schemas.io.files import WORKSPACE_MARKER, atomic_file

# A larger file travels in parts.
_ONE_REQUEST_BYTES = 64 << 20
_NOBODYS_VERSION = f'"{"0" * 32}"'


class Conflict(TransientError):
    """Another job has written first."""


class Status(NamedTuple):
    version: str
    size: int
    # Since it was written, by the store's own clock.
    seconds: float


def _http_status(error: OSError) -> int | None:
    """s3fs turns botocore's error into an `OSError`, and keeps it as the cause."""
    response = getattr(error.__cause__, "response", None) or {}
    status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


class Bucket(StoredPath):
    """Names are relative to the workspace, and a version is an ETag. The version of a missing object is None."""

    def _call(self, filesystem: Any, method: str, **parameters: str) -> Any:
        return filesystem.call_s3(method, Bucket=self.path.partition("/")[0], **filesystem.req_kw, **parameters)

    def _key(self, name: str) -> str:
        return f"{self.path}/{name}".partition("/")[2]

    def _no_conditions(self) -> SheError:
        return SheError(
            f"{self} cannot be a workspace: its store does not honour conditional writes (If-Match and "
            "If-None-Match), so two jobs could undo each other's work. Name another store, or a folder."
        )

    def objects(self) -> dict[str, tuple[str, int]]:
        """The version and the size of each object, by its name."""
        prefix = self._key("")

        def list_pages(filesystem: Any) -> dict[str, tuple[str, int]]:
            found = {}
            position: dict[str, str] = {}
            while True:
                page = self._call(filesystem, "list_objects_v2", Prefix=prefix, **position)
                for each in page.get("Contents", []):
                    if not each["Key"].endswith("/"):  # A console makes an empty object for each folder.
                        found[each["Key"].removeprefix(prefix)] = (each["ETag"], each["Size"])
                if not page["IsTruncated"]:
                    return found
                position = {"ContinuationToken": page["NextContinuationToken"]}

        try:
            return self._request(list_pages)
        except FileNotFoundError:
            bucket = self.path.partition("/")[0]
            raise StoreError(f"Cannot use {self}: there is no bucket {bucket}. Check its name, or create it.") from None

    def status(self, name: str) -> Status | None:
        try:
            head = self._request(lambda filesystem: self._call(filesystem, "head_object", Key=self._key(name)))
        except FileNotFoundError:
            return None
        # A proxy may add a second date, after a comma: "Mon, 04 Jan 2027 15:00:00 GMT, Mon, ...".
        now = parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"].partition("GMT")[0] + "GMT")
        return Status(head["ETag"], head["ContentLength"], (now - head["LastModified"]).total_seconds())

    def _content(self, name: str) -> bytes:
        # In one request, so that it is all of one version.
        return bytes(self._request(lambda filesystem: filesystem.cat_file(f"{self.path}/{name}", max_concurrency=1)))

    def get(self, name: str, size: int, file: Path) -> None:
        with atomic_file(file, only_writer=True) as scratch:
            if size > _ONE_REQUEST_BYTES:
                (self / name).download(scratch)
            else:
                scratch.write_bytes(self._content(name))

    def _put_if(self, name: str, content: bytes, replaces: str | None) -> str | None:
        """The new version, or None if the store has refused."""
        condition = {"IfMatch": replaces} if replaces else {"IfNoneMatch": "*"}

        def put(filesystem: Any) -> str | int:
            try:
                return str(filesystem.pipe_file(f"{self.path}/{name}", content, **condition)["ETag"])
            except OSError as error:
                status = _http_status(error)
                if status in (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.NOT_FOUND, HTTPStatus.NOT_IMPLEMENTED):
                    return status
                raise

        answer = self._request(put)
        if answer == HTTPStatus.NOT_IMPLEMENTED:
            raise self._no_conditions()
        return answer if isinstance(answer, str) else None

    def _conflict(self, name: str) -> Conflict:
        return Conflict(f"Another job has changed {self / name}, so this one stops. Run it again.")

    def put(self, name: str, content: bytes, replaces: str | None) -> str:
        """Returns the new version. Raises `Conflict` unless the stored one is `replaces`."""
        version = self._put_if(name, content, replaces)
        if version:
            return version
        # If the answer to a write is lost, the next try is refused on account of that very write.
        status = self.status(name)
        if status and status.size == len(content) and self._content(name) == content:
            return status.version
        raise self._conflict(name)

    def put_file(self, name: str, file: Path, replaces: str | None) -> str:
        if file.stat().st_size <= _ONE_REQUEST_BYTES:
            return self.put(name, file.read_bytes(), replaces)
        # s3fs sends no If-Match with an upload in parts, so the version is checked beforehand.
        before = self.status(name)
        if (before.version if before else None) != replaces:
            raise self._conflict(name)
        (self / name).upload(file)
        after = self.status(name)
        if after is None:
            raise self._conflict(name)
        return after.version

    def claim(self) -> None:
        """Marks it as a workspace, and makes sure that the store refuses what it must. The marker is always empty."""
        self.put(WORKSPACE_MARKER, b"", None)
        if any(self._put_if(WORKSPACE_MARKER, b"", wrong) for wrong in (None, _NOBODYS_VERSION)):
            raise self._no_conditions()
