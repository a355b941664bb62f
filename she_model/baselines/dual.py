"""The Dual Model (Wei et al. 2019): code to comment and comment to code, each of which regularises the other.

The first steps pretrain both directions and two language models. Then, for code x and comment y, the loss gains

    l1 (log P(x) + log P(y|x) - log P(y) - log P(x|y))^2  +  l2 JS(the two attention matrices)
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from schemas.settings import ModelSettings
from she_model.baselines.recurrent import (
    AttentiveDecoder,
    Embedder,
    Encoded,
    Memory,
    Recurrent,
    initial_state,
    lstm,
    word_losses,
)
from she_model.data.batches import Batch, shifted_right
from she_model.data.vocabulary import PAD, Vocabulary
from she_model.network.layers import linear

# Stands for minus infinity, which would give NaN in a row that is all padding.
_MASKED_SCORE = -1e4
# The dimensions of attention scores, after that of the functions.
_COMMENT_DIM = 1
_CODE_DIM = 2


class _Regularisation(NamedTuple):
    probability_weight: float  # l1
    attention_weight: float  # l2


_FOR_SUMMARISER = _Regularisation(probability_weight=0.001, attention_weight=0.01)
_FOR_GENERATOR = _Regularisation(probability_weight=0.01, attention_weight=0.1)


class _Translation(NamedTuple):
    losses: Tensor  # (B,) -log P
    attention: Tensor  # (B, target words, source words), before the softmax

    def detached(self) -> "_Translation":
        return _Translation(self.losses.detach(), self.attention.detach())


def _reversed_positions(is_padding: Tensor) -> Tensor:
    """(B, L, 1): an index that reverses each row within its own length, and leaves its padding at the end."""
    padded_length = is_padding.shape[1]
    last_position = (~is_padding).sum(1, keepdim=True) - 1
    positions = torch.arange(padded_length, device=is_padding.device)
    return ((last_position - positions) % padded_length)[..., None]


class _Direction(Recurrent):
    """A bidirectional LSTM encoder with its decoder: from code to comment, or from comment to code."""

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        half = settings.width // 2
        self.forwards = lstm(settings, settings.sequence_layers, half)
        self.backwards = lstm(settings, settings.sequence_layers, settings.width - half)
        self.decoder = AttentiveDecoder(settings)

    def _encode_words(self, words: Tensor) -> Encoded:
        is_padding = words == PAD
        embedded = self.embed(words)
        reverse = _reversed_positions(is_padding)  # So that no state has read padding.
        forward_states, _ = self.forwards(embedded)
        backward_states, _ = self.backwards(embedded.take_along_dim(reverse, dim=1))
        states = torch.cat([forward_states, backward_states.take_along_dim(reverse, dim=1)], -1)
        last_forward = Memory(forward_states, is_padding).last
        last_backward = Memory(backward_states, is_padding).last
        hidden = torch.cat([last_forward, last_backward], -1)
        return Encoded([Memory(states, is_padding)], initial_state(hidden, self.settings.decoder_layers))

    def encode(self, batch: Batch) -> Encoded:
        return self._encode_words(batch.nodes)

    def translate(self, source: Tensor, inputs: Tensor, targets: Tensor) -> _Translation:
        """Scores the targets with teacher forcing: `inputs` holds the word before each."""
        decoded = self.decoder(self.embed(inputs), self._encode_words(source))
        losses = word_losses(self.generate, decoded.features, targets).sum(1)
        (scores,) = decoded.scores
        return _Translation(losses, scores.float())


class _LanguageModel(nn.Module):
    def __init__(self, words: int, settings: ModelSettings) -> None:
        super().__init__()
        self.embed = Embedder(words, settings)
        self.lstm = lstm(settings, 1)
        self.generate = linear(settings.width, words)

    def forward(self, words: Tensor) -> Tensor:
        """(B,): -log P of each row of the (B, M) words."""
        states, _ = self.lstm(self.embed(shifted_right(words)))
        return word_losses(self.generate, states, words).sum(1)


def attention_divergence(first: Tensor, second: Tensor, is_real: Tensor) -> Tensor:
    """(B,): the Jensen-Shannon divergence, averaged over the comment's words, plus that over the code's tokens.

    The two scores, and the mask of what is no padding, are (B, words of the comment, tokens of the code).
    """
    total = first.new_zeros(len(first))
    for dim in (_CODE_DIM, _COMMENT_DIM):
        log_p = first.masked_fill(~is_real, _MASKED_SCORE).log_softmax(dim)
        log_q = second.masked_fill(~is_real, _MASKED_SCORE).log_softmax(dim)
        log_mean = torch.logaddexp(log_p, log_q) - torch.tensor(2.0).log()
        divergence = (log_p.exp() * (log_p - log_mean) + log_q.exp() * (log_q - log_mean)).sum(dim) / 2
        counted = is_real.any(dim)
        total = total + (divergence * counted).sum(1) / counted.sum(1)
    return total


class DualModel(_Direction):
    """It is the summariser itself, and holds the code generator and the two language models."""

    has_phases = True
    word_parameters = tuple(
        owner + name for owner in ("", "generator.", "code.", "comments.") for name in Recurrent.word_parameters
    )

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.generator = _Direction(settings, Vocabulary(vocabulary.words, generable=len(vocabulary.words)))
        self.code = _LanguageModel(len(vocabulary.words), settings)
        self.comments = _LanguageModel(vocabulary.generable, settings)

    def forward(self, batch: Batch) -> Tensor:
        code = batch.nodes
        comment = self.targets(batch)
        is_pretraining = self.progress < self.settings.pretraining
        summarising = self.translate(code, batch.padded(batch.inputs), comment)
        generating = self.generator.translate(comment, shifted_right(code), code)
        generating = generating._replace(attention=generating.attention.mT)  # As the summariser's is laid out.
        with torch.set_grad_enabled(is_pretraining and torch.is_grad_enabled()):
            code_losses = self.code(code)
            comment_losses = self.comments(comment)
        loss: Tensor = summarising.losses + generating.losses
        if is_pretraining:
            return torch.sum(loss + code_losses + comment_losses)

        is_real = (comment != PAD)[:, :, None] & (code != PAD)[:, None]
        # Each direction is regularised with weights of its own, while the other is held still.
        for to_comment, to_code, weights in (
            (summarising, generating.detached(), _FOR_SUMMARISER),
            (summarising.detached(), generating, _FOR_GENERATOR),
        ):
            duality_gap = code_losses + to_comment.losses - comment_losses - to_code.losses
            loss = loss + weights.probability_weight * duality_gap.square()
            divergence = attention_divergence(to_comment.attention, to_code.attention, is_real)
            loss = loss + weights.attention_weight * divergence
        return loss.sum()
