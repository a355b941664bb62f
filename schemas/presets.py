from schemas.errors import SheError
from schemas.settings import Settings

PRESETS = {
    "quick": Settings().updated(
        {
            "model": {
                "width": 128,
                "heads": 4,
                "head_size": 32,
                "feed_forward": 256,
                "sequence_layers": 1,
                "aggregation_layers": 1,
                "decoder_layers": 2,
                "dropout": 0.25,
                "pre_norm": True,
                "tie_embeddings": True,
                "max_nodes": 150,
                "summary_words": 8000,
                "code_words": 12_000,
                "min_count": 10,
            },
            "train": {
                "minutes": 3,
                "passes": 40,
                "batch_rows": 0,
                "learning_rate": 2e-3,
                "warm_up": 0.05,
                "decay": True,
                "clip": 1.0,
                "validations": 8,
                "validation_rows": 500,
                "patience": 0,
            },
            "search": {"beam": 4, "no_repeat": 3},
        }
    ),
    "paper": Settings(),
}
DEFAULT_PRESET = "quick"


def preset(name: str) -> Settings:
    if name not in PRESETS:
        raise SheError(f"Unknown preset {name}. Choose {' or '.join(PRESETS)}.")
    return PRESETS[name]
