"""RL+Hybrid2Seq (Wan et al. 2018): a token LSTM and a Tree-LSTM, each with its own attention.

Pretraining maximises likelihood. Half of the other steps train a critic, and half are actor-critic, rewarded by BLEU.
"""

import torch
from torch import Tensor
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.baselines.recurrent import (
    AttentiveDecoder,
    Encoded,
    Memory,
    Recurrent,
    RecurrentDecoding,
    lstm,
    starting_from,
    word_losses,
    words_of,
)
from she_model.baselines.tree_lstm import TreeCell, compose
from she_model.batches import Batch
from she_model.metrics.bleu import BLEU
from she_model.network.layers import linear
from she_model.views import Part
from she_model.vocabulary import END, PAD, START, UNKNOWN, Vocabulary


class Hybrid2Seq(Recurrent):
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.sequence, self.tree = lstm(settings, settings.sequence_layers), TreeCell(settings.width)
        self.bridge, self.decoder = linear(2 * settings.width, settings.width), AttentiveDecoder(settings, memories=2)

    def encode(self, batch: Batch) -> Encoded:
        words, leaves = words_of(batch, Part.TOKENS), words_of(batch, Part.LEAVES)
        tokens = Memory(self.sequence(self.embed(words))[0], words == PAD)
        nodes, roots = compose(self.tree, Memory(self.embed(leaves).tanh(), leaves == PAD), batch)
        hidden = self.bridge(torch.cat([tokens.last, roots.chunk(2, -1)[0]], -1)).tanh()
        return Encoded([tokens, nodes], starting_from(hidden, self.settings.decoder_layers))


def rewards(samples: Tensor, targets: Tensor) -> Tensor:
    """Each sample's sentence BLEU. An unknown word matches nothing."""

    def texts(words: Tensor, unknown: str) -> list[str]:
        return [
            " ".join(unknown if i == UNKNOWN else str(i) for i in row if i not in (PAD, END)) for row in words.tolist()
        ]

    scores = BLEU.statistics(texts(samples, "sampled"), texts(targets, "wanted"))[:, 0]
    return torch.tensor(scores, dtype=torch.float32, device=samples.device)


class RLHybrid2Seq(Hybrid2Seq):
    word_parameters = (*Hybrid2Seq.word_parameters, "critic.embed.words")
    has_phases = True

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.critic = Hybrid2Seq(settings, vocabulary)
        self.critic.generate = linear(settings.width, 1)

    @torch.no_grad()
    def _sample(self, encoded: Encoded, length: int) -> Tensor:
        """(B, M), with padding after each end."""
        decoding, first = RecurrentDecoding(self, encoded), encoded.memories[0].is_padding
        words = [torch.full((len(first), 1), START, device=first.device)]
        ended = torch.zeros_like(words[0], dtype=torch.bool)
        while len(words) <= length and not ended.all():
            probabilities = decoding.step(words[-1])[:, 0].nan_to_num(1)
            probabilities[:, [PAD, START]] = 0
            bounds = probabilities.cumsum(-1)
            drawn = torch.searchsorted(bounds, torch.rand_like(bounds[:, :1]) * bounds[:, -1:], right=True)
            words.append(drawn.clamp(max=bounds.shape[1] - 1).masked_fill(ended, PAD))
            ended |= words[-1] == END
        return functional.pad(torch.cat(words[1:], 1), (0, length + 1 - len(words)), value=PAD)

    def forward(self, batch: Batch) -> Tensor:
        if self.progress < self.settings.pretraining:
            return super().forward(batch)
        actor_learns = self.progress >= (1 + self.settings.pretraining) / 2
        with torch.set_grad_enabled(actor_learns and torch.is_grad_enabled()):
            encoded = self.encode(batch)
        # Autocast would keep the weights as it cast them for sampling, without their gradients.
        samples = self._sample(encoded, batch.longest_summary)
        torch.clear_autocast_cache()
        inputs, critic = functional.pad(samples, (1, -1), value=START), self.critic
        values = critic.generate(critic.decoder(critic.embed(inputs), critic.encode(batch))[0])[..., 0].float()
        advantages: Tensor = (rewards(samples, self.targets(batch))[:, None] - values) * (samples != PAD)
        loss = advantages.square().sum()
        if actor_learns:
            features, _ = self.decoder(self.embed(inputs), encoded)
            loss = loss + (word_losses(self.generate, features, samples) * advantages.detach()).sum()
        return loss
