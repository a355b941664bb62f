"""Which settings a run takes from the model that it begins from, and in which it must agree with that model."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from schemas.presets import FINE_TUNING, preset, settings_of
from schemas.settings import FITTED_SHAPE, ModelSettings, Settings, flatten

# These say how a model learns. All of its other settings say what it is and what it reads, and are inherited.
_LEARNING = ("dropout", "word_dropout", "similar_dropout", "summary_words", "code_words", "min_count", "pretraining")


class Choices(NamedTuple):
    """What the user asked for. It tells a setting that they chose from one that the preset has."""

    preset: str
    changes: Mapping[str, Any]

    @classmethod
    def behind(cls, settings: Settings) -> "Choices | None":
        """For settings that were made from `quick` or `best`. None if nothing is left to fit, as in a stored run's."""
        fitted = settings.train.fitted
        if not fitted:
            return None
        name = "best" if set(fitted) & set(FITTED_SHAPE) else "quick"
        usual = preset(name, settings.model.name)
        no_longer_fitted = set(usual.train.fitted) - set(fitted)
        usual_values = usual.flat()
        changes = {}
        for key, value in settings.flat().items():
            if key != "train.fitted" and (value != usual_values[key] or key in no_longer_fitted):
                changes[key] = value
        if settings.model.name != "she":
            changes["model.name"] = settings.model.name
        return cls(name, changes)


def clashes(own: ModelSettings, parents: ModelSettings) -> dict[str, Any]:
    """The parent's values of the settings in which a model must agree with it, and does not."""
    family = parents.family
    found = {}
    for name, parents_value in asdict(parents).items():
        own_value = getattr(own, name)
        if name == "similar" and own_value and parents.has_context:
            continue  # `load_parent` makes room for similar summaries.
        if name in family.shape_switches:
            differs = bool(own_value) != bool(parents_value)
        else:
            differs = name in ("name", *family.shape) and own_value != parents_value
        if differs:
            found[f"model.{name}"] = parents_value
    return found


def own_shape(choices: Choices, parents: ModelSettings) -> str | None:
    """A setting by which the user has chosen a shape. Its value may be the parent's, as by chance in a stored run's."""
    chosen = flatten(choices.changes)
    keys = [f"model.{name}" for name in parents.family.shape]
    keys += clashes(settings_of(choices.preset, chosen).model, parents)
    return next((key for key in keys if key in chosen), None)


def inheriting(parents: ModelSettings, choices: Choices, fine_tunes: bool) -> Settings:
    """The chosen settings, with the parent's family, shape and inputs wherever the user has set none."""
    chosen = flatten(choices.changes)
    if "model.name" in chosen:
        settings = settings_of(choices.preset, chosen)
        if settings.model.name != parents.name:
            return settings  # Another family has no use for this shape.
    family = parents.family
    unused = parents.unused()
    read = [name for name in family.reads if name not in _LEARNING and name not in unused]
    inherited = {f"model.{name}": getattr(parents, name) for name in ("name", *family.shape, *read)}
    recipe = FINE_TUNING if fine_tunes and parents.name == "she" and choices.preset != "paper" else {}
    return settings_of(choices.preset, inherited | recipe | chosen)
