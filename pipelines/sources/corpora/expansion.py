"""How far a compressed file may expand, so that a small one cannot fill the disk or the memory."""

import gzip
from pathlib import Path

from schemas.errors import SheError

MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 200_000_000


def require_modest(packed: Path, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed_bytes):
        raise SheError(f"{packed.name} expands over {MAX_EXPANSION} times. If you trust it, unpack it.")


class BoundedGzip(gzip.GzipFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._path = path
        self._packed_bytes = path.stat().st_size

    def read1(self, size: int = -1) -> bytes:
        require_modest(self._path, self._packed_bytes, self.tell())
        return super().read1(size)

    def read(self, size: int | None = -1) -> bytes:
        return b"".join(iter(self.read1, b"")) if size is None or size < 0 else super().read(size)
