"""The named sets of settings that a run starts from."""

import functools
import logging
from collections.abc import Mapping
from typing import Any

from schemas.errors import SheError
from schemas.families import family_named
from schemas.hub_names import full_name
from schemas.settings import FITTABLE, FITTED_TRAINING, ModelSettings, Settings, flatten

log = logging.getLogger("she")

_QUICK = Settings().updated(
    {
        "model": {
            "width": 128,
            "heads": 4,
            "head_size": 32,
            "feed_forward": 256,
            "sequence_layers": 1,
            "aggregation_layers": 1,
            "decoder_layers": 2,
            "dropout": 0.1,
            "pre_norm": True,
            "tie_embeddings": True,
            "max_nodes": 100,
            "summary_words": 8000,
            "code_words": 12_000,
            "min_count": 10,
            "similar": 2,
            "identifiers": 4,
            "class_name": True,
            "copy_runs": True,
        },
        "train": {
            "minutes": 3,
            "passes": 50,
            "batch_rows": 0,
            "learning_rate": 6e-3,
            "muon": True,
            "warm_up": 0.05,
            "decay": True,
            "clip": 1.0,
            "validations": 4,
            "validation_rows": 500,
            "patience": 0,
            "fitted": FITTED_TRAINING,
        },
        "search": {"beam": 4, "no_repeat": 3, "consensus": True},
    }
)
_BEST = _QUICK.updated(
    {
        "model": {"summary_words": 16_000, "code_words": 24_000},
        "train": {"minutes": 15, "validation_rows": 1000, "fitted": FITTABLE},
        "search": {"beam": 6, "max_words": 150},
    }
)
PRESETS = {"quick": _QUICK, "best": _BEST, "paper": Settings()}
DEFAULT_PRESET = "quick"
# What `quick` and `best` change for a SHE model that descends from `base`, a folder or a URL. Such a model knows
# far more than a small corpus can teach, so it takes few and small steps.
FINE_TUNING: dict[str, Any] = {
    "train.learning_rate": 5e-4,
    "train.passes": 3,
    "train.weight_decay": 0.0,
    "model.dropout": 0.1,
    "model.word_dropout": 0.05,
    # For the words that it does not know yet. Rarer ones are still copied.
    "model.min_count": 20,
}


def preset(name: str, model: str = "she") -> Settings:
    """The preset for this model. A baseline has its published size under `paper`, and a small one under the others."""
    if name not in PRESETS:
        raise SheError(f"Unknown preset {name}. Choose from {', '.join(PRESETS)}.")
    family = family_named(model)
    changes = family.paper_changes if name == "paper" else family.changes
    return PRESETS[name].updated({**changes, "model.name": model})


@functools.cache  # A job asks for its settings many times, and one warning is enough.
def _warn_of_unused_changes(model: ModelSettings) -> None:
    """It is no error, since an experiment gives the same changes to all of its models."""
    presets = [preset(name, model.name).model for name in PRESETS]
    unused = []
    for name in model.unused():
        preset_values = [getattr(each, name) for each in presets]
        if getattr(model, name) not in preset_values:
            unused.append(f"model.{name}")
    if unused:
        log.warning("With these settings, the model %s makes no use of %s.", model.name, ", ".join(unused))


def settings_of(name: str, changes: Mapping[str, Any]) -> Settings:
    """The settings of a new run: the preset for the model that `changes` name, with those changes."""
    changes = flatten(changes)
    model_name = full_name(str(changes.pop("model.name", "she")))
    settings = preset(name, model_name).updated(changes)
    settings.require_trainable()
    _warn_of_unused_changes(settings.model)
    return settings
