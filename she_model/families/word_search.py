"""A `WordModel`'s candidates: its beam in words, and then the summaries of similar training functions."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from schemas.settings import SearchSettings
from she_model.data.added_nodes import InputBuilder
from she_model.data.batches import make_batch
from she_model.data.grounding import GROUNDED, with_marks
from she_model.data.vocabulary import END, Vocabulary
from she_model.families.beam_search import Beams, beam_search
from she_model.hardware import Hardware, has_fast_bfloat16
from she_model.model import Candidate
from she_model.network.interface import Summariser

# The functions in a search's batch on a CPU. Packed weights are laid out for this many.
_USUAL_ROWS = 64


class _PackedLinear(nn.Module):
    """The CPU's bfloat16 product lays its weights out anew on every call, a fifth of its time in a search.

    This layer does so once.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = layer.weight
        self.bias = layer.bias
        self.out_features = layer.out_features
        self._packed_weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().bfloat16(), _USUAL_ROWS)
        self._packed_bias = None if layer.bias is None else layer.bias.detach().bfloat16()

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(
            x.bfloat16(), self._packed_weight, self._packed_bias, "none", [], ""
        )
        return output


def inference_copy(network: Summariser, hardware: Hardware) -> Summariser:
    """A copy in evaluation mode that shares the network's tensors, so that the network itself is never changed."""
    # `deepcopy` uses what it finds here under an object's id, instead of copying that object.
    substitutes: dict[int, Any] = {id(tensor): tensor for tensor in [*network.parameters(), *network.buffers()]}
    if not hardware.is_gpu and hardware.dtype == torch.bfloat16 and has_fast_bfloat16(hardware.device):
        for module in network.modules():
            if isinstance(module, nn.Linear):
                substitutes[id(module)] = _PackedLinear(module)
    return copy.deepcopy(network, substitutes).eval()


def _retrieved_candidates(rows: pa.RecordBatch, max_words: int) -> Iterator[list[Candidate]]:
    """For each row, the summaries of the training functions that are similar to it."""
    for texts, similarities in zip(
        rows["similar_summaries"].to_pylist(), rows["similarities"].to_pylist(), strict=True
    ):
        candidates = []
        for text, similarity in zip(texts, similarities, strict=True):
            words = text.split(" ")[:max_words]
            candidates.append(Candidate(words, copied=[True] * len(words), similarity=similarity))
        yield candidates


class WordSearch:
    """The `Search` of a `WordModel`."""

    def __init__(self, network: Summariser, vocabulary: Vocabulary, inputs: InputBuilder, hardware: Hardware) -> None:
        self.network = inference_copy(network, hardware)
        self.vocabulary = vocabulary
        self.inputs = inputs
        self.hardware = hardware

    def _hypotheses(self, beams: Beams, rows: pa.RecordBatch) -> Iterator[list[Candidate]]:
        """For each row, its beam in words. An output id past the generable words points at one of the row's nodes."""
        known_words = self.vocabulary.words
        generable = self.vocabulary.generable
        outputs = beams.outputs.tolist()
        copied = beams.copied.tolist()
        log_probabilities = beams.log_probabilities.tolist()
        lengths = (beams.outputs != END).sum(-1).tolist()
        for row, node_values in enumerate(rows["node_values"].to_pylist()):
            candidates = []
            for place, length in enumerate(lengths[row]):
                ids = outputs[row][place][:length]
                words = [known_words[i] if i < generable else node_values[i - generable] for i in ids]
                candidates.append(Candidate(words, copied[row][place][:length], log_probabilities[row][place]))
            yield candidates

    def __call__(self, rows: pa.RecordBatch, settings: SearchSettings) -> list[list[Candidate]]:
        if self.inputs.settings.grounding and settings.grounded:
            rows = with_marks(rows, np.full(len(rows), GROUNDED))
        batch = make_batch(rows, self.vocabulary, self.inputs.settings.max_nodes)
        beams = beam_search(self.network, batch.to(self.hardware.device), settings)
        candidates = list(self._hypotheses(beams, rows))
        if self.inputs.index:
            for own, retrieved in zip(candidates, _retrieved_candidates(rows, settings.max_words), strict=True):
                own.extend(retrieved)
        return candidates
