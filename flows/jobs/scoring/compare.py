"""Paired tests between runs, from their stored predictions."""

from collections.abc import Sequence
from typing import TypedDict

import pyarrow as pa

from flows.jobs.scoring.clusters import Clusters, clusters_of
from flows.jobs.workspace import Run
from schemas.errors import SheError
from schemas.runs import Difference, Resampled, Scores
from she_model.metrics.scoring import WITHOUT_JAR, score_systems


class Comparison(TypedDict):
    rows: int
    resampled: Resampled
    baseline: str
    scores: dict[str, Scores]
    # Each other run minus the baseline.
    differences: dict[str, dict[str, Difference]]


def _clusters(runs: Sequence[Run], row_ids: list[str]) -> Clusters:
    """Repositories if any of the runs was split by repository, and otherwise files."""
    origins = {row["id"]: row for row in runs[0].predictions(columns=["id", "repo", "path"]).to_pylist()}
    is_by_repository = any(run.record["dataset"]["split_by"] == "repository" for run in runs)
    rows = pa.Table.from_pylist([origins[row_id] for row_id in row_ids])
    return clusters_of(rows, "repository" if is_by_repository else "file")


def compare(runs: Sequence[Run], metrics: Sequence[str] = WITHOUT_JAR) -> Comparison:
    """Each run against the first, on the test rows that all of them share."""
    if len({run.id for run in runs}) < 2:
        raise SheError("Name at least two different runs to compare. `she runs` lists them.")
    summaries: dict[str, dict[str, str]] = {}
    references: dict[str, str] = {}
    for run in runs:
        summaries_in_order = run.summaries()
        columns = run.predictions(columns=["id", "reference"]).to_pydict()
        summaries[run.id] = dict(zip(columns["id"], summaries_in_order, strict=True))
        references.update(zip(columns["id"], columns["reference"], strict=True))
    shared = sorted(row_id for row_id in references if all(row_id in by_row for by_row in summaries.values()))
    if not shared:
        raise SheError("These runs share no test row. Score them on one dataset with `she evaluate RUN --on DATASET`.")
    systems = {run_id: [by_row[row_id] for row_id in shared] for run_id, by_row in summaries.items()}
    clusters = _clusters(runs, shared)
    scored = score_systems(systems, [references[row_id] for row_id in shared], metrics, clusters.of_row)
    baseline = runs[0].id
    return {
        "rows": len(shared),
        "resampled": clusters.resampled,
        "baseline": baseline,
        "scores": {run_id: each.scores() for run_id, each in scored.items()},
        "differences": {run_id: each.minus(scored[baseline]) for run_id, each in scored.items() if run_id != baseline},
    }
