"""Answers questions about a dataset: what it holds, and what became of a function."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from flows.reports.corpus.entries import Entry, Rejection, kept_batches, rejected_batches, rejections
from flows.reports.corpus.reasons import meaning_of
from pipelines.languages.catalogue import language_of_file
from schemas.dataset import SPLITS, Dataset, Manifest
from schemas.errors import SheError

_KEPT_COLUMNS = ["id", "language", "repo", "path", "line", "class_name", "name", "summary"]
_SEARCHED_COLUMNS = ["id", "repo", "path", "class_name", "name", "summary", "comment", "code"]


class Overview(TypedDict):
    path: str
    manifest: Manifest
    # Rows by split, with the largest repository first.
    repositories: dict[str, dict[str, int]]
    rejections: list[Rejection]


class Matches(TypedDict):
    kept: int
    rejected: int
    # The best matches. One that was kept has a `split`, and one that was rejected a `reason`.
    rows: list[Entry]


@dataclass(frozen=True)
class Query:
    search: str = ""
    reason: str = ""
    language: str = ""
    repo: str = ""
    split: str = ""
    # Whether the code of kept rows is searched and returned.
    code: bool = False


def overview(dataset: Dataset) -> Overview:
    rows: dict[str, Counter[str]] = {}
    for batch in kept_batches(dataset, SPLITS, ["repo"]):
        for group in pa.table(batch).group_by(["repo", "split"]).aggregate([([], "count_all")]).to_pylist():
            rows.setdefault(group["repo"], Counter())[group["split"]] += group["count_all"]
    largest_first = sorted(rows, key=lambda repo: (-rows[repo].total(), repo))
    return {
        "path": str(dataset.path),
        "manifest": dataset.manifest,
        "repositories": {repo: {split: rows[repo][split] for split in SPLITS} for repo in largest_first},
        "rejections": rejections(dataset.manifest["counts"], dataset),
    }


def _require_answerable(manifest: Manifest, query: Query) -> None:
    reasons = manifest["counts"]["rejected"]
    if query.reason and query.split:
        raise SheError("A rejected function is in no split. Give --reason or --split, not both.")
    if query.reason and query.reason not in reasons and not meaning_of(query.reason):
        raise SheError(f"{query.reason} is no reason for rejection. This dataset has {', '.join(reasons) or 'none'}.")


def _is_in_language(batch: pa.RecordBatch, language: str) -> pa.Array:
    """A rejection does not record its language, so the name of its file has to tell."""
    if "language" in batch.schema.names:
        return pc.equal(batch["language"], language)
    paths = batch["path"].unique().to_pylist()
    wanted = [path for path in paths if (found := language_of_file(path)) and found.name == language]
    return pc.is_in(batch["path"], pa.array(wanted, pa.string()))


def _joined(batch: pa.RecordBatch, columns: list[str], separator: str) -> pa.Array:
    texts = [batch[name].cast(pa.string()) for name in columns if name in batch.schema.names]
    return pc.binary_join_element_wise(*texts, separator, null_handling="replace")


def _holds_every_word(batch: pa.RecordBatch, search: str) -> pa.Array:
    names = _joined(batch, ["class_name", "name"], ".")
    places = _joined(batch, ["repo", "path"], "/")
    text = pc.binary_join_element_wise(names, places, _joined(batch, _SEARCHED_COLUMNS, " "), " ")
    return reduce(pc.and_, (pc.match_substring(text, word, ignore_case=True) for word in search.split()))


def _matching(batch: pa.RecordBatch, query: Query) -> pa.RecordBatch:
    if query.reason:
        batch = batch.filter(pc.equal(batch["reason"], query.reason))
    if query.repo:
        batch = batch.filter(pc.equal(batch["repo"], query.repo))
    if query.language:
        batch = batch.filter(_is_in_language(batch, query.language))
    if query.search.strip():
        batch = batch.filter(_holds_every_word(batch, query.search))
    return batch


def _ranked(batch: pa.RecordBatch, search: str, limit: int) -> Iterator[tuple[int, Entry]]:
    """The best rows: an exact name, then that name in another case, then a name that holds it, then the others."""
    full_names = _joined(batch, ["class_name", "name"], ".")
    tests = [
        pc.or_(pc.equal(batch["name"], search), pc.equal(full_names, search)),
        pc.equal(pc.utf8_lower(batch["name"]), search.lower()),
        pc.match_substring(full_names, search, ignore_case=True),
    ]
    ranks = pc.case_when(pc.make_struct(*tests), *range(len(tests) + 1)) if search else pa.repeat(0, len(batch))
    best = pc.sort_indices(ranks)[:limit]
    return zip(ranks.take(best).to_pylist(), batch.take(best).to_pylist(), strict=True)


def find(dataset: Dataset, query: Query, limit: int) -> Matches:
    _require_answerable(dataset.manifest, query)
    batches = {}
    if not query.reason:
        columns = [*_KEPT_COLUMNS, "code"] if query.code else _KEPT_COLUMNS
        batches["kept"] = kept_batches(dataset, [query.split] if query.split else SPLITS, columns)
    if not query.split:
        batches["rejected"] = rejected_batches(dataset)
    counts: Counter[str] = Counter()
    best: list[tuple[int, Entry]] = []
    for fate, of_fate in batches.items():
        for batch in of_fate:
            matching = _matching(batch, query)
            counts[fate] += len(matching)
            best += _ranked(matching, query.search.strip(), limit)
            best = sorted(best, key=lambda ranked: ranked[0])[:limit]
    return {"kept": counts["kept"], "rejected": counts["rejected"], "rows": [entry for _, entry in best]}
