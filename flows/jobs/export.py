"""Writes a run's model as a folder that stands alone, in the conventions of the Hugging Face Hub."""

import logging
from dataclasses import replace
from pathlib import Path

from flows.jobs.calibrate import measured_usage, usage_of
from flows.jobs.workspace import Run
from flows.reports.model_card import model_card
from schemas.errors import SheError
from schemas.io.files import atomic_folder, write_text
from schemas.io.folders import local_folder
from she_model.inference.profile import USAGE
from she_model.model import CONFIG, WEIGHTS, Model
from she_model.retrieval.index import INDEX_FILES

log = logging.getLogger("she")

CARD, ATTRIBUTES = "README.md", ".gitattributes"
_OURS = {CONFIG, WEIGHTS, USAGE, CARD, ATTRIBUTES, *INDEX_FILES}


def export(run: Run, out: Path, with_training_text: bool = False) -> Path:
    """`out` is a new or empty folder, or an earlier export."""
    out = local_folder(out, "--out")
    if out.exists():
        names = {entry.name for entry in out.iterdir()} if out.is_dir() else {out.name}
        if names and not (USAGE in names and names <= _OURS):
            raise SheError(f"{out} holds other files. Name a new or empty folder, or an earlier export.")
    usage, model = usage_of(run), Model.load(run.model_path)
    is_whole = with_training_text or model.index is None
    if not is_whole:
        model, whole = replace(model, index=None), usage
        usage = replace(measured_usage(run, model), spellings=whole.spellings)
        scores = whole.validation_rouge_l, usage.validation_rouge_l
        cost = " On validation rows that takes ROUGE-L from {:.1f} to {:.1f}.".format(*scores) if all(scores) else ""
        log.warning("Left out the index, which holds the training summaries.%s --with-training-text keeps it.", cost)
    # An export is made to be handed on, so only the training summaries in its index call for privacy.
    with atomic_folder(out, private=model.index is not None) as folder:
        model.save(folder)
        usage.save(folder)
        metrics = run.metrics() if run.is_evaluated and is_whole else None
        card = model_card(run.record, run.training(), metrics, usage, has_index=model.index is not None)
        write_text(folder / CARD, card)
        lfs = "filter=lfs diff=lfs merge=lfs -text"
        write_text(folder / ATTRIBUTES, f"*.safetensors {lfs}\n*.parquet {lfs}\n")
    return out
