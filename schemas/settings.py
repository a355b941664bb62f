"""Every setting, with its meaning and its limits. The defaults are the `paper` preset.

The sections are pydantic's dataclasses, which check their values. `dataclasses.asdict` gives one as a dict.
"""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields, replace
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from pydantic import BeforeValidator, Field, StrictStr, ValidationError
from pydantic.dataclasses import dataclass
from pydantic.fields import FieldInfo

from schemas.errors import SheError
from schemas.families import FAMILIES, Family, family_named
from schemas.hub_names import is_hub_name, require_hub_extra

T = TypeVar("T")

Order = Literal["pre-order", "post-order", "breadth-first"]
ORDERS: tuple[Order, ...] = get_args(Order)
# What `train.fitted` can name.
FITTED_SHAPE = (
    "model.width",
    "model.heads",
    "model.head_size",
    "model.feed_forward",
    "model.aggregation_layers",
    "model.decoder_layers",
)
FITTED_TRAINING = (
    "model.dropout",
    "model.word_dropout",
    "model.similar_dropout",
    "model.min_count",
    "model.similar",
    "model.similar_words",
    "model.max_nodes",
    "train.weight_decay",
    "train.batch_nodes",
)
FITTABLE = (*FITTED_SHAPE, *FITTED_TRAINING, "train.learning_rate")
# These change what a model is given to read, so a family that would ignore them refuses them.
_INPUT_SETTINGS = ("similar", "identifiers", "class_name", "copy_runs", "grounding", "outline", "order")


