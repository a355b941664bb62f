"""Whether stored scores still stand. It loads no torch, so that a run with nothing to do ends in seconds."""

from pathlib import Path

from flows.jobs.keys.code_keys import scoring_code
from flows.jobs.storage.model_folders import model_id
from flows.jobs.storage.shipped import BASE, shipped_models
from flows.jobs.workspace import Run
from she_model.metrics import meteor_jar

# The base would take minutes over more rows than this.
MAX_BASE_ROWS = 20_000


def base_beside(rows: int) -> Path | None:
    """The folder of the base model, if it is to be scored beside a run on this many rows."""
    return shipped_models().get(BASE) if rows <= MAX_BASE_ROWS else None


def has_fresh_scores(run: Run, folder: Path, beside_base: bool = True) -> bool:
    """Whether evaluating again would give nothing new. Losing Java or the training rows makes no score wrong."""
    if not run.results(folder).has_scores:
        return False
    metrics = run.metrics(folder)
    if metrics.get("key") != scoring_code():
        return False
    if "nearest" not in metrics["systems"] and run.dataset():
        return False
    base = base_beside(metrics["rows"]) if beside_base else None
    if base and ("base" not in metrics or metrics["base"]["id"] != model_id(base)):
        return False
    return "meteor_1_5" in metrics["labels"] or bool(meteor_jar.why_unavailable())
