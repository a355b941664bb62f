"""Cuts a large table for several workers: Parquet by its row groups, and JSON Lines by ranges of bytes."""

import io
from collections.abc import Iterator

import pyarrow.parquet as pq

from pipelines.sources.corpora.data_files import DataFile
from schemas.io.parquet import DAMAGE

CUT_BYTES = 16_000_000
_SAMPLE_BYTES = 1 << 20

# A start and a stop, in row groups or in bytes.
Cut = tuple[int, int]


def is_json_list(start: str) -> bool:
    return start[:100].lstrip().startswith("[")


def _row_group_cuts(file: DataFile) -> Iterator[Cut]:
    with file.stored.open(1 << 16) as content:
        metadata = pq.read_metadata(content)
    first = 0
    size = 0
    for group in range(metadata.num_row_groups):
        size += metadata.row_group(group).total_byte_size
        if size >= CUT_BYTES or group + 1 == metadata.num_row_groups:
            yield first, group + 1
            first = group + 1
            size = 0


def _byte_cuts(file: DataFile) -> list[Cut]:
    sample = file.stored.read(0, _SAMPLE_BYTES).decode("utf-8-sig", errors="replace")
    if is_json_list(sample) or "\n" not in sample:
        return []
    return [(start, start + CUT_BYTES) for start in range(0, file.stamp.size, CUT_BYTES)]


def cuts_of(file: DataFile) -> list[Cut]:
    """A table that is read whole has none. A quoted cell of a CSV file may span lines, and gzip cannot seek."""
    try:
        if file.suffix == ".parquet":
            return list(_row_group_cuts(file))
        if "json" in file.suffix and file.stamp.size > CUT_BYTES:
            return _byte_cuts(file)
    except DAMAGE:  # Whoever reads it will say what is wrong.
        pass
    return []


def lines_in(file: DataFile, cut: Cut) -> Iterator[str]:
    """The lines that begin in this range of bytes."""
    start, stop = cut
    with file.stored.open() as content:
        if start:
            content.seek(start - 1)
            content.readline()
        text = content.read(max(0, stop - content.tell()))
        if text and not text.endswith(b"\n"):
            text += content.readline()
    return io.TextIOWrapper(io.BytesIO(text), "utf-8" if start else "utf-8-sig", newline="")
