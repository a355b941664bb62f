"""Which rows are resampled together. The functions of one file, or of one repository, tend to score alike."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipelines.languages.catalogue import language_of_file
from schemas.runs import Resampled

# A whole file that a table holds without a path, as in `part-0.jsonl#03f9c2d47a1be865`.
_FILE_IN_TABLE = re.compile(r"#-?[0-9a-f]{15,16}$")


@dataclass(frozen=True)
class Clusters:
    # A number for each row, which the rows of one cluster share.
    of_row: NDArray[np.int64]
    resampled: Resampled


def clusters_of(rows: pa.Table | pa.RecordBatch, split_by: str) -> Clusters:
    """Repositories where the split is by repository, and otherwise files. `rows` need `repo` and `path`."""
    repos = rows["repo"].to_pylist()
    paths = rows["path"].to_pylist()
    # One repository shows nothing of how repositories vary.
    by_repository = split_by == "repository" and len(set(repos)) > 1
    numbers: dict[Hashable, int] = {}
    of_row = []
    lone_rows = 0
    for row, (repo, path) in enumerate(zip(repos, paths, strict=True)):
        cluster: Hashable
        if by_repository:
            cluster = repo
        elif language_of_file(path) or _FILE_IN_TABLE.search(path):
            cluster = (repo, path)
        else:  # A row whose file is not known has the path of its table.
            cluster = row
            lone_rows += 1
        of_row.append(numbers.setdefault(cluster, len(numbers)))
    resampled: Resampled = {
        "unit": "repository" if by_repository else "file",
        "clusters": len(numbers),
        "lone_rows": lone_rows,
    }
    return Clusters(np.array(of_row, np.int64), resampled)
