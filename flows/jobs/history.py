from datetime import datetime

import pyarrow as pa

from flows.jobs.storage.series import Series
from flows.jobs.workspace import Workspace

_METRICS = ("bleu", "bleu_corpus", "bleu_codexglue", "rouge_l", "meteor", "meteor_1_5")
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
        **dict.fromkeys((*_METRICS, "rouge_l_unseen", "rouge_l_name", "rouge_l_nearest"), pa.float64()),
        "report": pa.string(),
    }
)


def history(workspace: Workspace, series: str | None = None) -> pa.Table:
    """A row for each run that has a model, oldest first. A run that is not evaluated has null scores."""
    runs = [run for run in workspace.runs(series) if run.is_trained]
    records = {name: Series(workspace, name).record() for name in {run.series for run in runs}}
    rows = []
    for run in runs:
        record, training, model = records[run.series], run.training(), run.settings.model.name
        decision, splits = record["decisions"].get(run.id), run.record["dataset"]["splits"]
        row = {
            "run_id": run.id,
            "series": run.series,
            "created": datetime.fromisoformat(run.record["created"]).replace(microsecond=0),
            "model": model,
            "champion": run.id in record["champions"][-1:],
            "promotion": decision and decision["outcome"],
            "train_rows": splits["train"]["rows"],
            "test_rows": splits["test"]["rows"],
            "steps": training["steps"],
            "train_seconds": training["seconds"],
            "report": str(run.path / "report.html") if (run.path / "report.html").exists() else None,
        }
        if run.is_evaluated:
            metrics = run.metrics()
            row |= metrics["systems"][model] | {"rouge_l_unseen": metrics["systems_unseen"][model].get("rouge_l")}
            row |= {f"rouge_l_{system}": scores["rouge_l"] for system, scores in metrics["systems"].items()}
        rows.append(row)
    return pa.Table.from_pylist(rows, HISTORY)
