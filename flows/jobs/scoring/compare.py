from collections.abc import Sequence
from typing import TypedDict

import pyarrow as pa

from flows.jobs.scoring.clusters import clusters_of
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


def compare(runs: Sequence[Run]) -> Comparison:
    """Each run against the first, on the test rows that all of them share."""
    if len({run.id for run in runs}) < 2:
        raise SheError("Name at least two different runs to compare. `she runs` lists them.")
    predictions: dict[str, dict[str, str]] = {}
    references: dict[str, str] = {}
    for run in runs:
        model = run.metrics()["model"]
        columns = run.predictions(columns=["id", "reference", model]).to_pydict()
        predictions[run.id] = dict(zip(columns["id"], columns[model], strict=True))
        references.update(zip(columns["id"], columns["reference"], strict=True))
    shared = sorted(set.intersection(*map(set, predictions.values())))
    if not shared:
        raise SheError("These runs share no test row. Score them on one dataset with `she evaluate RUN --on DATASET`.")
    systems = {run_id: [texts[row] for row in shared] for run_id, texts in predictions.items()}
    places = {row["id"]: row for row in runs[0].predictions(columns=["id", "repo", "path"]).to_pylist()}
    split_by = "repository" if any(run.record["dataset"]["split_by"] == "repository" for run in runs) else "file"
    clusters = clusters_of(pa.Table.from_pylist([places[row] for row in shared]), split_by)
    scored = score_systems(systems, [references[row] for row in shared], WITHOUT_JAR, clusters.of_row)
    baseline = runs[0].id
    return {
        "rows": len(shared),
        "resampled": clusters.resampled,
        "baseline": baseline,
        "scores": {run_id: each.scores() for run_id, each in scored.items()},
        "differences": {run_id: each.minus(scored[baseline]) for run_id, each in scored.items() if run_id != baseline},
    }
