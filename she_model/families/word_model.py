"""SHE and the paper's baselines: networks that learn a vocabulary of whole words from the training rows.

`config.json` holds the vocabulary, and a model that reads similar summaries has its index beside that.
"""

import math
import pkgutil
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import torch
from torch import Tensor, nn

from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.settings import ModelSettings, Settings
from she_model.data.added_nodes import InputBuilder
from she_model.data.batches import Batch, make_batch
from she_model.data.streaming import read_split
from she_model.data.type_tables import current_tables, require_current_tables
from she_model.data.views import view_of
from she_model.data.vocabulary import UNKNOWN, Vocabulary, build_vocabulary
from she_model.families.word_search import WordSearch
from she_model.hardware import Hardware
from she_model.model import Model, Search, naming_the_cause, reading_config
from she_model.network.interface import Summariser
from she_model.retrieval.index_files import INDEX_FILES

# A weight, its gradient and Adam's two moments, each in float32.
_TRAINING_BYTES_PER_PARAMETER = 16
_SHRINK_FIX = "Lower model.width, model.feed_forward or the number of layers."
# A GPU is no faster with larger batches than this.
_MAX_BATCH_NODES = 65_536
# A matrix with fewer rows or columns than this, such as a gate's, is left to Adam.
_MIN_MUON_SIDE = 9


def _new_network(settings: ModelSettings, vocabulary: Vocabulary) -> Summariser:
    network_class = pkgutil.resolve_name(settings.family.network)
    network: Summariser = network_class(settings, vocabulary)
    return network


def _vocabulary(dataset: Dataset, settings: ModelSettings) -> Vocabulary:
    view = view_of(settings)
    if view is None:
        return build_vocabulary(read_split(dataset, "train", ["node_values", "reference"]), settings)
    batches = read_split(dataset, "train", [*view.columns, "reference"])
    return build_vocabulary(map(InputBuilder(settings), batches), settings)


def _training_inputs(dataset: Dataset, settings: ModelSettings) -> InputBuilder:
    if not settings.similar:
        return InputBuilder(settings)
    from she_model.data.training_neighbours import index_of  # A model without an index needs no SciPy.

    index, neighbours = index_of(dataset, settings.similar)
    return InputBuilder(settings, index, neighbours)


def _stored_inputs(folder: Path, settings: ModelSettings, has_index: bool) -> InputBuilder:
    if not has_index:
        return InputBuilder(settings)
    from she_model.retrieval.index import Index

    return InputBuilder(settings, Index.load(folder))


def _require_room_to_train(settings: ModelSettings, vocabulary: Vocabulary, hardware: Hardware) -> None:
    """Asks before anything is allocated, since Linux grants memory that it lacks, and later kills the process."""
    with torch.device("meta"):
        outline = _new_network(settings, vocabulary)
    parameters = sum(parameter.numel() for parameter in outline.parameters())
    needed_bytes = parameters * _TRAINING_BYTES_PER_PARAMETER
    if needed_bytes > hardware.memory_bytes:
        raise SheError(
            f"Training {parameters / 1e6:,.0f}M parameters needs at least {needed_bytes / 1e9:,.1f} GB of memory, "
            f"and this device has {hardware.memory_bytes / 1e9:,.1f} GB. {_SHRINK_FIX}"
        )


