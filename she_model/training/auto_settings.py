"""Chooses the settings that `train.fitted` names, from the hardware, the corpus and the budget.

docs/training.md tells which of these figures were measured.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from schemas.dataset import SplitRecord
from schemas.settings import ModelSettings, Settings, TrainSettings
from she_model.hardware import Hardware

# Compute is counted in minutes of two cores in bfloat16. These are the smallest model's figures on them.
_FUNCTIONS_PER_MINUTE = 30_000
_FUNCTIONS_PER_STEP = 40
_GPU_SPEEDUP = 50
_SMALLEST_WIDTH = 128
_FEWEST_LAYERS = 5


class _Shape(NamedTuple):
    """A size of model, and the training rows and minutes of compute from which on it is used."""

    min_rows: int
    min_compute: int
    width: int
    heads: int
    feed_forward: int
    aggregation_layers: int
    decoder_layers: int


_SHAPES = [
    _Shape(0, 0, width=128, heads=4, feed_forward=256, aggregation_layers=1, decoder_layers=2),
    _Shape(40_000, 15, width=192, heads=4, feed_forward=512, aggregation_layers=1, decoder_layers=2),
    _Shape(100_000, 90, width=256, heads=4, feed_forward=768, aggregation_layers=2, decoder_layers=3),
    _Shape(400_000, 600, width=384, heads=6, feed_forward=1536, aggregation_layers=3, decoder_layers=4),
    _Shape(1_500_000, 4000, width=512, heads=8, feed_forward=2048, aggregation_layers=5, decoder_layers=6),
]
# The more often a model sees each row, the more it must be kept from overfitting. Each setting has a value for each
# of these numbers of epochs, and is interpolated between them.
_EPOCHS = (3, 10, 50)
_REGULARISATION = {
    "model.dropout": (0, 0.1, 0.25),
    "model.word_dropout": (0, 0.1, 0.2),
    "model.similar_dropout": (0, 0.2, 0.3),
    "train.weight_decay": (0.05, 0.3, 0.8),
}


def _speedup(hardware: Hardware) -> float:
    """Over two cores in bfloat16."""
    if hardware.is_gpu:
        return _GPU_SPEEDUP
    by_cores = (torch.get_num_threads() / 2) ** 0.6
    by_precision = 1 if hardware.dtype == torch.bfloat16 else 0.6
    return float(by_cores * by_precision)


def _compute_minutes(train: TrainSettings, hardware: Hardware) -> float:
    """The budget in minutes of two cores. It is infinite if only `train.passes` limits the run."""
    if train.steps:
        return train.steps * _FUNCTIONS_PER_STEP / _FUNCTIONS_PER_MINUTE
    if train.minutes:
        return train.minutes * _speedup(hardware)
    return np.inf


def _batch_nodes(hardware: Hardware, corpus_nodes: int, compute: float) -> int:
    if hardware.is_gpu:
        return 0  # The plan fits it to the GPU's memory.
    most = 4400 if compute < 8 else 8800
    return int(np.clip(corpus_nodes // 40, 2000, most))


def _relative_cost(model: ModelSettings) -> float:
    """The time that a function takes, over the smallest model's."""
    layers = model.sequence_layers + model.graph_layers + model.aggregation_layers + model.decoder_layers
    return float((model.width / _SMALLEST_WIDTH) ** 1.2 * layers / _FEWEST_LAYERS)


def fitted_values(settings: Settings, hardware: Hardware, corpus: SplitRecord) -> dict[str, Any]:
    """A value for each setting in `train.fitted`. `corpus` is the manifest's record of the training split."""
    train = settings.train
    rows = corpus["rows"]
    compute = _compute_minutes(train, hardware)
    affordable_shapes = [shape for shape in _SHAPES if rows >= shape.min_rows and compute >= shape.min_compute]
    shape = affordable_shapes[-1]
    width = shape.width if "model.width" in train.fitted else settings.model.width
    shape_values = {
        "model.width": width,
        "model.heads": shape.heads,
        "model.head_size": max(1, width // shape.heads),
        "model.feed_forward": shape.feed_forward,
        "model.aggregation_layers": shape.aggregation_layers,
        "model.decoder_layers": shape.decoder_layers,
    }
    # The shape may be the user's or a parent's.
    model = settings.updated({key: value for key, value in shape_values.items() if key in train.fitted}).model
    if not train.steps:
        compute /= _relative_cost(model)

    functions_seen = compute * _FUNCTIONS_PER_MINUTE
    epochs = min(train.passes, functions_seen / rows)
    # Short of time, more functions teach more than more of each function does.
    is_short_of_time = epochs < 8
    values = shape_values | {
        "model.min_count": int(np.clip(rows // 250, 3, 30)),
        "model.similar": 1 if is_short_of_time else 2,
        "model.similar_words": 20 if is_short_of_time else 40,
        "model.max_nodes": 64 if is_short_of_time else 100,
        "train.batch_nodes": _batch_nodes(hardware, corpus["nodes"], compute),
        "train.learning_rate": round(6e-3 * min(1, _SMALLEST_WIDTH / width), 5),
    }
    for key, levels in _REGULARISATION.items():
        level = np.interp(np.log(epochs), np.log(_EPOCHS), levels)
        values[key] = round(float(level), 2)
    return {key: values[key] for key in train.fitted}