def _as_tuple(value: object) -> tuple[object, ...]:
    """One text may stand for a list of it, as in `--set data.exclude=docs/*`."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


Texts = Annotated[tuple[StrictStr, ...], BeforeValidator(_as_tuple)]


def setting(default: T, doc: str, *, least: float = 0, below: float | None = None) -> T:
    """A field of a section. A number has limits, and no value is converted from another type, such as "1" to 1."""
    checks: dict[str, Any] = {}
    if type(default) in (bool, int, float):
        checks["strict"] = True
    if type(default) in (int, float):
        checks |= {"ge": least, "lt": below}
    if type(default) is float:
        checks["allow_inf_nan"] = False
    declared: T = Field(default, description=doc, **checks)
    return declared


@dataclass(frozen=True)
class DataSettings:
    language: str = setting("", "The language of rows that don't name theirs. In a folder, the only language to read.")
    exclude: Texts = setting((), "Patterns to skip, in the syntax of `.gitignore`.")
    exclude_corpus: Texts = setting((), "Sources whose repositories and duplicates are dropped.")
    code_column: str = setting("", "The column of a table that holds the code.")
    summary_column: str = setting("", "The column that holds the comment. Without one, it is sought in the code.")
    language_column: str = setting("", "The column that holds the language.")
    repo_column: str = setting("", "The column that holds the repository.")
    path_column: str = setting("", "The column that holds the file's path.")
    split_column: str = setting("", "The column that holds a published split.")
    skip_tests: bool = setting(False, "Leave out tests.")
    skip_special: bool = setting(False, "Leave out constructors and special methods, such as `__eq__` and `toString`.")
    min_summary_words: int = setting(0, "Fewest words in a summary.")
    max_summary_words: int = setting(0, "Most words in a summary. 0 is no limit.")
    min_code_tokens: int = setting(0, "Fewest tokens in a function.")
    max_code_tokens: int = setting(0, "Most tokens in a function. 0 is no limit.")
    comment_languages: Texts = setting((), "The natural languages of summaries to keep, such as `en` or `zh`.")
    max_rows_per_repo: int = setting(0, "Most functions from one repository. 0 is no limit.")
    max_failed_sources: int = setting(0, "How many of the sources in a list may fail before the job does.")


@dataclass(frozen=True)
class ModelSettings:
    name: str = setting("she", "SHE, a baseline, or a pretrained model.")
    width: int = setting(512, "Size of an embedding and of each layer's output.", least=2, below=100_000)
    heads: int = setting(8, "Heads of every attention, SGAT too.", least=1, below=10_000)
    head_size: int = setting(64, "Size of one head.", least=1, below=10_000)
    feed_forward: int = setting(2048, "Hidden size of a feed-forward block.", least=1, below=1_000_000)
    sequence_layers: int = setting(3, "Transformer layers before SGAT, or all of a baseline's encoder.", below=1000)
    graph_layers: int = setting(1, "SGAT layers. 0 is the ablation No-SGAT.", below=1000)
    aggregation_layers: int = setting(3, "Transformer layers after SGAT. 0 is the ablation No-AEL.", below=1000)
    decoder_layers: int = setting(6, "Decoder layers.", least=1, below=1000)
    node_types: bool = setting(True, "A matrix for each node type. False is the ablation No-NT.")
    edge_types: bool = setting(True, "A vector for each edge type. False is the ablation No-ET.")
    dropout: float = setting(0.2, "Dropout on embeddings, attention weights, hidden units and each block.", below=1)
    pre_norm: bool = setting(False, "Normalise the input of each block instead of its output.")
    tie_embeddings: bool = setting(False, "Generate words with the matrix that embeds them.")
    max_nodes: int = setting(400, "Nodes of a graph that the model reads.", least=1, below=401)
    order: Order = setting("pre-order", "Of the nodes, for SHE and SiT.")
    summary_words: int = setting(30_000, "Most words that the model can generate without copying.", least=1)
    code_words: int = setting(50_000, "Most node values that get an embedding.", least=1)
    min_count: int = setting(2, "Training functions in which a word must occur to enter the vocabulary.", least=1)
    pretraining: float = setting(
        0.5, "Share of the steps before RL+Hybrid2Seq's or the Dual Model's later phases.", below=1
    )
    similar: int = setting(0, "Summaries of similar training functions that join the graph.", below=7)
    similar_words: int = setting(24, "Words of each that the model reads.", least=1, below=101)
    similar_dropout: float = setting(0.0, "Share of them that training passes over for less similar ones.", below=1)
    identifiers: int = setting(0, "Identifiers of several words that join the graph whole, to be copied.", below=51)
    class_name: bool = setting(False, "The words of the class's name join the graph.")
    copy_runs: bool = setting(False, "Tell the decoder which nodes would continue the phrase that it is copying.")
    grounding: bool = setting(False, "Tell the model in training how many words of each summary its function lacks.")
    outline: bool = setting(False, "Of a long function, read the start, the last return and each further word once.")
    word_dropout: float = setting(0.0, "Share of words that training hides behind the unknown word.", below=1)
    revision: str = setting("", "A pretrained model's branch, tag or commit. A run stores the commit that it read.")
    lora_rank: int = setting(16, "Rank of a pretrained model's adapter. 0 scores it as it is.", below=1025)
    max_tokens: int = setting(256, "Tokens of a function that a pretrained model reads.", least=8, below=100_000)

    @property
    def family(self) -> Family:
        return family_named(self.name)

    @property
    def has_context(self) -> bool:
        """Whether nodes are added to the paper's graph. All nodes then carry marks."""
        return bool(self.similar or self.identifiers or self.class_name or self.grounding or self.outline)

    def unused(self) -> list[str]:
        """The names of the settings that make no difference to this model."""
        used = {"name", *_INPUT_SETTINGS, *self.family.reads}
        if not self.similar:
            used -= {"similar_words", "similar_dropout"}
        if not self.graph_layers:
            used -= {"node_types", "edge_types"}
        return [each.name for each in fields(self) if each.name not in used]

    def check(self) -> None:
        """Refuses settings from which no model can be built."""
        family = self.family
        for name in ("similar", "identifiers", "class_name", "copy_runs", "grounding", "outline"):
            if getattr(self, name) and name not in family.reads:
                raise SheError(
                    f'Only SHE takes added nodes and copy runs. In Python, begin from preset(NAME, "{self.name}").'
                )
        if self.order != "pre-order" and (self.has_context or "order" not in family.reads):
            raise SheError("model.order is for SiT, and for SHE without model.similar, identifiers and class_name.")
        if not self.lora_rank and "lora_rank" not in family.reads:
            raise SheError("Only a pretrained model can be scored as it is. Add --model hf:NAME.")
        if family.is_baseline and not self.sequence_layers:
            raise SheError("A baseline needs model.sequence_layers of at least 1.")


