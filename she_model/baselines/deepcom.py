"""DeepCom (Hu et al. 2018): LSTMs with attention over the tree's structure-based traversal."""

from schemas.settings import ModelSettings
from she_model.baselines.recurrent import AttentiveDecoder, Encoded, Memory, Recurrent, initial_state, lstm
from she_model.data.batches import Batch
from she_model.data.vocabulary import PAD, Vocabulary


class DeepCom(Recurrent):
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.encoder = lstm(settings, settings.sequence_layers)
        self.decoder = AttentiveDecoder(settings)

    def encode(self, batch: Batch) -> Encoded:
        states, _ = self.encoder(self.embed(batch.nodes))
        memory = Memory(states, batch.nodes == PAD)
        return Encoded([memory], initial_state(memory.last, self.settings.decoder_layers))
