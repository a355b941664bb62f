"""Tree2Seq (Eriguchi et al. 2016): an LSTM reads the leaves, and a Tree-LSTM composes its states."""

from schemas.settings import ModelSettings
from she_model.baselines.recurrent import AttentiveDecoder, Encoded, Memory, Recurrent, initial_state, lstm, words_of
from she_model.baselines.tree_lstm import TreeCell, compose, with_empty_cell
from she_model.data.batches import Batch
from she_model.data.node_marks import Part
from she_model.data.vocabulary import PAD, Vocabulary


class Tree2Seq(Recurrent):
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.sequence = lstm(settings, settings.sequence_layers)
        self.decoder = AttentiveDecoder(settings)
        self.tree = TreeCell(settings.width)
        self.bridge = TreeCell(settings.width)

    def encode(self, batch: Batch) -> Encoded:
        words = words_of(batch, Part.LEAVES)
        states, _ = self.sequence(self.embed(words))
        leaves = Memory(states, words == PAD)
        nodes, roots = compose(self.tree, leaves, batch)
        # The decoder starts from one more composition: of the sequence's last state, and the tree's root.
        hidden, cell = self.bridge(with_empty_cell(leaves.last), roots).chunk(2, -1)
        return Encoded([nodes], initial_state(hidden, self.settings.decoder_layers, cell))