@dataclass(frozen=True)
class TrainSettings:
    minutes: float = setting(0.0, "Time for training with its validation. 0 leaves the length to `passes`.")
    steps: int = setting(0, "Exact number of steps. It overrides `minutes` and `passes`.")
    passes: int = setting(200, "Most passes over the training rows.", least=1)
    batch_rows: int = setting(32, "Functions in a batch, on each process. 0 batches by `batch_nodes`.")
    batch_nodes: int = setting(0, "Nodes in a batch, padding included. 0 fits the device.")
    max_words: int = setting(50, "Words of a reference that the model learns.", least=1, below=1001)
    learning_rate: float = setting(5e-5, "The highest learning rate.")
    sgd: bool = setting(False, "Plain gradient descent takes Adam's place.")
    muon: bool = setting(False, "Muon trains the layers' matrices, and Adam only the rest.")
    weight_decay: float = setting(0.0, "Each step shrinks every matrix by this times the learning rate.")
    warm_up: float = setting(0.0, "Share of the steps over which the learning rate rises.", below=1)
    decay: bool = setting(False, "Lower the learning rate to zero in a straight line.")
    clip: float = setting(5.0, "Largest norm of the gradient.", least=1e-6)
    validations: int = setting(0, "Validations in a run. 0 validates after each pass.")
    validation_rows: int = setting(10_000, "Most rows in one validation.", least=1)
    patience: int = setting(20, "Validations without a gain in BLEU before stopping. 0 never stops early.")
    warm_start: bool = setting(False, "Begin from the champion's weights.")
    start_from: str = setting("", "`base`, a run, a folder or a URL to begin from. `none` begins afresh.")
    fitted: Texts = setting(
        (), "Settings to choose from the hardware, the corpus and the budget. One that you set leaves the list."
    )
    seed: int = setting(1, "Seed of the weights, the order of rows and dropout.", below=2**31)


@dataclass(frozen=True)
class SearchSettings:
    beam: int = setting(5, "Hypotheses kept for each function. 1 is greedy search.", least=1, below=101)
    min_words: int = setting(1, "Fewest words in a summary.")
    max_words: int = setting(50, "Most words in a summary.", least=1, below=1001)
    length_penalty: float = setting(1.0, "A hypothesis scores its log-probability over its length to this power.")
    no_repeat: int = setting(0, "Forbid a summary to repeat a phrase of this many words. 0 allows any.")
    consensus: bool = setting(False, "Answer with the hypothesis or similar summary that the others agree with most.")
    grounded: bool = setting(True, "Ask a model with `model.grounding` to say only what the function's words show.")

    def require_length_penalty_applies(self) -> None:
        """For a length penalty that the user has chosen."""
        if self.consensus:
            raise SheError("search.length_penalty has no effect on a consensus. Set search.consensus=false with it.")
        if self.beam == 1:
            raise SheError("search.length_penalty has no effect on greedy search. Raise search.beam with it.")


@dataclass(frozen=True)
class HardwareSettings:
    device: Literal["auto", "cpu", "cuda"] = setting("auto", "`auto` takes a GPU if there is one.")
    precision: Literal["auto", "float32", "bfloat16", "float16"] = setting(
        "auto", "`auto` takes what the device is fast at."
    )


@dataclass(frozen=True)
class PromotionSettings:
    significance: float = setting(0.05, "A new model replaces the champion when its p-value is below this.", below=1)
    max_shrink: float = setting(0.3, "Hold promotion when the training rows fell by more than this share.", below=1)


