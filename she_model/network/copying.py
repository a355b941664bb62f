"""Paper 2.6: the pointer-generator.

f_t  = softmax_i(s_t W u_i),  c_t = sum_i f_ti u_i
p_g  = sigmoid(W_ptr [s_t ; c_t ; d_t])
P(m) = p_g softmax(W_gen s_t)[m] + (1 - p_g) sum of f_ti over the nodes i whose value is m
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.data.vocabulary import PAD
from she_model.network.decoder import WordLayout
from she_model.network.layers import linear
from she_model.network.precision import float32_or_wider

_SMALLEST_PROBABILITY = 1e-30
# A gate logit whose sigmoid is 1.
_ALWAYS_GENERATE = 100.0


class PointerOutput(NamedTuple):
    """The parts of P. The leading dimensions are (T,) words in training, and (B, K) hypotheses in a search."""

    logits: Tensor  # (..., generable) W_gen s_t
    copy_weights: Tensor  # (..., L) f_t
    gate_logit: Tensor  # (..., 1) the logit of p_g
    states: Tensor  # (..., W) s_t


def _widened(x: Tensor) -> Tensor:
    return x.to(float32_or_wider(x))


class _SoftmaxAt(torch.autograd.Function):
    """One entry of each row's softmax. Its backward pass makes one pass over the logits, where autograd makes three."""

    @staticmethod
    def forward(context: Any, logits: Tensor, columns: Tensor) -> Tensor:
        # Half precision would round small probabilities to zero. bfloat16 has the range of single precision.
        if logits.dtype == torch.float16:
            logits = logits.float()
        probabilities = logits.softmax(-1)
        chosen = _widened(probabilities.gather(1, columns))
        context.save_for_backward(probabilities, columns, chosen)
        return chosen

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # The derivative of p_c by logit j is p_c (1 - p_c) where j is c, and -p_c p_j elsewhere.
        probabilities, columns, chosen = context.saved_tensors
        weight = gradient * chosen
        at_columns = (weight * (1 - chosen)).to(probabilities.dtype)
        grad_logits = probabilities * -weight.to(probabilities.dtype)
        return grad_logits.scatter_(1, columns, at_columns), None


class PointerGenerator(nn.Module):
    """The output layer. Without `can_copy` it has no pointer, and p_g is 1."""

    def __init__(self, generable: int, settings: ModelSettings, can_copy: bool) -> None:
        super().__init__()
        width = settings.width
        # Both are drawn in any case, so that a seed gives the same later weights with a pointer and without one.
        score = linear(width, width, bias=False)
        gate = linear(3 * width, 1)
        self.score = score if can_copy else None
        self.gate = gate if can_copy else None
        self.tied = settings.tie_embeddings
        if self.tied:
            self.tied_bias = nn.Parameter(torch.zeros(generable))
        else:
            self.generate = linear(width, generable)

    def _logits(self, states: Tensor, embeddings: Tensor) -> Tensor:
        if self.tied:
            generable = len(self.tied_bias)
            return functional.linear(states, embeddings[:generable], self.tied_bias)
        logits: Tensor = self.generate(states)
        return logits

    def _without_copying(self, states: Tensor, embeddings: Tensor, nodes: int) -> PointerOutput:
        logits = self._logits(states, embeddings)
        gate_logit = torch.full_like(logits[..., :1], _ALWAYS_GENERATE, dtype=float32_or_wider(logits))
        copy_weights = gate_logit.new_zeros(*logits.shape[:-1], nodes)
        return PointerOutput(logits, copy_weights, gate_logit, states)

    def forward(
        self, states: Tensor, inputs: Tensor, layout: WordLayout, encoded: Tensor, bias: Tensor, embeddings: Tensor
    ) -> PointerOutput:
        """`states` is s, `inputs` is d, and `encoded` is u. `embeddings` is the matrix of a tied output layer.

        `bias` is added to the pointer's scores, and broadcasts to (B, words, L).
        """
        if self.score is None or self.gate is None:
            return self._without_copying(states, embeddings, nodes=encoded.shape[1])
        width = states.shape[-1]
        queries = layout.by_function(self.score(states) * width**-0.5)  # (B, words, W)
        scores = queries @ encoded.transpose(1, 2) + bias  # (B, words, L)
        copy_weights = _widened(scores).softmax(-1)
        contexts = layout.packed(copy_weights.to(encoded.dtype) @ encoded)
        gate_logit = self.gate(torch.cat([states, contexts, inputs], dim=-1))
        logits = self._logits(states, embeddings)
        return PointerOutput(logits, layout.packed(copy_weights), _widened(gate_logit), states)


def target_log_probabilities(output: PointerOutput, targets: Tensor, node_outputs: Tensor) -> Tensor:
    """log P(y_t) of the (T,) targets alone, and 0 for filler. `node_outputs` is (T, L)."""
    generable = output.logits.shape[-1]
    columns = targets.clamp(max=generable - 1)[:, None]
    at_columns: Tensor = _SoftmaxAt.apply(output.logits, columns)  # type: ignore[no-untyped-call]
    generated = at_columns[:, 0] * (targets < generable)
    holds_target = node_outputs == targets[:, None]
    copied = (output.copy_weights * holds_target).sum(-1)
    gate_logit = output.gate_logit[:, 0]
    probability = gate_logit.sigmoid() * generated + (-gate_logit).sigmoid() * copied
    log_probability = (probability + _SMALLEST_PROBABILITY).log()
    return log_probability.masked_fill(targets == PAD, 0)


def distribution(output: PointerOutput, copied: Tensor, node_outputs: Tensor) -> Tensor:
    """P over all output ids, as (B, K, generable + L). `copied` is (1 - p_g) f, and `node_outputs` is (B, L)."""
    size, beam, generable = output.logits.shape
    probabilities = copied.new_empty(size, beam, generable + copied.shape[-1])
    generated = output.logits.softmax(-1, dtype=copied.dtype)
    torch.mul(generated, output.gate_logit.sigmoid(), out=probabilities[..., :generable])
    probabilities[..., generable:] = 0
    return probabilities.scatter_add_(2, node_outputs[:, None].expand_as(copied), copied)
