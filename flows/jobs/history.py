"""The table of a workspace's runs."""

import json
from datetime import datetime
from typing import Any

import pyarrow as pa

from flows.jobs.storage.series import ChampionRecord, Series
from flows.jobs.workspace import Run, Workspace

_SCORE_COLUMNS = [
    "bleu",
    "bleu_corpus",
    "bleu_codexglue",
    "rouge_l",
    "meteor",
    "meteor_1_5",
    "rouge_l_unseen",
    "rouge_l_name",
    "rouge_l_nearest",
    "rouge_l_base",
]
HISTORY = pa.schema(
    {
        "run_id": pa.string(),
        "series": pa.string(),
        "created": pa.timestamp("s", "UTC"),
        "model": pa.string(),
        "champion": pa.bool_(),
        "promotion": pa.string(),
        "train_rows": pa.int64(),
        "test_rows": pa.int64(),
        "steps": pa.int64(),
        "train_seconds": pa.float64(),
        **dict.fromkeys(_SCORE_COLUMNS, pa.float64()),
        "report": pa.string(),
        # The 95% intervals.
        **dict.fromkeys(["bleu_low", "bleu_high", "rouge_l_low", "rouge_l_high"], pa.float64()),
        # Of the chosen weights, on the rows that chose them.
        "valid_bleu": pa.float64(),
        # The run minus the champion of its day, on the holdout.
        "holdout_rouge_l_gain": pa.float64(),
        "holdout_p_value": pa.float64(),
        # Such as `flask@1a2b… click@3c4d…`, for the sources that have one.
        "revisions": pa.string(),
        # Such as `train.steps=200 search.beam=4`, for the settings that differ between the runs of its series.
        "settings": pa.string(),
    }
)


def _scores(run: Run) -> dict[str, float | None]:
    metrics = run.metrics()
    model = metrics["model"]
    scores: dict[str, float | None] = dict(metrics["systems"][model])
    scores["rouge_l_unseen"] = metrics["systems_unseen"][model].get("rouge_l")
    for system, system_scores in metrics["systems"].items():
        scores[f"rouge_l_{system}"] = system_scores["rouge_l"]
    for metric in ("bleu", "rouge_l"):
        scores[f"{metric}_low"], scores[f"{metric}_high"] = metrics["intervals"][model][metric]
    return scores


def _revisions(run: Run) -> str:
    sources = run.record["dataset"]["sources"]
    return " ".join(dict.fromkeys(f"{each['source']}@{each['revision']}" for each in sources if each["revision"]))


def _differing_settings(runs: list[Run]) -> dict[str, str]:
    """By each run's id."""
    settings = {run.id: run.settings.flat() for run in runs}
    first = settings[runs[0].id]
    keys = [key for key in first if any(values[key] != first[key] for values in settings.values())]
    return {
        run_id: " ".join(f"{key}={json.dumps(values[key], ensure_ascii=False, separators=(',', ':'))}" for key in keys)
        for run_id, values in settings.items()
    }


def _row(run: Run, champion_record: ChampionRecord) -> dict[str, Any]:
    training = run.training()
    splits = run.record["dataset"]["splits"]
    decision = champion_record["decisions"].get(run.id)
    holdout = decision["rouge_l"] if decision else None
    validations = (point["valid_bleu"] for point in training["curve"] if point["step"] == training["best_step"])
    results = run.results()
    row: dict[str, Any] = {
        "run_id": run.id,
        "series": run.series,
        "created": datetime.fromisoformat(run.record["created"]).replace(microsecond=0),
        "model": run.settings.model.name,
        "champion": run.id in champion_record["champions"][-1:],
        "promotion": decision["outcome"] if decision else None,
        "train_rows": splits["train"]["rows"],
        "test_rows": splits["test"]["rows"],
        "steps": training["steps"],
        "train_seconds": training["seconds"],
        "report": str(run.workspace.address_of(results.page_path)) if results.has_report else None,
        "valid_bleu": next(validations, None),
        "holdout_rouge_l_gain": holdout["difference"] if holdout else None,
        "holdout_p_value": holdout["p_value"] if holdout else None,
        "revisions": _revisions(run),
    }
    if results.has_scores:
        row |= _scores(run)
    return row


def history(workspace: Workspace, series: str | None = None) -> pa.Table:
    """A row for each run that has a model, oldest first. A run that is not evaluated has null scores."""
    runs = [run for run in workspace.runs(series) if run.is_trained]
    series_names = {run.series for run in runs}
    champion_records = {name: Series(workspace, name).record() for name in series_names}
    settings: dict[str, str] = {}
    for name in series_names:
        settings |= _differing_settings([run for run in runs if run.series == name])
    rows = [_row(run, champion_records[run.series]) | {"settings": settings[run.id]} for run in runs]
    return pa.Table.from_pylist(rows, HISTORY)
