"""The seam between a family of models and everything else: rows go in, and text comes out.

Training, validation, calibration, evaluation, export and describing know only the classes here.
`schemas/families.py` names each family's subclass of `Model`.
"""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.io.files import FORMAT_VERSION, read_record, write_record
from schemas.settings import ModelSettings, SearchSettings, Settings
from schemas.words import reference_of
from she_model.hardware import Hardware, is_out_of_memory
from she_model.tensor_files import DamagedFile, Weights, halved, read_tensors, write_tensors

# Every model's folder has these two files.
CONFIG = "config.json"
WEIGHTS = "model.safetensors"


class Limit(NamedTuple):
    """How much of a function a model reads."""

    size: int
    # Such as `nodes` or `tokens`.
    unit: str
    # Tells which stored rows are longer, from these columns of them.
    columns: list[str]
    is_exceeded: Callable[[pa.RecordBatch], NDArray[np.bool_]]


class Inputs(ABC):
    """Turns stored rows into those that a model reads, for example by tokenising them."""

    # The column that the model learns: `reference` has lower-case words, and `summary` is as its author wrote it.
    target: ClassVar[str] = "reference"

    @property
    @abstractmethod
    def columns(self) -> Sequence[str]:
        """The stored columns that it needs."""

    @abstractmethod
    def __call__(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """The rows as the model reads them, in the same order. Columns that it does not need must be kept."""

    @abstractmethod
    def lengths(self, rows: pa.RecordBatch) -> NDArray[np.integer]:
        """The length of each row that it has built. Rows of similar length share a batch."""

    @property
    def varies_by_epoch(self) -> bool:
        """Whether `for_training` draws random numbers, and so must be called again in each epoch."""
        return False

    def for_training(self, rows: pa.RecordBatch, random: np.random.Generator) -> pa.RecordBatch:
        """Builds training rows. They also have the target, and their `number` in the stored order."""
        return self(rows)

    def limit(self) -> Limit | None:
        """None, if the model reads every function whole."""
        return None


@dataclass(frozen=True, kw_only=True)
class Tensors:
    """A training batch. A family's subclass adds its tensors as fields."""

    # The words or tokens that the loss is summed over.
    words: int
    # The nodes or tokens of the inputs, with padding. Planning estimates the time of a step from it.
    positions: int

    def _map(self, function: Callable[[Tensor], Tensor]) -> Self:
        changes: dict[str, Any] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, Tensor):
                changes[field.name] = function(value)
        return replace(self, **changes)

    def to(self, device: torch.device) -> Self:
        return self._map(lambda tensor: tensor.to(device, non_blocking=True))

    def pinned(self) -> Self:
        """In page-locked memory, from which `to` can copy while a GPU works."""
        return self._map(Tensor.pin_memory)


class Candidate(NamedTuple):
    """A summary that a model proposes. `Candidate([], [])` is an empty place."""

    # As references have them, since that is how it is scored.
    words: list[str]
    # Whether copying gave each word more probability than generating did.
    copied: list[bool]
    # -inf for an empty place, and for a retrieved summary.
    log_probability: float = -math.inf
    # Of the function that a summary was retrieved from. 0 for an empty place.
    similarity: float = 0.0
    # The sentence, from a model that writes its own capitals and spaces. Otherwise it is made from `words`.
    written: str = ""
    # The family's own evidence that it is right. It counts once labels of its summaries have been fitted.
    confidence_features: tuple[float, ...] = ()

    @classmethod
    def of_sentence(cls, sentence: str, log_probability: float, confidence_features: Sequence[float] = ()) -> Self:
        """For a model that writes whole sentences, which users then get unchanged, apart from how they begin."""
        words = reference_of(sentence).split()
        copied = [False] * len(words)
        return cls(words, copied, log_probability, written=sentence, confidence_features=tuple(confidence_features))

    @property
    def text(self) -> str:
        return " ".join(self.words)


# Gives the candidates for each row that `Inputs` has built: at most `beam` hypotheses, or else exactly that many and
# then retrieved summaries. Every row gets the same number of them, and every candidate the same number of features.
Search = Callable[[pa.RecordBatch, SearchSettings], list[list[Candidate]]]


