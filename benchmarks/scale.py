"""Training's data and preprocessing as the rows grow.

    python benchmarks/scale.py DATASET

gives streaming memory and `nearest` from 10,000 to a million training rows, and the time of scoring. A training split
of the wanted size is made by listing the dataset's shards over and over.

    python benchmarks/scale.py --rows N [--trees FOLDER...] [--seaweed WEED]

preprocesses a table of N rows, one of 10 N, and the source trees, on two Dask workers. It gives the caller's share of
the processor time, the peak memory of each kind of process, and the cost of an unchanged rerun. With the path of
SeaweedFS's `weed`, the sources, the stage and the datasets lie in S3 on loopback.
"""

import argparse
import itertools
import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cluster
import psutil
import pyarrow as pa
from tasks import public_data

from schemas.dataset import Dataset

SIZES = (10_000, 100_000, 1_000_000)


def resized(dataset: Dataset, rows: int, folder: Path) -> Dataset:
    (folder / "train").mkdir(parents=True)
    shards: dict[str, int] = {}
    for number, (shard, size) in enumerate(itertools.cycle(dataset.shards("train").items())):
        if sum(shards.values()) >= rows:
            break
        (folder / "train" / f"{number}.parquet").symlink_to(shard)
        shards[f"{number}.parquet"] = size
    return Dataset(folder, {"splits": {"train": {"rows": sum(shards.values()), "shards": shards}}})


def stream(dataset: Dataset) -> dict[str, float]:
    """One pass of finished batches. A split of up to one window is read whole, and larger ones a window at a time."""
    from schemas.settings import ModelSettings
    from she_model.data.added_nodes import InputBuilder
    from she_model.data.batches import make_batch
    from she_model.data.batching import BatchSize, Position
    from she_model.data.streaming import TrainingStream
    from she_model.data.vocabulary import Vocabulary

    started, peak, vocabulary = time.perf_counter(), 0, Vocabulary.of([], [])
    batches = TrainingStream(dataset, BatchSize(256, 0), 0, InputBuilder(ModelSettings()))(Position())
    for _, rows in itertools.takewhile(lambda batch: batch[0].epoch == 0, batches):
        make_batch(rows, vocabulary, max_nodes=400, max_words=50)
        peak = max(peak, psutil.Process().memory_info().rss)
    return {"peak_mb": peak / 1e6, "rows_per_second": dataset.rows("train") / (time.perf_counter() - started)}


def nearest(dataset: Dataset, training: Dataset) -> dict[str, float]:
    from she_model.data.streaming import read_split
    from she_model.retrieval.reference_systems import NEAREST_COLUMNS, nearest_summaries

    queries = pa.concat_batches(list(read_split(dataset, "test", NEAREST_COLUMNS)))
    started = time.perf_counter()
    nearest_summaries(queries, lambda: read_split(training, "train", NEAREST_COLUMNS))
    return {"queries": len(queries), "seconds": time.perf_counter() - started}


def scoring() -> dict[str, float]:
    """With its imports and the loading of WordNet."""
    started = time.perf_counter()
    from she_model.metrics.scoring import WITHOUT_JAR, score_systems

    folder = public_data() / "scores"
    predictions, references = ((folder / name).read_text().splitlines() for name in ("codenn.pred", "tl-codesum.gold"))
    score_systems({"system": predictions}, references, WITHOUT_JAR)["system"].scores()
    return {"rows": len(references), "seconds": time.perf_counter() - started}


def main(dataset: Dataset) -> None:
    fresh_processes = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh_processes as pool:
        print(json.dumps({"scoring": pool.submit(scoring).result()}), flush=True)
        for size in SIZES:
            training = resized(dataset, size, Path(folder, str(size)))
            result = {
                "stream": pool.submit(stream, training).result(),
                "nearest": pool.submit(nearest, dataset, training).result(),
            }
            print(json.dumps({"training_rows": training.rows("train"), **result}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path, nargs="?")
    parser.add_argument("--rows", type=int, default=0)
    parser.add_argument("--trees", type=Path, nargs="+", default=[])
    parser.add_argument("--seaweed", type=Path)
    arguments = parser.parse_args()
    if arguments.dataset:
        main(Dataset.open(arguments.dataset))
    elif arguments.rows or arguments.trees:
        cluster.main(arguments.rows, arguments.trees, arguments.seaweed)
    else:
        parser.error("Name a dataset, --rows or --trees.")
