"""The paper's eight baselines: what each changes in a preset. docs/baselines.md gives the sources."""

from typing import Any

# SHE as the paper has it, and one recipe for every model, so that equal steps mean equal examples.
PLAIN_AND_SMALL: dict[str, Any] = {
    "model.similar": 0,
    "model.identifiers": 0,
    "model.class_name": False,
    "model.copy_runs": False,
    "model.dropout": 0.2,
    "model.min_count": 10,
    "model.max_nodes": 150,
    "train.muon": False,
    "train.learning_rate": 2e-3,
    "train.batch_rows": 32,
    "train.fitted": [],
    "search.consensus": False,
    "search.beam": 4,
    "search.max_words": 50,
}


def _recurrent(layers: int, **model: float) -> dict[str, Any]:
    sizes = {"sequence_layers": layers, "decoder_layers": layers} | model
    return {f"model.{name}": value for name, value in sizes.items()} | {"train.learning_rate": 1e-3}


PUBLISHED: dict[str, dict[str, Any]] = {
    "code-nn": _recurrent(1, width=400, dropout=0.5)
    | {"train.sgd": True, "train.learning_rate": 0.5, "search.beam": 10},
    "deepcom": _recurrent(2, dropout=0.5, code_words=30_000),
    "tree2seq": _recurrent(1),
    "rl-hybrid2seq": _recurrent(1, dropout=0.3, pretraining=1 / 3) | {"train.passes": 30, "train.patience": 0},
    "api-code": _recurrent(1, width=128),
    "dual": _recurrent(1) | {"train.passes": 60, "train.patience": 0},
    "transformer": {"model.sequence_layers": 6, "train.learning_rate": 1e-4, "search.beam": 4},
    "sit": {"model.sequence_layers": 6},
}
# These train different parts of themselves in different phases of a run.
TRAINED_IN_PHASES = ("rl-hybrid2seq", "dual")
# These have no Transformer layers.
RECURRENT = ("code-nn", "deepcom", "tree2seq", "rl-hybrid2seq", "api-code", "dual")
_SMALL_RECURRENT = _recurrent(1) | {"train.learning_rate": 5e-3}
SMALL: dict[str, dict[str, Any]] = dict.fromkeys(PUBLISHED, _SMALL_RECURRENT) | {
    # A traversal takes four tokens for each node.
    "deepcom": _SMALL_RECURRENT | {"model.max_nodes": 300},
    # In a short run, a third of the steps leave the actor nothing to improve on.
    "rl-hybrid2seq": _SMALL_RECURRENT | {"model.pretraining": 0.8},
    "transformer": {"model.sequence_layers": 2},
    "sit": {"model.sequence_layers": 2},
}
