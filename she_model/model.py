"""A model's folder: `config.json` with its settings and vocabulary, `model.safetensors`, and any index."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch.overrides import TorchFunctionMode

from schemas.errors import SheError
from schemas.io.files import FORMAT_VERSION, read_record, write_record
from schemas.settings import ModelSettings, Settings
from she_model.baselines.api_code import ApiCode
from she_model.baselines.code_nn import CodeNN
from she_model.baselines.deepcom import DeepCom
from she_model.baselines.dual import DualModel
from she_model.baselines.hybrid2seq import RLHybrid2Seq
from she_model.baselines.sit import SiT
from she_model.baselines.transformer import Transformer
from she_model.baselines.tree2seq import Tree2Seq
from she_model.data.added_nodes import Context
from she_model.data.type_tables import current_tables, require_current_tables
from she_model.data.vocabulary import UNKNOWN, Vocabulary
from she_model.hardware import Hardware, is_out_of_memory
from she_model.inference.prediction import Predictor
from she_model.network.interface import Summariser
from she_model.network.she import SHE
from she_model.tensor_files import DamagedFile, Weights, read_tensors, write_tensors

if TYPE_CHECKING:
    from she_model.retrieval.index import Index

MODELS: dict[str, Callable[[ModelSettings, Vocabulary], Summariser]] = {
    "she": SHE,
    "code-nn": CodeNN,
    "deepcom": DeepCom,
    "tree2seq": Tree2Seq,
    "rl-hybrid2seq": RLHybrid2Seq,
    "api-code": ApiCode,
    "dual": DualModel,
    "transformer": Transformer,
    "sit": SiT,
}
CONFIG = "config.json"
WEIGHTS = "model.safetensors"
# A weight, its gradient and Adam's two moments, each in float32.
_TRAINING_BYTES_PER_PARAMETER = 16
_SHRINK_FIX = "Lower model.width, model.feed_forward or the number of layers."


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
def _naming_the_cause(action: str, memory_fix: str) -> Iterator[None]:
    """torch raises a RuntimeError for every failure, be it of memory, of a driver or of a library."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise SheError(f"There is not enough memory to {action}. {memory_fix}") from error
        raise SheError(f"Cannot {action}: {error}") from error


def require_room_to_train(settings: ModelSettings, vocabulary: Vocabulary, hardware: Hardware) -> None:
    """Asks before anything is allocated, since Linux grants memory that it lacks, and later kills the process."""
    with torch.device("meta"):
        outline = MODELS[settings.name](settings, vocabulary)
    parameters = sum(parameter.numel() for parameter in outline.parameters())
    needed_bytes = parameters * _TRAINING_BYTES_PER_PARAMETER
    if needed_bytes > hardware.memory_bytes:
        raise SheError(
            f"Training {parameters / 1e6:,.0f}M parameters needs at least {needed_bytes / 1e9:,.1f} GB of memory, "
            f"and this device has {hardware.memory_bytes / 1e9:,.1f} GB. {_SHRINK_FIX}"
        )


def _read_config(folder: Path) -> tuple[ModelSettings, Vocabulary, bool]:
    """The settings, the vocabulary, and whether the folder has an index."""
    config = read_record(folder / CONFIG)
    require_current_tables(config, folder, "Train the model again, or use the version that trained it.")
    try:
        settings = Settings().updated({"model": config["model"]}).model
        has_index = bool(settings.similar) and config["has_index"]
        return settings, Vocabulary(**config["vocabulary"]), has_index
    except (KeyError, TypeError) as error:
        raise SheError(f"{folder / CONFIG} is damaged ({error!r}). Train the model again.") from error


def _read_weights(folder: Path) -> Weights:
    try:
        weights, _ = read_tensors(folder / WEIGHTS)
    except DamagedFile as error:
        message = f"{folder / WEIGHTS} is missing, truncated or damaged ({error}). Train the model again."
        raise SheError(message) from error
    return weights


def _read_index(folder: Path) -> "Index":
    from she_model.retrieval.index import Index  # A model without one needs no SciPy.

    return Index.load(folder)


def _shapes(weights: Weights) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in weights.items()}


@dataclass(frozen=True)
class Model:
    network: Summariser
    vocabulary: Vocabulary
    settings: ModelSettings
    index: "Index | None" = None

    @classmethod
    def new(cls, settings: ModelSettings, vocabulary: Vocabulary, seed: int, index: "Index | None" = None) -> "Model":
        """An untrained model. It seeds torch for the whole process."""
        torch.manual_seed(seed)
        with _naming_the_cause("build the model", _SHRINK_FIX):
            network = MODELS[settings.name](settings, vocabulary)
        return cls(network, vocabulary, settings, index)

    @classmethod
    def load(cls, folder: Path) -> "Model":
        """The model in this folder, on the CPU. Loading changes nothing in the process."""
        settings, vocabulary, has_index = _read_config(folder)
        with _naming_the_cause(f"load the model in {folder}", "Free some, or use a larger machine."):
            index = _read_index(folder) if has_index else None
            weights = _read_weights(folder)
            with _PrivateRandomness():
                network = MODELS[settings.name](settings, vocabulary)
            if _shapes(weights) != _shapes(network.state_dict()):
                raise SheError(f"The weights in {folder} don't match its {CONFIG}. Train the model again.")
            network.load_state_dict(weights)
        return cls(network, vocabulary, settings, index)

    def save(self, folder: Path) -> None:
        write_tensors(folder / WEIGHTS, self.network.state_dict())
        if self.index:
            self.index.save(folder)
        config = {
            "format_version": FORMAT_VERSION,
            "model": asdict(self.settings),
            **current_tables(),
            "has_index": self.index is not None,
            "vocabulary": asdict(self.vocabulary),
        }
        write_record(folder / CONFIG, config)

    def predictor(self, hardware: Hardware) -> Predictor:
        """Moves the network to the hardware's device, and returns what searches with it."""
        with _naming_the_cause(f"move the model to {hardware.device}", "Free some, or set hardware.device=cpu."):
            network = self.network.to(hardware.device)
        return Predictor(network, self.vocabulary, Context(self.settings, self.index), hardware)

    def inherit(self, parent: "Model") -> None:
        """Takes the parent's weights. Words that the parent lacks keep their fresh ones."""
        fresh = self.network.state_dict()
        inherited = parent.network.state_dict()
        new_ids = torch.from_numpy(self.vocabulary.ids(parent.vocabulary.words))
        assert (new_ids == UNKNOWN).sum() == 1, "The vocabulary must extend the parent's."
        for name in self.network.word_parameters:
            if name in fresh and name in inherited:
                # An output layer has rows only for the words that can be generated, which come first.
                rows = new_ids[: len(inherited[name])]
                inherited[name] = fresh[name].index_copy(0, rows, inherited[name])
        self.network.load_state_dict(inherited)