class Model(ABC):
    """A network with all that it needs to read rows and to write summaries.

    One whose network has no trainable parameters is trained for zero steps, and needs no `collate` or `loss`.
    """

    # The names of the files and folders that `save_files` may write.
    files: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: ModelSettings, network: nn.Module, inputs: Inputs) -> None:
        self.settings = settings
        self.network = network
        self.inputs = inputs
        # Whether it is a shipped model or descends from one. Labels have borne the confidence out only for those.
        self.is_vouched_for = False

    @classmethod
    @abstractmethod
    def for_training(cls, settings: Settings, dataset: Dataset, hardware: Hardware, parent: Self | None) -> Self:
        """A model to train on this dataset, which begins with the weights of `parent` if there is one."""

    @classmethod
    @abstractmethod
    def from_files(cls, settings: ModelSettings, folder: Path, config: dict[str, Any]) -> Self:
        """Builds the model again from what `save_files` wrote and returned. `load_model` then loads its weights."""

    @abstractmethod
    def start_search(self, hardware: Hardware) -> Search:
        """A search with the weights as they are now, which are on the device. Threads may share it.

        Training validates with it, so it must leave the network as it was, also in its mode.
        """

    def collate(self, rows: pa.RecordBatch, max_words: int) -> Tensors:
        """A batch on the CPU, from rows that `inputs.for_training` has built. It may run on another thread."""
        raise NotImplementedError

    def loss(self, batch: Any) -> Tensor:
        """The loss, summed over the words of a batch from `collate`, which is on the device."""
        raise NotImplementedError

    def set_progress(self, share: float) -> None:  # noqa: B027
        """Is told the share of the steps that are done, before each step."""

    def muon_matrices(self) -> list[Tensor]:
        """The weights that Muon trains under `train.muon`. Adam trains the rest."""
        return []

    def batch_nodes_that_fit(self, hardware: Hardware) -> int:
        """The size of a training batch that suits this GPU, in nodes or tokens. 0 gives it that of a CPU."""
        return 0

    def prose_words(self) -> list[str]:
        """Words that it knows from summaries, which are not to be spelt as the code spells them."""
        return []

    def without_training_text(self) -> Self | None:
        """The model less any text of its training rows, for export. None, if it holds no such text."""
        return None

    def save_files(self, folder: Path) -> dict[str, Any]:
        """Writes the family's own files, and returns what `config.json` should hold beside the settings."""
        return {}

    def trainable_parameters(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.network.parameters() if parameter.requires_grad]

    def weights(self) -> Weights:
        """What checkpoints and `model.safetensors` hold: all but frozen parameters, and a tied one only once."""
        skipped = {id(parameter) for parameter in self.network.parameters() if not parameter.requires_grad}
        weights = {}
        for name, tensor in self.network.state_dict(keep_vars=True).items():
            if id(tensor) not in skipped:
                weights[name] = tensor.detach()
                skipped.add(id(tensor))
        return weights

    def copy_of_weights(self) -> Weights:
        """On the CPU, where further training leaves them alone."""
        return {name: tensor.to("cpu", copy=True) for name, tensor in self.weights().items()}

    def load_weights(self, weights: Weights) -> None:
        if _shapes(weights) != _shapes(self.weights()):
            raise MismatchedWeights("The stored weights don't match this model. Train it again from the start.")
        self.network.load_state_dict(weights, strict=False)

    def save(self, folder: Path, float16: bool = False) -> None:
        """`float16` halves the file. Loading gives the network's own precision either way."""
        write_tensors(folder / WEIGHTS, halved(self.weights()) if float16 else self.weights())
        config = {"format_version": FORMAT_VERSION, "model": asdict(self.settings), "vouched_for": self.is_vouched_for}
        write_record(folder / CONFIG, config | self.save_files(folder))


class MismatchedWeights(SheError):
    """Weights have other names or shapes than those of the model that they are loaded into."""


def _shapes(weights: Weights) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in weights.items()}


def model_class(settings: ModelSettings) -> type[Model]:
    """Imports the class that the family's entry names."""
    named: type[Model] = pkgutil.resolve_name(settings.family.model_class)
    return named


class _PrivateRandomness(TorchFunctionMode):
    """In this thread, layers draw their first weights from a generator of their own, and leave torch's alone."""

    _DRAWS = (torch.rand, torch.randn, torch.Tensor.uniform_, torch.Tensor.normal_)

    def __init__(self) -> None:
        super().__init__()
        self._generator = torch.Generator()

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        # The functions of `nn.init` always pass a generator on, which is None by default.
        if func in self._DRAWS or "generator" in kwargs:
            kwargs = kwargs | {"generator": self._generator}
        return func(*args, **kwargs)


@contextmanager
def naming_the_cause(action: str, memory_fix: str) -> Iterator[None]:
    """torch raises a RuntimeError for every failure, be it of memory, of a driver or of a library."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise SheError(f"There is not enough memory to {action}. {memory_fix}") from error
        raise SheError(f"Cannot {action}: {error}") from error


def _read_weights(folder: Path) -> Weights:
    try:
        weights, _ = read_tensors(folder / WEIGHTS)
    except DamagedFile as error:
        message = f"{folder / WEIGHTS} is missing, truncated or damaged ({error}). Train the model again."
        raise SheError(message) from error
    return weights


@contextmanager
def reading_config(folder: Path) -> Iterator[None]:
    """Turns a missing or mistyped key of `config.json` into one line."""
    try:
        yield
    except (KeyError, TypeError) as error:
        raise SheError(f"{folder / CONFIG} is damaged ({error!r}). Train the model again.") from error


def _load(folder: Path, similar: int = 0) -> Model:
    config = read_record(folder / CONFIG)
    with reading_config(folder):
        settings = Settings().updated({"model": config["model"]}).model
    gains_similar = similar and not settings.similar
    if gains_similar:
        settings = replace(settings, similar=similar)
    family_class = model_class(settings)
    with naming_the_cause(f"load the model in {folder}", "Free some, or use a larger machine."):
        weights = _read_weights(folder)
        with _PrivateRandomness():
            model = family_class.from_files(settings, folder, config)
        if gains_similar:
            weights = _filled_up(weights, model.weights())
        try:
            model.load_weights(weights)
        except MismatchedWeights as error:
            raise SheError(f"The weights in {folder} don't match its {CONFIG}. Train the model again.") from error
    model.is_vouched_for = config.get("vouched_for") is True
    return model


def _filled_up(stored: Weights, fresh: Weights) -> Weights:
    """A stored tensor that has fewer rows than the fresh one gets the rest from that."""
    filled = dict(stored)
    for name in stored.keys() & fresh.keys():
        if stored[name].shape != fresh[name].shape:
            filled[name] = torch.cat([stored[name], fresh[name][len(stored[name]) :]])
    return filled


def load_model(folder: Path) -> Model:
    """The model in this folder, on the CPU. Loading writes nothing, and changes nothing in the process."""
    return _load(folder)


def load_parent(folder: Path, child: ModelSettings) -> Model:
    """The model to begin from. If only the child reads similar summaries, it gets a fresh matrix for their nodes."""
    return _load(folder, child.similar)
