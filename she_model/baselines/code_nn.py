"""CODE-NN (Iyer et al. 2016): an LSTM decoder attends over the embedded tokens. There is no encoder network."""

from schemas.settings import ModelSettings
from she_model.baselines.recurrent import AttentiveDecoder, Encoded, Memory, Recurrent, initial_state
from she_model.data.batches import Batch
from she_model.data.vocabulary import PAD, Vocabulary


class CodeNN(Recurrent):
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.decoder = AttentiveDecoder(settings)

    def encode(self, batch: Batch) -> Encoded:
        # At their full size, the dot products would start out too sharp to learn from.
        tokens = self.embed(batch.nodes) * self.settings.width**-0.25
        memory = Memory(tokens, batch.nodes == PAD)
        zeros = tokens.new_zeros(len(tokens), self.settings.width)
        return Encoded([memory], initial_state(zeros, self.settings.decoder_layers))