@dataclass(frozen=True)
class Settings:
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    search: SearchSettings = SearchSettings()
    hardware: HardwareSettings = HardwareSettings()
    promotion: PromotionSettings = PromotionSettings()

    def flat(self) -> dict[str, Any]:
        """Each value under its dotted key, such as `search.beam`."""
        return flatten(asdict(self))

    def require_trainable(self) -> None:
        """Refuses settings that a new run could not follow. A stored run that has them still opens."""
        if is_hub_name(self.model.name):
            require_hub_extra()
        if self.train.muon and self.model.family.has_phases:
            raise SheError(
                f"Muon needs a gradient for every matrix at every step, and {self.model.name} trains in phases. "
                "Set train.muon=false."
            )
        if self.search.length_penalty != SearchSettings().length_penalty:
            self.search.require_length_penalty_applies()

    def updated(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with `changes`, whose keys are dotted or nested. A setting that is changed is no longer fitted."""
        changes = flatten(changes)
        changes.setdefault("train.fitted", [key for key in self.train.fitted if key not in changes])
        by_section: dict[str, dict[str, Any]] = {}
        for key, value in changes.items():
            _require_known(key)
            section, name = key.split(".")
            by_section.setdefault(section, {})[name] = value

        sections = {}
        for section, values in by_section.items():
            try:
                sections[section] = replace(getattr(self, section), **values)
            except ValidationError as error:
                first = error.errors()[0]
                key = f"{section}.{first['loc'][0]}"
                raise SheError(f"{key} must be {FIELDS[key].wanted(first['type'])}, not {changes[key]!r}.") from None
        settings = replace(self, **sections)
        settings._check()
        return settings

    def _check(self) -> None:
        """Refuses values that are valid alone, but not together."""
        for key in self.train.fitted:
            if key not in FITTABLE:
                raise SheError(f"train.fitted cannot hold {key}. It takes any of {', '.join(FITTABLE)}.")
        self.model.check()
        if self.search.min_words > self.search.max_words:
            raise SheError("search.min_words must not exceed search.max_words.")


_TYPES_IN_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    tuple: "a list of text",
}
_RANGE_ERRORS = ("greater_than_equal", "less_than", "finite_number")


class Setting(NamedTuple):
    """What the manual, completion and error messages say of one setting."""

    default: Any
    doc: str
    # Empty if it takes any value of its type.
    choices: tuple[str, ...]
    least: float | None
    below: float | None

    @classmethod
    def of(cls, info: FieldInfo) -> "Setting":
        return cls(
            default=info.default,
            doc=info.description or "",
            choices=get_args(info.annotation) if get_origin(info.annotation) is Literal else (),
            least=next((limit.ge for limit in info.metadata if hasattr(limit, "ge")), None),
            below=next((limit.lt for limit in info.metadata if hasattr(limit, "lt")), None),
        )

    def wanted(self, error_type: str) -> str:
        """What a value must be, in words, after pydantic has refused one with this type of error."""
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        if error_type not in _RANGE_ERRORS:
            return _TYPES_IN_WORDS[type(self.default)]
        if self.below is None:
            return f"at least {self.least}"
        return f"at least {self.least} and below {self.below}"


# Every setting, by its dotted key.
FIELDS: dict[str, Setting] = {
    f"{section.name}.{name}": Setting.of(info)
    for section in fields(Settings)
    for name, info in getattr(Settings(), section.name).__pydantic_fields__.items()
}
FIELDS["model.name"] = FIELDS["model.name"]._replace(choices=tuple(FAMILIES))


def _require_known(key: str) -> None:
    if key in FIELDS:
        return
    by_name = [known for known in FIELDS if known.endswith(f".{key}")]
    close = by_name or difflib.get_close_matches(key, FIELDS, n=1)
    hint = f"Did you mean {close[0]}?" if close else "docs/settings.md lists them all."
    raise SheError(f"Unknown setting {key}. {hint}")


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A new dict with dotted keys: `{"search": {"beam": 2}}` gives `{"search.beam": 2}`."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def require_free_after_training(keys: Iterable[str]) -> None:
    """Refuses a change to any setting that a trained model depends on."""
    for key in keys:
        if key in FIELDS and not key.startswith(("search.", "hardware.")):
            raise SheError(f"{key} was fixed when the model was trained. Only search and hardware can change.")
