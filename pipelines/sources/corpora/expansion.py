"""How far a compressed file may expand, so that a small one cannot fill the disk or the memory."""

import gzip
from typing import IO

from pipelines.sources.corpora.data_files import DataFile
from schemas.errors import SheError

MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 200_000_000


def require_modest(name: str, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed_bytes):
        raise SheError(f"{name} expands over {MAX_EXPANSION} times. If you trust it, unpack it.")


class BoundedGzip(gzip.GzipFile):
    def __init__(self, file: DataFile, packed: IO[bytes]) -> None:
        super().__init__(fileobj=packed, mode="rb")
        self._file = file

    def read1(self, size: int = -1) -> bytes:
        require_modest(self._file.name, self._file.stamp.size, self.tell())
        return super().read1(size)

    def read(self, size: int | None = -1) -> bytes:
        return b"".join(iter(self.read1, b"")) if size is None or size < 0 else super().read(size)
