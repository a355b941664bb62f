"""Whether stored scores still stand. It loads no torch, so that a run with nothing to do ends in seconds."""

from pathlib import Path

from flows.jobs.keys.code_keys import scoring_code
from flows.jobs.workspace import Run
from she_model.metrics import meteor_jar


def has_fresh_scores(run: Run, folder: Path) -> bool:
    """Whether evaluating again would give nothing new. Losing Java or the training rows makes no score wrong."""
    if not run.results(folder).has_scores:
        return False
    metrics = run.metrics(folder)
    if metrics.get("key") != scoring_code():
        return False
    if "nearest" not in metrics["systems"] and run.dataset():
        return False
    return "meteor_1_5" in metrics["labels"] or bool(meteor_jar.why_unavailable())
