"""The parse cache, through which workers hand their rows back. It outlives the job.

A staged shard is `NAME.arrow`, the rows, and `NAME.keys`, a small Parquet table that is written last.
"""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipelines.dataset.staging import BLOCK_ROWS, KEYS, StagedShard
from pipelines.parsing.duplicate_keys import key_of
from pipelines.store import StoredPath, concurrently
from schemas.errors import SheError
from schemas.io.parquet import DAMAGE, from_parquet, read_table, to_parquet

_UNITS_IN_USE = "in-use.parquet"
# 0123456789abcdef.keys
_KEYS_FILE = re.compile(r"([0-9a-f]{16})\.keys")

Units = NDArray[np.int64]


def rows_path(stage: StoredPath, shard: int) -> StoredPath:
    return stage / f"{shard:016x}.arrow"


def keys_path(stage: StoredPath, shard: int) -> StoredPath:
    return stage / f"{shard:016x}.keys"


def store_shard(stage: StoredPath, shard: StagedShard) -> None:
    if shard.rows:
        rows_path(stage, shard.key).write(shard.rows)
    keys_path(stage, shard.key).write(shard.keys)


def _are_among(units: Units, sorted_units: Units) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = sorted_units.searchsorted(units, "right") > sorted_units.searchsorted(units)
    return found


class Stage:
    """The caller's view of it. A damaged shard is dropped, and so parsed again.

    The database reads only from a disk, so a remote stage's tables of keys are copied to `mirror`.
    """

    def __init__(self, path: StoredPath, mirror: Path) -> None:
        self.path = path
        self._mirror = mirror if path.is_remote else Path(path.path)
        self._names = set(path.files())
        shards = [int(match[1], 16) for match in map(_KEYS_FILE.fullmatch, self._names) if match]
        held = dict(zip(shards, concurrently(self._checked_units, shards), strict=True))
        self._units = {shard: units for shard, units in held.items() if units is not None}
        self._added: set[int] = set()
        self._discard(held.keys() - self._units.keys())

    def _keys_file(self, shard: int) -> Path:
        keys = keys_path(self.path, shard)
        file = self._mirror / keys.name
        if keys.is_remote and not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(keys.read())
        return file

    def _checked_units(self, shard: int) -> Units | None:
        rows = rows_path(self.path, shard)
        try:
            file = self._keys_file(shard)
        except FileNotFoundError:
            return None
        with suppress(SheError, *DAMAGE):
            table = read_table(file, "", ["unit", "row"])
            has_rows = table["row"].null_count < len(table)
            if has_rows and not rows.is_remote:
                with rows.open(1 << 12) as content:
                    pa.ipc.open_file(content)
            if not has_rows or rows.name in self._names:
                units: Units = table["unit"].unique().to_numpy()
                return units
        return None

    def _discard(self, shards: Collection[int]) -> None:
        for shard in shards:
            self._units.pop(shard, None)
            (self._mirror / keys_path(self.path, shard).name).unlink(missing_ok=True)
        for path_of in (keys_path, rows_path):
            self.path.remove_files(path_of(self.path, shard).name for shard in shards)

    def units(self) -> Units:
        """Those that were staged when the job began."""
        return np.concatenate([np.zeros(0, np.int64), *self._units.values()])

    def add(self, shards: Iterable[int]) -> None:
        self._added.update(shards)

    def key_files(self) -> list[Path]:
        return list(concurrently(self._keys_file, sorted(self._added.union(self._units))))

    def keep_only(self, units: Units) -> None:
        """Drops the shards that hold none of these sorted units, and notes the units for `compact`."""
        self._discard([shard for shard, held in self._units.items() if not _are_among(held, units).any()])
        (self.path / _UNITS_IN_USE).write(to_parquet(pa.table({"unit": units})))

    def remove_others(self, wanted: set[str], folders: Collection[str]) -> None:
        """Of the files that these folders had when the job began, leaves only `wanted`. Half-written ones go too."""
        unwanted = {name for name in self._names - wanted if name.partition("/")[0] in folders}
        self.path.remove_files(unwanted.union(name for name in self._names if name.endswith(".partial")))

    def _rewrite(self, shard: int, units: Units) -> None:
        """Adds a shard with only these of its units."""
        keys = read_table(self._keys_file(shard), "")
        keys = keys.filter(pc.is_in(keys["unit"], pa.array(units)))
        old_rows = keys["row"].drop_null()
        blocks = []
        if len(old_rows):
            rows = pa.ipc.open_file(rows_path(self.path, shard).read()).read_all()
            blocks = rows.take(old_rows).combine_chunks().to_batches(BLOCK_ROWS)
        new_shard = key_of(str(shard), *map(str, units))
        changes = {"shard": pa.repeat(new_shard, len(keys)), "row": pc.index_in(keys["row"], old_rows)}
        keys = pa.table({name: changes.get(name, keys[name]) for name in KEYS.names}, KEYS)
        store_shard(self.path, StagedShard.of(new_shard, keys, blocks))

    def compact(self) -> None:
        """Removes all that is cached of files and rows that the latest job did not read."""
        try:
            in_use = from_parquet((self.path / _UNITS_IN_USE).read())["unit"].to_numpy()
        except DAMAGE:
            in_use = np.zeros(0, np.int64)
        finished = {rows_path(self.path, shard).name for shard in self._units}
        self.path.remove_files(name for name in self._names - finished if name.endswith(".arrow"))
        for shard, held in list(self._units.items()):
            is_used = _are_among(held, in_use)
            if is_used.all():
                continue
            if is_used.any():
                with suppress(*DAMAGE):  # Its units are then parsed again.
                    self._rewrite(shard, held[is_used])
            self._discard([shard])
