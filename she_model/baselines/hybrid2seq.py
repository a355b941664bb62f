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
    initial_state,
    lstm,
    word_losses,
    words_of,
)
from she_model.baselines.tree_lstm import TreeCell, compose
from she_model.data.batches import Batch, shifted_right
from she_model.data.node_marks import Part
from she_model.data.vocabulary import END, PAD, START, UNKNOWN, Vocabulary
from she_model.metrics.bleu import BLEU
from she_model.network.layers import linear


class Hybrid2Seq(Recurrent):
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.sequence = lstm(settings, settings.sequence_layers)
        self.tree = TreeCell(settings.width)
        self.bridge = linear(2 * settings.width, settings.width)
        self.decoder = AttentiveDecoder(settings, memories=2)

    def encode(self, batch: Batch) -> Encoded:
        token_ids = words_of(batch, Part.TOKENS)
        token_states, _ = self.sequence(self.embed(token_ids))
        tokens = Memory(token_states, token_ids == PAD)
        leaf_ids = words_of(batch, Part.LEAVES)
        leaves = Memory(self.embed(leaf_ids).tanh(), leaf_ids == PAD)
        nodes, roots = compose(self.tree, leaves, batch)
        root_hidden, _ = roots.chunk(2, -1)
        hidden = self.bridge(torch.cat([tokens.last, root_hidden], -1)).tanh()
        return Encoded([tokens, nodes], initial_state(hidden, self.settings.decoder_layers))


def _as_text(ids: list[int], unknown: str) -> str:
    """The ids as the words of a sentence, which is all that BLEU needs."""
    return " ".join(unknown if word == UNKNOWN else str(word) for word in ids if word not in (PAD, END))


def rewards(samples: Tensor, targets: Tensor) -> Tensor:
    """(B,): the sentence BLEU of each of the (B, M) samples. An unknown word matches nothing."""
    predictions = [_as_text(ids, unknown="sampled") for ids in samples.tolist()]
    references = [_as_text(ids, unknown="wanted") for ids in targets.tolist()]
    scores = BLEU.statistics(predictions, references)[:, 0]
    return torch.tensor(scores, dtype=torch.float32, device=samples.device)


def _draw(weights: Tensor) -> Tensor:
    """(B, 1): a column of each row, drawn in proportion to its weight."""
    cumulative = weights.cumsum(-1)
    totals = cumulative[:, -1:]
    points = torch.rand_like(cumulative[:, :1]) * totals
    return torch.searchsorted(cumulative, points, right=True).clamp(max=weights.shape[1] - 1)


class RLHybrid2Seq(Hybrid2Seq):
    """It is the actor itself. Its critic is the same network, with one value in place of the words' logits."""

    word_parameters = (*Hybrid2Seq.word_parameters, "critic.embed.words")
    has_phases = True

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.critic = Hybrid2Seq(settings, vocabulary)
        self.critic.generate = linear(settings.width, 1)

    @torch.no_grad()
    def _sample(self, encoded: Encoded, length: int) -> Tensor:
        """(B, M), with padding after each end."""
        decoding = RecurrentDecoding(self, encoded)
        tokens = encoded.memories[0].values
        previous = torch.full((len(tokens), 1), START, device=tokens.device)
        ended = torch.zeros_like(previous, dtype=torch.bool)
        words: list[Tensor] = []
        while len(words) < length and not ended.all():
            probabilities = decoding.step(previous)[:, 0].nan_to_num(1)
            probabilities[:, [PAD, START]] = 0
            previous = _draw(probabilities).masked_fill(ended, PAD)
            words.append(previous)
            ended |= previous == END
        return functional.pad(torch.cat(words, 1), (0, length - len(words)), value=PAD)

    def _values(self, inputs: Tensor, batch: Batch) -> Tensor:
        """(B, M): the reward that the critic expects after each word."""
        critic = self.critic
        decoded = critic.decoder(critic.embed(inputs), critic.encode(batch))
        values: Tensor = critic.generate(decoded.features)[..., 0]
        return values.float()

    def forward(self, batch: Batch) -> Tensor:
        if self.progress < self.settings.pretraining:
            return super().forward(batch)
        actor_learns = self.progress >= (1 + self.settings.pretraining) / 2
        with torch.set_grad_enabled(actor_learns and torch.is_grad_enabled()):
            encoded = self.encode(batch)
        samples = self._sample(encoded, batch.longest_summary)
        # Autocast would keep the weights as it cast them for sampling, without their gradients.
        torch.clear_autocast_cache()
        inputs = shifted_right(samples)
        values = self._values(inputs, batch)
        reward = rewards(samples, self.targets(batch))
        advantages = (reward[:, None] - values) * (samples != PAD)
        critic_loss = advantages.square().sum()
        if not actor_learns:
            return critic_loss
        decoded = self.decoder(self.embed(inputs), encoded)
        actor_loss = (word_losses(self.generate, decoded.features, samples) * advantages.detach()).sum()
        return critic_loss + actor_loss
