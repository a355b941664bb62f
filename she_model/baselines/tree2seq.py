"""Tree2Seq (Eriguchi et al. 2016): an LSTM reads the leaves, and a Tree-LSTM composes its states."""

from schemas.settings import ModelSettings
from she_model.baselines.recurrent import AttentiveDecoder, Encoded, Memory, Recurrent, lstm, starting_from, words_of
from she_model.baselines.tree_lstm import TreeCell, compose, with_empty_cell
from she_model.batches import Batch
from she_model.views import Part
from she_model.vocabulary import PAD, Vocabulary


class Tree2Seq(Recurrent):
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.sequence, self.decoder = lstm(settings, settings.sequence_layers), AttentiveDecoder(settings)
        self.tree, self.bridge = TreeCell(settings.width), TreeCell(settings.width)

    def encode(self, batch: Batch) -> Encoded:
        words = words_of(batch, Part.LEAVES)
        leaves = Memory(self.sequence(self.embed(words))[0], words == PAD)
        nodes, roots = compose(self.tree, leaves, batch)
        hidden, cell = self.bridge(with_empty_cell(leaves.last), roots).chunk(2, -1)
        return Encoded([nodes], starting_from(hidden, self.settings.decoder_layers, cell))
