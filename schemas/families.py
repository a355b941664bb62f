"""The families of models that `model.name` can name. Each is declared here, once.

Classes are named in strings, so that reading this table loads no torch. docs/baselines.md gives the sources of the
paper's eight baselines.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from schemas.errors import SheError
from schemas.hub_names import HUB_PREFIX

# Values under dotted keys, such as `model.width`.
Changes = dict[str, Any]

# Turns off what the presets `quick` and `best` hold for SHE alone.
WITHOUT_SHE_EXTRAS: Changes = {
    "model.similar": 0,
    "model.identifiers": 0,
    "model.class_name": False,
    "model.copy_runs": False,
    "model.grounding": False,
    "model.outline": False,
    "train.muon": False,
    "train.fitted": [],
    "search.consensus": False,
}


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    # Its name in tables.
    label: str
    # Its subclass of `she_model.model.Model`, as `package.module:Class`.
    model_class: str
    # A regular expression, for a family that answers to many values of `model.name`.
    name_pattern: str = ""
    # The `model` settings that it reads. A user who changes another is told.
    reads: tuple[str, ...] = ()
    # Those that a warm start must share with its parent, and those that need only stay on or stay off.
    shape: tuple[str, ...] = ()
    shape_switches: tuple[str, ...] = ()
    # Its changes to the preset `paper`, and to the other presets. The latter usually include `WITHOUT_SHE_EXTRAS`.
    paper_changes: Mapping[str, Any] = field(default_factory=dict)
    changes: Mapping[str, Any] = field(default_factory=WITHOUT_SHE_EXTRAS.copy)
    # Whether the paper compares SHE with it.
    is_baseline: bool = False
    # Whether it trains different parts of itself in different phases of a run.
    has_phases: bool = False
    # For a `WordModel`: its network as `package.module:Class`, and its key in `she_model.data.views.VIEWS`.
    # Without a view, it reads the graph.
    network: str = ""
    view: str = ""


_WORD_MODEL = "she_model.families.word_model:WordModel"

_WORD_SETTINGS = ("width", "dropout", "max_nodes", "summary_words", "code_words", "min_count")
_LAYER_SETTINGS = ("sequence_layers", "decoder_layers")
_ATTENTION_SETTINGS = ("heads", "head_size", "feed_forward", "pre_norm", "tie_embeddings", "word_dropout")
_GRAPH_SETTINGS = ("graph_layers", "aggregation_layers", "node_types", "edge_types", "order")
_CONTEXT_SETTINGS = ("similar", "similar_words", "similar_dropout", "identifiers", "class_name", "copy_runs")
_RECURRENT_SETTINGS = _WORD_SETTINGS + _LAYER_SETTINGS
_TRANSFORMER_SETTINGS = _WORD_SETTINGS + _LAYER_SETTINGS + _ATTENTION_SETTINGS

_WORD_MODEL_SHAPE = (
    "width",
    "heads",
    "head_size",
    "feed_forward",
    "sequence_layers",
    "graph_layers",
    "aggregation_layers",
    "decoder_layers",
    "node_types",
    "edge_types",
    "pre_norm",
    "tie_embeddings",
    "order",
    "class_name",
    "copy_runs",
    "grounding",
)

# SHE as the paper has it, and one recipe for every model, so that equal steps mean equal examples.
PLAIN_AND_SMALL: Changes = WITHOUT_SHE_EXTRAS | {
    "model.dropout": 0.2,
    "model.min_count": 10,
    "model.max_nodes": 150,
    "train.learning_rate": 2e-3,
    "train.batch_rows": 32,
    "search.beam": 4,
    "search.max_words": 50,
}
_RECURRENT: Changes = {"model.sequence_layers": 1, "model.decoder_layers": 1, "train.learning_rate": 1e-3}
_SMALL_RECURRENT = PLAIN_AND_SMALL | _RECURRENT | {"train.learning_rate": 5e-3}
_SMALL_TRANSFORMER = PLAIN_AND_SMALL | {"model.sequence_layers": 2}

# A pretrained model learns in few steps, and its search is slow. It has one recipe under every preset.
_FINE_TUNING: Changes = WITHOUT_SHE_EXTRAS | {
    "train.passes": 2,
    "train.batch_rows": 8,
    "train.learning_rate": 4e-4,
    "train.warm_up": 0.05,
    "train.decay": True,
    "train.clip": 1.0,
    "train.validations": 1,
    "train.validation_rows": 32,
    "train.patience": 0,
    "search.beam": 1,
    "search.max_words": 40,
    "search.no_repeat": 0,
}


def _baseline(**entry: Any) -> Family:
    return Family(model_class=_WORD_MODEL, shape=_WORD_MODEL_SHAPE, is_baseline=True, **entry)


_ENTRIES = [
    Family(
        name="she",
        label="SHE",
        model_class=_WORD_MODEL,
        network="she_model.network.she:SHE",
        reads=_TRANSFORMER_SETTINGS + _GRAPH_SETTINGS + _CONTEXT_SETTINGS + ("grounding", "outline"),
        shape=_WORD_MODEL_SHAPE,
        shape_switches=("similar", "identifiers"),
        changes={},
    ),
    _baseline(
        name="code-nn",
        label="CODE-NN",
        network="she_model.baselines.code_nn:CodeNN",
        view="tokens",
        reads=(*_WORD_SETTINGS, "decoder_layers"),
        paper_changes=_RECURRENT
        | {"model.width": 400, "model.dropout": 0.5, "train.sgd": True, "train.learning_rate": 0.5, "search.beam": 10},
        changes=_SMALL_RECURRENT,
    ),
    _baseline(
        name="deepcom",
        label="DeepCom",
        network="she_model.baselines.deepcom:DeepCom",
        view="traversal",
        reads=_RECURRENT_SETTINGS,
        paper_changes=_RECURRENT
        | {"model.sequence_layers": 2, "model.decoder_layers": 2, "model.dropout": 0.5, "model.code_words": 30_000},
        # A traversal takes four tokens for each node.
        changes=_SMALL_RECURRENT | {"model.max_nodes": 300},
    ),
    _baseline(
        name="tree2seq",
        label="Tree2Seq",
        network="she_model.baselines.tree2seq:Tree2Seq",
        view="tree",
        reads=_RECURRENT_SETTINGS,
        paper_changes=_RECURRENT,
        changes=_SMALL_RECURRENT,
    ),
    _baseline(
        name="rl-hybrid2seq",
        label="RL+Hybrid2Seq",
        network="she_model.baselines.hybrid2seq:RLHybrid2Seq",
        view="tokens and tree",
        reads=(*_RECURRENT_SETTINGS, "pretraining"),
        has_phases=True,
        paper_changes=_RECURRENT
        | {"model.dropout": 0.3, "model.pretraining": 1 / 3, "train.passes": 30, "train.patience": 0},
        # In a short run, a third of the steps leave the actor nothing to improve on.
        changes=_SMALL_RECURRENT | {"model.pretraining": 0.8},
    ),
    _baseline(
        name="api-code",
        label="API+CODE",
        network="she_model.baselines.api_code:ApiCode",
        view="tokens and calls",
        reads=_WORD_SETTINGS,
        paper_changes=_RECURRENT | {"model.width": 128},
        changes=_SMALL_RECURRENT,
    ),
    _baseline(
        name="dual",
        label="Dual Model",
        network="she_model.baselines.dual:DualModel",
        view="tokens",
        reads=(*_RECURRENT_SETTINGS, "pretraining"),
        has_phases=True,
        paper_changes=_RECURRENT | {"train.passes": 60, "train.patience": 0},
        changes=_SMALL_RECURRENT,
    ),
    _baseline(
        name="transformer",
        label="Transformer",
        network="she_model.baselines.transformer:Transformer",
        view="tokens",
        reads=_TRANSFORMER_SETTINGS,
        paper_changes={"model.sequence_layers": 6, "train.learning_rate": 1e-4, "search.beam": 4},
        changes=_SMALL_TRANSFORMER,
    ),
    _baseline(
        name="sit",
        label="SiT",
        network="she_model.baselines.sit:SiT",
        view="ordered graph",
        reads=(*_TRANSFORMER_SETTINGS, "order"),
        paper_changes={"model.sequence_layers": 6},
        changes=_SMALL_TRANSFORMER,
    ),
    Family(
        name=f"{HUB_PREFIX}NAME",
        label="Pretrained",
        name_pattern=f"{HUB_PREFIX}.+",
        model_class="she_model.families.hub.model:HubModel",
        reads=("revision", "lora_rank", "max_tokens"),
        shape=("revision", "lora_rank"),
        paper_changes=_FINE_TUNING,
        changes=_FINE_TUNING,
    ),
]
FAMILIES = {family.name: family for family in _ENTRIES}


def family_named(name: str) -> Family:
    """The family that this value of `model.name` belongs to."""
    for family in FAMILIES.values():
        if re.fullmatch(family.name_pattern or re.escape(family.name), name):
            return family
    raise SheError(f"model.name must be one of {', '.join(FAMILIES)}, not {name!r}.")
