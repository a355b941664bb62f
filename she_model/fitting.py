"""Chooses the settings that `train.fitted` names, from the hardware, the corpus and the budget.

docs/training.md tells which of these figures were measured.
"""

from typing import Any

import numpy as np
import torch

from schemas.dataset import SplitRecord
from schemas.settings import Settings
from she_model.hardware import Hardware

# The smallest model's pace on two cores in bfloat16, and about how many functions its batch holds.
_FUNCTIONS_A_MINUTE, _FUNCTIONS_A_STEP = 30_000, 40
_GPU_PACE = 50
# A shape is used from this many training rows on, if the budget is worth this many minutes of two cores.
_SHAPES = [
    # rows, minutes, width, heads, feed-forward, aggregation layers, decoder layers
    (0, 0, 128, 4, 256, 1, 2),
    (40_000, 15, 192, 4, 512, 1, 2),
    (100_000, 90, 256, 4, 768, 2, 3),
    (400_000, 600, 384, 6, 1536, 3, 4),
    (1_500_000, 4000, 512, 8, 2048, 5, 6),
]
# The more often a model sees each row, the more it must be kept from learning them by heart.
_PASSES = (3, 10, 50)
_BY_PASSES = {
    "model.dropout": (0, 0.1, 0.25),
    "model.word_dropout": (0, 0.1, 0.2),
    "model.similar_dropout": (0, 0.2, 0.3),
    "train.weight_decay": (0.05, 0.3, 0.8),
}


def _pace(hardware: Hardware) -> float:
    """As a multiple of two cores in bfloat16."""
    if hardware.device.type == "cuda":
        return _GPU_PACE
    return float((torch.get_num_threads() / 2) ** 0.6 * (1 if hardware.dtype == torch.bfloat16 else 0.6))


def fitted_values(settings: Settings, hardware: Hardware, corpus: SplitRecord) -> dict[str, Any]:
    train, rows = settings.train, corpus["rows"]
    work = train.steps * _FUNCTIONS_A_STEP / _FUNCTIONS_A_MINUTE if train.steps else train.minutes * _pace(hardware)
    work = work or np.inf
    width, heads, feed_forward, aggregation, decoder = [s[2:] for s in _SHAPES if rows >= s[0] and work >= s[1]][-1]
    if "model.width" not in train.fitted:
        width = settings.model.width
    passes = min(train.passes, work * _FUNCTIONS_A_MINUTE * (128 / width) ** 1.2 / rows)
    # Short of time, more functions teach more than more of each function does.
    is_short_of_time = passes < 8
    cpu_batch = int(np.clip(corpus["nodes"] // 40, 2000, 4400 if work < 8 else 8800))
    values = {
        "model.width": width,
        "model.heads": heads,
        "model.head_size": max(1, width // heads),
        "model.feed_forward": feed_forward,
        "model.aggregation_layers": aggregation,
        "model.decoder_layers": decoder,
        "model.min_count": int(np.clip(rows // 250, 3, 30)),
        "model.similar": 1 if is_short_of_time else 2,
        "model.similar_words": 20 if is_short_of_time else 40,
        "model.max_nodes": 64 if is_short_of_time else 100,
        "train.batch_nodes": 0 if hardware.device.type == "cuda" else cpu_batch,
        "train.learning_rate": round(6e-3 * min(1, 128 / width), 5),
    }
    for key, levels in _BY_PASSES.items():
        values[key] = round(float(np.interp(np.log(passes), np.log(_PASSES), levels)), 2)
    return {key: values[key] for key in train.fitted}
