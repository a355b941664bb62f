"""The base model reads a summary word by word, as if it were writing it. Shapes: M words with the end, width W."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from she_model.data.vocabulary import PAD
from she_model.families.word_model import WordModel
from she_model.families.word_search import inference_copy
from she_model.hardware import Hardware
from she_model.network.copying import PointerOutput
from she_model.network.she import SHE

# A longer summary is unlike any that was labelled, and is read only this far.
MAX_WORDS = 60


class Reading(NamedTuple):
    surprises: NDArray[np.float32]  # (M,) each word's negative log-probability
    entropies: NDArray[np.float32]  # (M,) how unsure the model was before it saw the word
    generating: NDArray[np.float32]  # (M,) the probability that it would generate, and not copy
    states: NDArray[np.float32]  # (M, W) the decoder's


def _entropies(output: PointerOutput, generating: Tensor) -> Tensor:
    of_generating = torch.special.entr(output.logits.float().softmax(-1)).sum(-1)
    of_copying = torch.special.entr(output.copy_weights).sum(-1)
    return torch.lerp(of_copying, of_generating, generating)


class Reader:
    def __init__(self, model: WordModel, hardware: Hardware) -> None:
        network = inference_copy(model.network.to(hardware.device), hardware)
        assert isinstance(network, SHE)
        self._network = network
        self._model = model
        self._device = hardware.device

    def __call__(self, graphs: pa.RecordBatch) -> list[Reading]:
        """For the `reference` of each of these built rows."""
        batch = self._model.collate(graphs, MAX_WORDS).to(self._device)
        output, log_probabilities = self._network.teacher_forced(batch)
        generating = output.gate_logit[:, 0].sigmoid()
        columns = (-log_probabilities.clamp(max=0), _entropies(output, generating), generating, output.states)
        # The words of each summary follow those of the one before, and filler comes last.
        ends = (batch.padded(batch.targets) != PAD).sum(-1).cumsum(0).tolist()
        by_summary = [np.split(column.float().cpu().numpy(), ends)[:-1] for column in columns]
        return list(map(Reading, *by_summary))
