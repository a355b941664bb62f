"""A model's folder: `config.json` with its settings and vocabulary, `model.safetensors`, and any index."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from schemas.errors import SheError
from schemas.files import FORMAT_VERSION, read_record, write_record
from schemas.settings import ModelSettings, Settings
from she_model.baselines.api_code import ApiCode
from she_model.baselines.code_nn import CodeNN
from she_model.baselines.deepcom import DeepCom
from she_model.baselines.dual import DualModel
from she_model.baselines.hybrid2seq import RLHybrid2Seq
from she_model.baselines.sit import SiT
from she_model.baselines.transformer import Transformer
from she_model.baselines.tree2seq import Tree2Seq
from she_model.context import Context
from she_model.hardware import Hardware
from she_model.network.interface import Summariser
from she_model.network.she import SHE
from she_model.prediction import Predictor
from she_model.tensor_files import DamagedFile, read_tensors, write_tensors
from she_model.vocabulary import UNKNOWN, Vocabulary

if TYPE_CHECKING:
    from she_model.retrieval import Index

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
CONFIG, WEIGHTS = "config.json", "model.safetensors"


def _load_index(folder: Path) -> "Index":
    from she_model.retrieval import Index  # A model without one needs no SciPy.

    return Index.load(folder)


@dataclass(frozen=True)
class Model:
    network: Summariser
    vocabulary: Vocabulary
    settings: ModelSettings
    index: "Index | None" = None

    @classmethod
    def new(cls, settings: ModelSettings, vocabulary: Vocabulary, seed: int, index: "Index | None" = None) -> "Model":
        torch.manual_seed(seed)
        return cls(MODELS[settings.name](settings, vocabulary), vocabulary, settings, index)

    @classmethod
    def load(cls, folder: Path) -> "Model":
        config = read_record(folder / CONFIG)
        try:
            settings = Settings().updated({"model": config["model"]}).model
            index = _load_index(folder) if settings.similar and config["has_index"] else None
            model = cls.new(settings, Vocabulary(**config["vocabulary"]), 0, index)
            model.network.load_state_dict(read_tensors(folder / WEIGHTS)[0])
        except DamagedFile as error:
            raise SheError(
                f"{folder / WEIGHTS} is missing, truncated or damaged ({error}). Train the model again."
            ) from error
        except (RuntimeError, KeyError, TypeError) as error:
            raise SheError(f"The weights in {folder} don't match its {CONFIG}. Train the model again.") from error
        return model

    def save(self, folder: Path) -> None:
        write_tensors(folder / WEIGHTS, self.network.state_dict())
        if self.index:
            self.index.save(folder)
        config = {
            "format_version": FORMAT_VERSION,
            "model": asdict(self.settings),
            "has_index": self.index is not None,
            "vocabulary": asdict(self.vocabulary),
        }
        write_record(folder / CONFIG, config)

    def predictor(self, hardware: Hardware) -> Predictor:
        return Predictor(
            self.network.to(hardware.device), self.vocabulary, Context(self.settings, self.index), hardware
        )

    def inherit(self, parent: "Model") -> None:
        """Takes the parent's weights. Words that the parent lacks keep their fresh ones."""
        own, inherited = self.network.state_dict(), parent.network.state_dict()
        new_ids = torch.from_numpy(self.vocabulary.ids(parent.vocabulary.words))
        assert (new_ids == UNKNOWN).sum() == 1, "The vocabulary must extend the parent's."
        for name in own.keys() & inherited.keys() & set(self.network.word_parameters):
            inherited[name] = own[name].index_copy(0, new_ids[: len(inherited[name])], inherited[name])
        self.network.load_state_dict(inherited)
