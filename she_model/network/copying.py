"""Paper 2.6: the pointer-generator.

f_t  = softmax_i(s_t W u_i),  c_t = sum_i f_ti u_i
p_g  = sigmoid(W_ptr [s_t ; c_t ; d_t])
P(m) = p_g softmax(W_gen s_t)[m] + (1 - p_g) sum of f_ti over the nodes i whose value is m
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.network.decoder import Words
from she_model.network.layers import linear
from she_model.network.precision import at_least_single
from she_model.vocabulary import PAD

_SMALLEST_PROBABILITY = 1e-30


def _precise(x: Tensor) -> Tensor:
    return x.to(at_least_single(x))


class _SoftmaxAt(torch.autograd.Function):
    """One entry of each row's softmax. Its backward pass makes one pass over the logits, where autograd makes three."""

    @staticmethod
    def forward(context: Any, logits: Tensor, columns: Tensor) -> Tensor:
        # Half precision would round small probabilities to zero. bfloat16 has the range of single precision.
        probabilities = (logits.float() if logits.dtype == torch.float16 else logits).softmax(-1)
        chosen = _precise(probabilities.gather(1, columns))
        context.save_for_backward(probabilities, columns, chosen)
        return chosen

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        probabilities, columns, chosen = context.saved_tensors
        weight = gradient * chosen
        at_columns = (weight * (1 - chosen)).to(probabilities.dtype)
        return (probabilities * -weight.to(probabilities.dtype)).scatter_(1, columns, at_columns), None


class PointerGenerator(nn.Module):
    def __init__(self, generable: int, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.width
        self.score = linear(width, width, bias=False)
        self.gate = linear(3 * width, 1)
        self.tied = settings.tie_embeddings
        if self.tied:
            self.tied_bias = nn.Parameter(torch.zeros(generable))
        else:
            self.generate = linear(width, generable)

    def logits(self, states: Tensor, embeddings: Tensor) -> Tensor:
        if self.tied:
            return functional.linear(states, embeddings[: len(self.tied_bias)], self.tied_bias)
        logits: Tensor = self.generate(states)
        return logits

    def forward(
        self, states: Tensor, inputs: Tensor, words: Words, encoded: Tensor, bias: Tensor, embeddings: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each word: the logits of generating, the weights f over the nodes, and the logit of p_g.

        `bias` is added to the pointer's scores, and broadcasts to (B, words, L).
        """
        queries = words.by_function(self.score(states) * states.shape[-1] ** -0.5)
        weights = _precise(queries @ encoded.transpose(1, 2) + bias).softmax(-1)
        contexts = words.packed(weights.to(encoded.dtype) @ encoded)
        gate = self.gate(torch.cat([states, contexts, inputs], dim=-1))
        return self.logits(states, embeddings), words.packed(weights), _precise(gate)


def target_loss(logits: Tensor, weights: Tensor, gate: Tensor, targets: Tensor, node_outputs: Tensor) -> Tensor:
    """-sum log P(y_t), from the target's probability alone. `node_outputs` is (T, L)."""
    generable = logits.shape[-1]
    columns = targets.clamp(max=generable - 1)[:, None]
    generated: Tensor = _SoftmaxAt.apply(logits, columns)[:, 0] * (targets < generable)  # type: ignore[no-untyped-call]
    copied = (weights * (node_outputs == targets[:, None])).sum(-1)
    probability = gate[:, 0].sigmoid() * generated + (-gate[:, 0]).sigmoid() * copied
    return -(probability + _SMALLEST_PROBABILITY).log().masked_fill(targets == PAD, 0).sum()


def distribution(logits: Tensor, gate: Tensor, copied: Tensor, node_outputs: Tensor) -> Tensor:
    """P over all output ids, as (B, K, generable + L). `copied` is (1 - p_g) f, and `node_outputs` is (B, L)."""
    size, beam, generable = logits.shape
    probabilities = copied.new_empty(size, beam, generable + copied.shape[-1])
    torch.mul(logits.softmax(-1, dtype=copied.dtype), gate.sigmoid(), out=probabilities[..., :generable])
    probabilities[..., generable:] = 0
    return probabilities.scatter_add_(2, node_outputs[:, None].expand_as(copied), copied)