class WordModel(Model):
    files = INDEX_FILES
    network: Summariser
    inputs: InputBuilder

    def __init__(self, network: Summariser, vocabulary: Vocabulary, inputs: InputBuilder) -> None:
        super().__init__(inputs.settings, network, inputs)
        self.vocabulary = vocabulary

    @classmethod
    def new(
        cls, settings: ModelSettings, vocabulary: Vocabulary, seed: int, inputs: InputBuilder | None = None
    ) -> Self:
        """An untrained model. It seeds torch for the whole process."""
        torch.manual_seed(seed)
        with naming_the_cause("build the model", _SHRINK_FIX):
            network = _new_network(settings, vocabulary)
        return cls(network, vocabulary, inputs or InputBuilder(settings))

    @classmethod
    def for_training(cls, settings: Settings, dataset: Dataset, hardware: Hardware, parent: Self | None) -> Self:
        vocabulary = _vocabulary(dataset, settings.model)
        if parent:
            vocabulary = parent.vocabulary.extended(vocabulary)
        _require_room_to_train(settings.model, vocabulary, hardware)
        inputs = _training_inputs(dataset, settings.model)
        model = cls.new(settings.model, vocabulary, settings.train.seed, inputs)
        if parent:
            model.inherit(parent)
        return model

    @classmethod
    def from_files(cls, settings: ModelSettings, folder: Path, config: dict[str, Any]) -> Self:
        require_current_tables(config, folder, "Train the model again, or use the version that trained it.")
        with reading_config(folder):
            vocabulary = Vocabulary(**config["vocabulary"])
            has_index = bool(settings.similar) and config["has_index"]
        return cls(_new_network(settings, vocabulary), vocabulary, _stored_inputs(folder, settings, has_index))

    def save_files(self, folder: Path) -> dict[str, Any]:
        index = self.inputs.index
        if index:
            index.save(folder)
        return {**current_tables(), "has_index": index is not None, "vocabulary": asdict(self.vocabulary)}

    def without_training_text(self) -> Self | None:
        if self.inputs.index is None:
            return None
        return type(self)(self.network, self.vocabulary, InputBuilder(self.settings))

    def start_search(self, hardware: Hardware) -> Search:
        return WordSearch(self.network, self.vocabulary, self.inputs, hardware)

    def prose_words(self) -> list[str]:
        return self.vocabulary.words[: self.vocabulary.generable]

    def collate(self, rows: pa.RecordBatch, max_words: int) -> Batch:
        return make_batch(rows, self.vocabulary, self.settings.max_nodes, max_words)

    def loss(self, batch: Batch) -> Tensor:
        loss: Tensor = self.network(batch)
        return loss

    def set_progress(self, share: float) -> None:
        self.network.progress = share

    def muon_matrices(self) -> list[Tensor]:
        """The weights of the linear layers, but for those that are narrow or have a row for each word."""
        matrices: list[Tensor] = []
        for name, module in self.network.named_modules():
            if not isinstance(module, nn.Linear) or f"{name}.weight" in self.network.word_parameters:
                continue
            if min(module.weight.shape) >= _MIN_MUON_SIDE:
                matrices.append(module.weight)
        return matrices

    def batch_nodes_that_fit(self, hardware: Hardware) -> int:
        """Those that fill about half of a GPU's memory, up to where more gains no speed."""
        model = self.settings
        layers = model.sequence_layers + model.graph_layers + model.aggregation_layers + model.decoder_layers
        activation_bytes = layers * (40 * model.width + 6 * model.feed_forward)
        attention_bytes = 16 * model.heads * model.max_nodes
        nodes = hardware.memory_bytes // (2 * (activation_bytes + attention_bytes))
        return max(model.max_nodes, min(_MAX_BATCH_NODES, nodes))

    def inherit(self, parent: "WordModel") -> None:
        """Takes the parent's weights. Words that it lacks begin as its unknown word, so the child begins like it."""
        fresh = self.network.state_dict()
        inherited = parent.network.state_dict()
        new_ids = torch.from_numpy(self.vocabulary.ids(parent.vocabulary.words))
        assert (new_ids == UNKNOWN).sum() == 1, "The vocabulary must extend the parent's."
        for name in self.network.word_parameters:
            if name in fresh and name in inherited:
                # An output layer has rows only for the words that can be generated, which come first.
                rows = new_ids[: len(inherited[name])]
                grown = inherited[name][UNKNOWN].expand_as(fresh[name])
                if grown.ndim == 1:  # Biases. Together, the new words are no likelier than the unknown word was.
                    grown = grown - math.log(len(grown) - len(rows) + 1)
                inherited[name] = grown.index_copy(0, rows, inherited[name])
        self.network.load_state_dict(inherited)
