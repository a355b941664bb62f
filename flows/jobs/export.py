"""Writes a run's model as a folder that stands alone, in the conventions of the Hugging Face Hub."""

import logging
from dataclasses import replace
from pathlib import Path

from flows.jobs.scoring.seen import keys_of_run
from flows.jobs.storage.model_folders import model_settings
from flows.jobs.storage.outputs import names_in, replacing
from flows.jobs.storage.seen_file import SHARED_SEEN, write_shared_keys
from flows.jobs.storage.shipped import copy_contents
from flows.jobs.train import calibrate, read_model
from flows.jobs.workspace import Run
from flows.reports.model_card import model_card
from schemas.errors import SheError
from schemas.io.files import write_text
from schemas.io.folders import folder_or_url
from she_model.inference.profile import PROFILE, InferenceProfile
from she_model.model import CONFIG, WEIGHTS, Model, model_class

log = logging.getLogger("she")

CARD = "README.md"
ATTRIBUTES = ".gitattributes"


def _require_free(out: Path | str, family_files: tuple[str, ...]) -> None:
    names = names_in(out)
    ours = {CONFIG, WEIGHTS, PROFILE, SHARED_SEEN, CARD, ATTRIBUTES, *family_files}
    is_earlier_export = PROFILE in names and names <= ours
    if names and not is_earlier_export:
        raise SheError(f"{out} holds other files. Name a new or empty folder, or an earlier export.")


def _public_profile(run: Run, public_model: Model, whole: InferenceProfile) -> InferenceProfile:
    """Calibrates the model that has lost its training text, and tells the user what that costs."""
    profile = replace(calibrate(run, public_model), spellings=whole.spellings)
    before = whole.validation_rouge_l
    after = profile.validation_rouge_l
    cost = f" On validation rows that takes ROUGE-L from {before:.1f} to {after:.1f}." if before and after else ""
    log.warning("Left out the index, which holds the training summaries.%s --with-training-text keeps it.", cost)
    return profile


def export_shipped(shipped: Path, out: Path | str) -> Path | str:
    """Copies a shipped model, which is an export already."""
    out = folder_or_url(out, "--out")
    _require_free(out, model_class(model_settings(shipped)).files)
    with replacing(out, first=PROFILE, marker=CONFIG) as folder:
        copy_contents(shipped, folder)
    return out


def export(
    run: Run, out: Path | str, with_training_text: bool = False, *, float16: bool = False, short_keys: bool = False
) -> Path | str:
    """`out` is a new or empty folder or URL, or an earlier export. `float16` and `short_keys` make it smaller."""
    out = folder_or_url(out, "--out")
    model, profile = read_model(run)
    _require_free(out, model.files)
    metrics = run.metrics() if run.is_evaluated else None
    public_model = model.without_training_text()
    keeps_training_text = public_model is not None and with_training_text
    if public_model is not None and not with_training_text:
        public_model.is_vouched_for = model.is_vouched_for
        model = public_model
        profile = _public_profile(run, public_model, profile)
        metrics = None  # They are the whole model's.
    # An export is made to be handed on, so only training text calls for privacy.
    with replacing(out, first=PROFILE, marker=CONFIG, private=keeps_training_text) as folder:
        model.save(folder, float16)
        profile.save(folder)
        keys = keys_of_run(run)
        write_shared_keys(folder, keys.as_short_keys() if short_keys else keys)
        card = model_card(run.record, model.settings, run.training(), metrics, profile, has_index=keeps_training_text)
        write_text(folder / CARD, card)
        lfs = "filter=lfs diff=lfs merge=lfs -text"
        write_text(folder / ATTRIBUTES, f"*.safetensors {lfs}\n*.parquet {lfs}\n")
    return out
