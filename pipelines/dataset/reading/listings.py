"""How a worker hands over what it has read.

A *listing* is a Parquet file with an entry for each unit and each skipped file, and with the reader's notes. It stays
in the stage, where it spares a later job the reading. Units that are yet to be parsed go into *parcels*, which are
plain runs of bytes in the job's folder.
"""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from pipelines.dataset.job import Job
from pipelines.dataset.unit import Unit
from pipelines.store import StoredPath, concurrently
from schemas.errors import TransientError
from schemas.io.parquet import DAMAGE, from_parquet, to_parquet

LISTINGS = "listings"
_PARCEL_BYTES = 8_000_000
_STAGED_UNITS = "staged-units"

ENTRY = pa.schema(
    {
        # Null for what is skipped, which has a reason instead.
        "unit": pa.int64(),
        "reason": pa.string(),
        "repo": pa.string(),
        "path": pa.string(),
        "language": pa.string(),
        "rows": pa.int64(),
        # A file's place in the corpus. In the order of this hash, every shard is a random sample of the files.
        "rank": pa.int64(),
        # Which of the reader's origins it came from.
        "origin": pa.int32(),
        # Hashes of where a file lies on the user's disk, and of its metadata if that can be trusted.
        "location": pa.int64(),
        "stamp": pa.int64(),
        # Where its content is, and that of each header.
        "extents": pa.list_(pa.struct({"parcel": pa.string(), "start": pa.int64(), "stop": pa.int64()})),
    }
)
_LASTING = [name for name in ENTRY.names if name not in ("stamp", "extents")]


class Listing(NamedTuple):
    entries: pa.Table
    # JSON data.
    notes: Any
    # Equal for listings that give the same dataset.
    digest: str


def listing_path(job: Job, key: str) -> StoredPath:
    return job.stage / LISTINGS / key


def read_listing(job: Job, key: str) -> Listing | None:
    """None, if it is missing or damaged."""
    with suppress(*DAMAGE, ValueError, KeyError):
        table = from_parquet(listing_path(job, key).read())
        notes = table.schema.metadata[b"notes"]
        if xxhash.xxh3_64_hexdigest(notes).encode() == table.schema.metadata[b"checksum"]:
            digest = table.schema.metadata[b"digest"].decode()
            return Listing(table.replace_schema_metadata(), json.loads(notes), digest)
    return None


def required_listings(job: Job, keys: Iterable[str]) -> Iterator[Listing]:
    """Those that the workers have just left or confirmed."""
    for listing in concurrently(partial(read_listing, job), keys):
        if listing is None:
            raise TransientError(f"A listing in {job.stage} is lost. Is another job using it? Run the command again.")
        yield listing


def announce_staged(job: Job, units: NDArray[np.int64]) -> None:
    """Tells the workers which units need no parsing."""
    (job.folder / _STAGED_UNITS).write(np.sort(units).astype("<i8").tobytes(), durable=False)


@lru_cache(maxsize=1)
def _staged_units(folder: StoredPath) -> NDArray[np.int64]:
    return np.frombuffer((folder / _STAGED_UNITS).read(), "<i8")


def is_staged(job: Job, unit: int) -> bool:
    staged = _staged_units(job.folder)
    place = staged.searchsorted(unit)
    return bool(place < len(staged) and staged[place] == unit)


def is_all_staged(job: Job, listing: Listing) -> bool:
    return all(is_staged(job, unit) for unit in listing.entries["unit"].drop_null().to_pylist())


class ListingWriter:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._entries: list[dict[str, Any]] = []
        self._headers: dict[bytes, dict[str, Any]] = {}
        self._parcel = bytearray()
        # Never that of another attempt at the same item, which may have read something else.
        self._parcel_name = uuid.uuid4().hex

    def _close_parcel(self) -> None:
        (self._job.folder / self._parcel_name).write(bytes(self._parcel), durable=False)
        self._parcel = bytearray()
        self._parcel_name = uuid.uuid4().hex

    def _pack(self, content: bytes) -> dict[str, Any]:
        if len(self._parcel) > _PARCEL_BYTES:
            self._close_parcel()
        start = len(self._parcel)
        self._parcel += content
        return {"parcel": self._parcel_name, "start": start, "stop": len(self._parcel)}

    def _pack_once(self, header: bytes) -> dict[str, Any]:
        key = xxhash.xxh3_128_digest(header)
        if key not in self._headers:
            self._headers[key] = self._pack(header)
        return self._headers[key]

    def add(self, **entry: object) -> None:
        self._entries.append(entry)

    def add_unit(self, unit: Unit, **entry: object) -> None:
        key = unit.key()
        if not is_staged(self._job, key):
            entry["extents"] = [self._pack(unit.content), *map(self._pack_once, unit.headers)]
        self._entries.append(
            entry | {"unit": key, "repo": unit.repo, "path": unit.path, "language": unit.language, "rows": unit.rows}
        )

    def write(self, key: str, notes: object) -> None:
        if self._parcel:
            self._close_parcel()
        digest = xxhash.xxh3_128()
        for entry in self._entries:
            digest.update(json.dumps([entry.get(name) for name in _LASTING]).encode())
        text = json.dumps(notes).encode()
        # Parquet's own checksums leave the footer out.
        footer = {"notes": text, "checksum": xxhash.xxh3_64_hexdigest(text), "digest": digest.hexdigest()}
        table = pa.Table.from_pylist(self._entries, ENTRY.with_metadata(footer))
        listing_path(self._job, key).write(to_parquet(table), durable=False)
