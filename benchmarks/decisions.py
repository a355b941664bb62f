"""The caller's memory and time while it decides copies and splits, on made-up keys. Nothing is parsed.

    python benchmarks/decisions.py ROWS [--rerun]

One row in ten is an edited copy of another, and one in ten is a rejection. Each row is a file of its own in one
repository, which is the hardest case for the splits. `--rerun` decides again, with the ledger of the first time.
"""

import argparse
import json
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipelines.beam.runner import import_beam
from pipelines.dataset.database import load_entries, open_database
from pipelines.dataset.filters import Filters
from pipelines.dataset.job import Job
from pipelines.dataset.output import assembly
from pipelines.dataset.reading.corpus import Corpus
from pipelines.dataset.splitting.ledger import Ledger
from pipelines.dataset.staging import KEYS
from pipelines.preprocess import decide
from pipelines.store import StoredPath
from schemas.settings import DataSettings

SHARD_ROWS = 50_000


def keys_of(shard: int) -> pa.Table:
    """A staged shard with one unit."""
    generator = np.random.default_rng(shard)
    hashes = generator.integers(2**62, size=(4, SHARD_ROWS))
    sketches = generator.integers(256, size=(SHARD_ROWS, 74), dtype=np.uint8)
    sketches[:, 8:10] = 40, 0  # The number of tokens.
    sketches[1::10, :-4] = sketches[0::10, :-4]
    ordinals = np.arange(SHARD_ROWS)
    columns = {
        "ordinal": ordinals,
        "line": ordinals,
        "row": ordinals,
        "reason": pa.array(np.full(SHARD_ROWS, "no_comment"), mask=ordinals % 10 != 5),
        "id": [f"{value:016x}" for value in hashes[0].tolist()],
        "comment": pc.binary_join_element_wise("Does what is called", pa.array(hashes[1]).cast(pa.string()), " "),
        "sketch": pa.Array.from_buffers(pa.binary(74), SHARD_ROWS, [None, pa.py_buffer(sketches)]),
    }
    columns |= dict.fromkeys(("exact_key", "rows_key", "comment_key"), hashes[2])
    columns |= dict.fromkeys(("near_key", "file_key"), hashes[3])
    constants = {"shard": shard, "unit": shard, "repo": "a", "path": "a.jsonl", "language": "python", "repo_key": 1}
    constants |= {"name": "f", "published": "", "published_holdout": False}
    arrays = [columns.get(name, pa.repeat(constants.get(name), SHARD_ROWS)) for name in KEYS.names]
    own_entry = pa.Table.from_pylist([{"shard": shard, "unit": shard, "ordinal": -1, "found": SHARD_ROWS}], KEYS)
    return pa.concat_tables([pa.table(arrays, KEYS.names).cast(KEYS), own_entry])


def measure(folder: Path, files: list[Path]) -> dict[str, float]:
    started = time.process_time()
    settings = DataSettings()
    job = Job(StoredPath.at(folder), StoredPath.at(folder / "job"), settings, "")
    with tempfile.TemporaryDirectory(dir=folder) as scratch, open_database(Path(scratch, "keys"), 2) as database:
        database.execute(f"""
            create table units as
                select range as unit, range as position, 1 as first_row, false as excluded from range({len(files)});
            create table skipped (repo varchar, path varchar, reason varchar);
        """)
        load_entries(database, files)
        manifest = decide(database, Corpus([], [], [], "", set(), set()), job, Ledger(folder), Filters(settings))
        assembly.order_shards(database, job, job.folder)
        assembly.write_rejections(database, folder / "rejections")
        assembly.describe_split(database, "train", [], [])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return manifest["counts"] | {"processor_seconds": time.process_time() - started, "peak_mb": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("--rerun", action="store_true")
    arguments = parser.parse_args()
    import_beam()  # A job's caller has it in memory.
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{shard}.keys") for shard in range(arguments.rows // SHARD_ROWS)]
        for shard, file in enumerate(files):
            pq.write_table(keys_of(shard), file, row_group_size=SHARD_ROWS // 5)
        for _ in range(1 + arguments.rerun):
            print(json.dumps(measure(Path(folder), files)), flush=True)


if __name__ == "__main__":
    main()
