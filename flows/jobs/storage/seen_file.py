"""The keys of a model's training rows, as they travel with it. They are hashes, and hold no text."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from pipelines.parsing.duplicate_keys import KEY_VERSION
from pipelines.parsing.sketches import sketch_of
from schemas.errors import SheError

SHARED_SEEN = "seen.safetensors"
# A sketch is null where a model of key version 1 has lost its training data, and beside a short key.
KEYS = pa.schema({"near_key": pa.int64(), "sketch": pa.binary()})
_SKETCH_BYTES = len(sketch_of("code", ""))
# A short key is a near key's highest five bytes. Among a million of them, a new row matches one by chance about
# once in 500,000 times.
_SHORT_BYTES = 5
_DROPPED_BITS = 8 * (8 - _SHORT_BYTES)


def shortened(near_keys: NDArray[np.int64]) -> NDArray[np.int64]:
    return near_keys >> _DROPPED_BITS << _DROPPED_BITS


class SeenKeys(NamedTuple):
    table: pa.Table
    # False if the model, or an ancestor, also trained on rows whose keys nobody has.
    is_complete: bool

    def is_short(self) -> NDArray[np.bool_]:
        """For each row of the table."""
        near_keys = self.table["near_key"].to_numpy()
        is_short: NDArray[np.bool_] = (near_keys == shortened(near_keys)) & self.table["sketch"].is_null().to_numpy()
        return is_short

    def as_short_keys(self) -> "SeenKeys":
        """A sixteenth of the size, but edited copies are no longer recognised."""
        near_keys = np.unique(shortened(self.table["near_key"].to_numpy()))
        return SeenKeys(pa.table([near_keys, pa.nulls(len(near_keys), pa.binary())], schema=KEYS), self.is_complete)


def write_shared_keys(folder: Path, keys: SeenKeys) -> None:
    """The same keys give the same bytes. Rows that have a sketch come first."""
    has_sketch = keys.table["sketch"].is_valid().to_numpy()
    near_keys = keys.table["near_key"].to_numpy()
    is_short = keys.is_short()
    sketches = b"".join(keys.table["sketch"].drop_null().to_pylist())
    tensors = {
        "key_version": np.array(KEY_VERSION),
        "is_complete": np.array(keys.is_complete),
        "near_keys": np.concatenate([near_keys[has_sketch], near_keys[~has_sketch & ~is_short]]),
        "short_keys": near_keys[is_short].astype(">i8").view(np.uint8).reshape(-1, 8)[:, :_SHORT_BYTES].copy(),
        "sketches": np.frombuffer(sketches, np.uint8).reshape(-1, _SKETCH_BYTES),
    }
    (folder / SHARED_SEEN).write_bytes(save(tensors))


def read_shared_keys(folder: Path) -> SeenKeys:
    """A model without the file has seen rows that nobody knows."""
    file = folder / SHARED_SEEN
    if not file.exists():
        return SeenKeys(KEYS.empty_table(), is_complete=False)
    try:
        tensors = load(file.read_bytes())
        version = tensors["key_version"].item()
        if version > KEY_VERSION:
            raise SheError(f"{file} has keys of version {version}, and this release reads {KEY_VERSION}. Upgrade SHE.")
        short_keys = tensors.get("short_keys", np.zeros((0, _SHORT_BYTES), np.uint8))
        padded = np.pad(short_keys, [(0, 0), (0, 8 - _SHORT_BYTES)]).view(">i8").ravel()
        near_keys = np.concatenate([tensors["near_keys"], padded.astype(np.int64)])
        sketches = [row.tobytes() for row in tensors["sketches"].view(np.uint8).reshape(-1, _SKETCH_BYTES)]
        lacking = [None] * (len(near_keys) - len(sketches))
        table = pa.table([near_keys, sketches + lacking], schema=KEYS)
        return SeenKeys(table, bool(tensors["is_complete"]) and version == KEY_VERSION)
    except (SafetensorError, KeyError, TypeError, ValueError, pa.ArrowException) as error:
        raise SheError(f"{file} is damaged. Export the model again.") from error
