"""Writes the fixed task `java-small` in the TL-CodeSum layout.

    python benchmarks/tasks.py FOLDER

It trains on the first 8,214 rows of the published validation split, validates on the other 500, and tests on the
published test split. SHE_DATA names the folder that holds `tl-codesum`.
"""

import os
import sys
from pathlib import Path

TRAINING_ROWS = 8214


def public_data() -> Path:
    if "SHE_DATA" not in os.environ:
        sys.exit("Set SHE_DATA to the folder that holds tl-codesum. See docs/benchmarks.md.")
    return Path(os.environ["SHE_DATA"])


def write_tl_codesum(folder: Path, splits: dict[str, tuple[str, slice]]) -> Path:
    """Each split is a range of lines from a published one."""
    for split, (published, rows) in splits.items():
        (folder / split).mkdir(parents=True, exist_ok=True)
        for suffix in ("code", "nl"):
            source = public_data() / "tl-codesum" / published / f"{published}.token.{suffix}"
            lines = source.read_bytes().splitlines(keepends=True)
            (folder / split / f"{split}.token.{suffix}").write_bytes(b"".join(lines[rows]))
    return folder


def write_java_small(folder: Path) -> Path:
    splits = {"train": ("valid", slice(TRAINING_ROWS)), "valid": ("valid", slice(TRAINING_ROWS, None))}
    return write_tl_codesum(folder, splits | {"test": ("test", slice(None))})


if __name__ == "__main__":
    print(write_java_small(Path(sys.argv[1])))
