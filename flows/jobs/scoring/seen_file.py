"""The keys of a model's training rows, as they travel with it. They are hashes, and hold no text."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.numpy import load, save

from pipelines.parsing.duplicate_keys import KEY_VERSION
from pipelines.parsing.sketches import sketch_of
from schemas.errors import SheError

SHARED_SEEN = "seen.safetensors"
# A sketch is null where a model of key version 1 has lost its training data.
KEYS = pa.schema({"near_key": pa.int64(), "sketch": pa.binary()})
_SKETCH_BYTES = len(sketch_of("code", ""))


class SeenKeys(NamedTuple):
    table: pa.Table
    # False if the model, or an ancestor, also trained on rows whose keys nobody has.
    is_complete: bool


def write_shared_keys(folder: Path, keys: SeenKeys) -> None:
    """The same keys give the same bytes. Rows that have a sketch come first."""
    has_sketch = keys.table["sketch"].is_valid().to_numpy()
    near_keys = keys.table["near_key"].to_numpy()
    sketches = b"".join(keys.table["sketch"].drop_null().to_pylist())
    tensors = {
        "key_version": np.array(KEY_VERSION),
        "is_complete": np.array(keys.is_complete),
        "near_keys": np.concatenate([near_keys[has_sketch], near_keys[~has_sketch]]),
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
        near_keys = tensors["near_keys"]
        sketches = [row.tobytes() for row in tensors["sketches"].view(np.uint8).reshape(-1, _SKETCH_BYTES)]
        lacking = [None] * (len(near_keys) - len(sketches))
        table = pa.table([near_keys, sketches + lacking], schema=KEYS)
        return SeenKeys(table, bool(tensors["is_complete"]) and version == KEY_VERSION)
    except (SafetensorError, KeyError, TypeError, ValueError, pa.ArrowException) as error:
        raise SheError(f"{file} is damaged. Export the model again.") from error
