"""The Dual Model (Wei et al. 2019): code to comment and comment to code, each of which regularises the other.

The first steps pretrain both directions and two language models. Then, for code x and comment y, the loss gains

    l1 (log P(x) + log P(y|x) - log P(y) - log P(x|y))^2  +  l2 JS(the two attention matrices)
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.baselines.recurrent import (
    AttentiveDecoder,
    Embedder,
    Encoded,
    Memory,
    Recurrent,
    lstm,
    padded,
    starting_from,
    word_losses,
)
from she_model.batches import Batch
from she_model.network.layers import linear
from she_model.vocabulary import PAD, START, Vocabulary

# l1 and l2.
_FOR_SUMMARISER, _FOR_GENERATOR = (0.001, 0.01), (0.01, 0.1)
_NO_SCORE = -1e4


class _Outcome(NamedTuple):
    losses: Tensor  # (B,) -log P
    # Before the softmax, as (B, words of the comment, tokens of the code).
    attention: Tensor

    def detached(self) -> "_Outcome":
        return _Outcome(self.losses.detach(), self.attention.detach())


def _before(words: Tensor) -> Tensor:
    return functional.pad(words, (1, -1), value=START)


class _Direction(Recurrent):
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        half = settings.width // 2
        self.forwards = lstm(settings, settings.sequence_layers, half)
        self.backwards = lstm(settings, settings.sequence_layers, settings.width - half)
        self.decoder = AttentiveDecoder(settings)

    def read(self, words: Tensor) -> Encoded:
        is_padding, embedded = words == PAD, self.embed(words)
        # Each row is reversed within its own length, so that no state has read padding.
        mirror = (
            (~is_padding).sum(1, keepdim=True) - 1 - torch.arange(words.shape[1], device=words.device)
        ) % words.shape[1]
        ahead = Memory(self.forwards(embedded)[0], is_padding)
        back = Memory(self.backwards(embedded.take_along_dim(mirror[..., None], dim=1))[0], is_padding)
        states = torch.cat([ahead.values, back.values.take_along_dim(mirror[..., None], dim=1)], -1)
        start = starting_from(torch.cat([ahead.last, back.last], -1), self.settings.decoder_layers)
        return Encoded([Memory(states, is_padding)], start)

    def encode(self, batch: Batch) -> Encoded:
        return self.read(batch.nodes)

    def translate(self, source: Tensor, inputs: Tensor, targets: Tensor) -> _Outcome:
        assert isinstance(self.decoder, AttentiveDecoder)
        features, _, (scores,) = self.decoder.with_scores(self.embed(inputs), self.read(source))
        return _Outcome(word_losses(self.generate, features, targets).sum(1), scores.float())


class _LanguageModel(nn.Module):
    def __init__(self, words: int, settings: ModelSettings) -> None:
        super().__init__()
        self.embed, self.lstm, self.generate = (
            Embedder(words, settings),
            lstm(settings, 1),
            linear(settings.width, words),
        )

    def forward(self, words: Tensor) -> Tensor:
        return word_losses(self.generate, self.lstm(self.embed(_before(words)))[0], words).sum(1)


def attention_divergence(first: Tensor, second: Tensor, is_real: Tensor) -> Tensor:
    """(B,): the Jensen-Shannon divergence, averaged over the comment's words, plus that over the code's tokens."""
    total = first.new_zeros(len(first))
    for across in (2, 1):
        p, q = (scores.masked_fill(~is_real, _NO_SCORE).log_softmax(across) for scores in (first, second))
        middle = torch.logaddexp(p, q) - torch.tensor(2.0).log()
        divergence = (p.exp() * (p - middle) + q.exp() * (q - middle)).sum(across) / 2
        total = total + (divergence * is_real.any(across)).sum(1) / is_real.any(across).sum(1)
    return total


class DualModel(_Direction):
    has_phases = True
    word_parameters = tuple(
        owner + name for owner in ("", "generator.", "code.", "comments.") for name in Recurrent.word_parameters
    )

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.generator = _Direction(settings, Vocabulary(vocabulary.words, len(vocabulary.words)))
        self.code = _LanguageModel(len(vocabulary.words), settings)
        self.comments = _LanguageModel(vocabulary.generable, settings)

    def forward(self, batch: Batch) -> Tensor:
        code, comment, is_joint = batch.nodes, self.targets(batch), self.progress >= self.settings.pretraining
        summarising = self.translate(code, padded(batch.inputs, batch), comment)
        generating = self.generator.translate(comment, _before(code), code)
        generating = generating._replace(attention=generating.attention.mT)
        with torch.set_grad_enabled(not is_joint and torch.is_grad_enabled()):
            code_losses, comment_losses = self.code(code), self.comments(comment)
        loss: Tensor = summarising.losses + generating.losses
        if not is_joint:
            return torch.sum(loss + code_losses + comment_losses)
        is_real = (comment != PAD)[:, :, None] & (code != PAD)[:, None]
        for forth, back, (l1, l2) in (
            (summarising, generating.detached(), _FOR_SUMMARISER),
            (summarising.detached(), generating, _FOR_GENERATOR),
        ):
            gap = code_losses + forth.losses - comment_losses - back.losses
            loss = loss + l1 * gap.square() + l2 * attention_divergence(forth.attention, back.attention, is_real)
        return loss.sum()
