"""Chooses the rows that the shipped adapter is trained on, from the base model's dataset.

    python benchmarks/adapter_rows.py DATASET ROWS.jsonl

A pretrained model learns a manner from a few rows, so they are chosen for theirs: one plain sentence that adds
something to the function's name, and says almost nothing that the code does not show.
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from schemas.dataset import Dataset
from she_model.data.grounding import count_claims
from she_model.data.streaming import read_split

COLUMNS = ["language", "class_name", "code", "summary"]
ROWS = {"train": 1600, "valid": 40, "test": 40}
# No language gets more than this share of a split's rows.
LANGUAGE_SHARE = 0.12
CODE_CHARACTERS = range(80, 700)
# "Reads the next line from the stream.", with 5 to 16 words and no markup
PLAIN_SENTENCE = re.compile(r"(?!This |The |An? |If |Helper |Called )\w+( [\w,'-]+){4,15}\.", re.ASCII)


def plain_rows(dataset: Dataset, split: str) -> Iterator[dict[str, str]]:
    for rows in read_split(dataset, split, [*COLUMNS, "id", "reference", "node_values", "node_types"]):
        ungrounded, details = count_claims(rows)
        is_grounded = (details >= 1) & (ungrounded <= 1) & (ungrounded < details)
        for row in rows.filter(is_grounded).select([*COLUMNS, "id"]).to_pylist():
            if len(row["code"]) in CODE_CHARACTERS and PLAIN_SENTENCE.fullmatch(row["summary"]):
                yield row


def chosen_rows(dataset: Dataset, split: str) -> list[dict[str, str]]:
    """Ids are hashes, so the lowest are a random sample."""
    by_language: Counter[str] = Counter()
    chosen = []
    for row in sorted(plain_rows(dataset, split), key=lambda row: row["id"]):
        if by_language[row["language"]] < LANGUAGE_SHARE * ROWS[split]:
            by_language[row["language"]] += 1
            chosen.append({column: row[column] for column in COLUMNS} | {"split": split})
    return chosen[: ROWS[split]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    dataset = Dataset.open(arguments.dataset)
    lines = [json.dumps(row) + "\n" for split in ROWS for row in chosen_rows(dataset, split)]
    arguments.out.write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
