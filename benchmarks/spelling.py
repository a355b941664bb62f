"""The share of authors' summaries that come back as written from their lower-case tokens, by language.

    python benchmarks/spelling.py DATASET

The spellings are learnt from `train`. A first capital and a final stop may differ. It needs no model.
"""

import argparse
import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from schemas.dataset import Dataset
from schemas.settings import Settings
from she_model.data.streaming import read_split
from she_model.inference.profile import sample_of_summaries
from she_model.inference.spelling import readable, usual_spellings


def rows_of(dataset: Dataset, split: str, columns: list[str]) -> Iterator[dict[str, str]]:
    for batch in read_split(dataset, split, columns):
        yield from batch.to_pylist()


def usual_of(dataset: Dataset) -> dict[str, str]:
    """As a describer has them, with the commonest words of the references in place of a model's vocabulary."""
    uses = Counter(word for row in rows_of(dataset, "train", ["reference"]) for word in row["reference"].split())
    prose = {word: word for word, _ in uses.most_common(Settings().model.summary_words)}
    return prose | usual_spellings(sample_of_summaries(dataset))


def comparable(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:].rstrip(".。")


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("dataset", type=Path)
    cli.add_argument("--split", default="valid")
    arguments = cli.parse_args()
    dataset = Dataset.open(arguments.dataset)
    usual = usual_of(dataset)
    rows = list(rows_of(dataset, arguments.split, ["summary", "reference", "code", "class_name", "language"]))

    started = time.process_time()
    sentences = [
        readable(row["reference"], f"{row['class_name']} {row['code']}", usual, row["language"]) for row in rows
    ]
    milliseconds = 1000 * (time.process_time() - started) / len(rows)

    survivals = defaultdict(list)
    for row, sentence in zip(rows, sentences, strict=True):
        for group in ("all", row["language"]):
            survivals[group].append(comparable(sentence) == comparable(row["summary"]))
    shares = {group: {"rows": len(each), "percent": round(100 * mean(each), 1)} for group, each in survivals.items()}
    print(json.dumps({"as_written": shares, "milliseconds_each": round(milliseconds, 3)}, indent=1, sort_keys=True))


if __name__ == "__main__":
    main()
