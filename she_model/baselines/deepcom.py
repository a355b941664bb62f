"""DeepCom (Hu et al. 2018): LSTMs with attention over the tree's structure-based traversal."""

from schemas.settings import ModelSettings
from she_model.baselines.recurrent import AttentiveDecoder, Encoded, Memory, Recurrent, lstm, starting_from
from she_model.batches import Batch
from she_model.vocabulary import PAD, Vocabulary


class DeepCom(Recurrent):
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.encoder, self.decoder = lstm(settings, settings.sequence_layers), AttentiveDecoder(settings)

    def encode(self, batch: Batch) -> Encoded:
        memory = Memory(self.encoder(self.embed(batch.nodes))[0], batch.nodes == PAD)
        return Encoded([memory], starting_from(memory.last, self.settings.decoder_layers))
