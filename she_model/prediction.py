"""From rows of graphs to summaries: batching, search, and the words behind the output ids."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import torch
from torch import Tensor, nn

from schemas.settings import SearchSettings
from she_model.batches import BatchSize, make_batch
from she_model.hardware import Hardware, has_fast_bfloat16, in_pieces
from she_model.network.interface import Summariser
from she_model.search import beam_search
from she_model.vocabulary import Vocabulary

_ROWS_AND_NODES = {"cpu": (64, 6_000), "cuda": (1024, 100_000)}


class Summary(NamedTuple):
    text: str
    copied: list[bool]
    log_probability: float


def _prepacked(layer: nn.Linear) -> Callable[[Tensor], Tensor]:
    """The CPU's bfloat16 product lays its weights out anew on every call, a fifth of its time in a search."""
    weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.bfloat16(), _ROWS_AND_NODES["cpu"][0])
    bias = None if layer.bias is None else layer.bias.bfloat16()
    return lambda x: torch.ops.mkldnn._linear_pointwise(x.bfloat16(), weight, bias, "none", [], "")


@contextmanager
def _predicting(network: Summariser, hardware: Hardware) -> Iterator[None]:
    was_training = network.training
    packable = hardware.device.type == "cpu" and hardware.dtype == torch.bfloat16 and has_fast_bfloat16(hardware.device)
    layers = [module for module in network.eval().modules() if packable and isinstance(module, nn.Linear)]
    # One autocast block casts each weight once for all batches. Inference mode would turn that cache off.
    with torch.no_grad(), hardware.autocast():
        try:
            for layer in layers:
                vars(layer)["forward"] = _prepacked(layer)
            yield
        finally:
            for layer in layers:
                vars(layer).pop("forward", None)
            network.train(was_training)


@dataclass(frozen=True)
class Predictor:
    network: Summariser
    vocabulary: Vocabulary
    max_nodes: int
    hardware: Hardware

    def _search(self, rows: pa.RecordBatch, settings: SearchSettings) -> list[Summary]:
        words, generable = self.vocabulary.words, self.vocabulary.generable
        batch = make_batch(rows, self.vocabulary, self.max_nodes).to(self.hardware.device)
        found = beam_search(self.network, batch, generable, settings)
        summaries = []
        for (outputs, copied, score), values in zip(found, rows["node_values"], strict=True):
            text = " ".join(words[i] if i < generable else values[i - generable].as_py() for i in outputs)
            summaries.append(Summary(text, copied, score))
        return summaries

    def summarise(
        self, rows: pa.RecordBatch, settings: SearchSettings, on_progress: Callable[[int], None] = lambda _: None
    ) -> list[Summary]:
        """A summary for each row, in the rows' order."""

        def search(pieces: list[pa.RecordBatch]) -> list[Summary]:
            return [summary for piece in pieces for summary in self._search(piece, settings)]

        summaries: dict[int, Summary] = {}
        with _predicting(self.network, self.hardware):
            for group in BatchSize(*_ROWS_AND_NODES[self.hardware.device.type], self.max_nodes).groups(rows):
                summaries.update(zip(group.tolist(), in_pieces(rows.take(group), search), strict=True))
                on_progress(len(group))
        return [summaries[index] for index in range(rows.num_rows)]
