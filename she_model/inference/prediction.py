"""From rows of graphs to summaries: batching, search, and the words behind the output ids."""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
import torch
from torch import Tensor, nn

from schemas.settings import SearchSettings
from she_model.data.added_nodes import Context
from she_model.data.batches import BatchSize, make_batch
from she_model.data.vocabulary import END, Vocabulary
from she_model.hardware import Hardware, has_fast_bfloat16, in_pieces, limit_this_thread
from she_model.inference.beam_search import Beams, beam_search
from she_model.inference.reranking import Candidate, CandidateSet, candidate_sets
from she_model.network.interface import Summariser
from she_model.threads import MAX_THREADS

# The size of a batch, for each type of device.
_ROWS_AND_NODES = {"cpu": (64, 6_000), "cuda": (1024, 100_000)}
_WINDOW_ROWS = 16_384

T = TypeVar("T")
U = TypeVar("U")


class _PackedLinear(nn.Module):
    """The CPU's bfloat16 product lays its weights out anew on every call, a fifth of its time in a search.

    This layer does so once.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = layer.weight
        self.bias = layer.bias
        self.out_features = layer.out_features
        usual_rows, _ = _ROWS_AND_NODES["cpu"]
        self._packed_weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().bfloat16(), usual_rows)
        self._packed_bias = None if layer.bias is None else layer.bias.detach().bfloat16()

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(
            x.bfloat16(), self._packed_weight, self._packed_bias, "none", [], ""
        )
        return output


def _inference_copy(network: Summariser, hardware: Hardware) -> Summariser:
    """A copy in evaluation mode that shares the network's tensors, so that the network itself is never changed."""
    # `deepcopy` uses what it finds here under an object's id, instead of copying that object.
    substitutes: dict[int, Any] = {id(tensor): tensor for tensor in [*network.parameters(), *network.buffers()]}
    if not hardware.is_gpu and hardware.dtype == torch.bfloat16 and has_fast_bfloat16(hardware.device):
        for module in network.modules():
            if isinstance(module, nn.Linear):
                substitutes[id(module)] = _PackedLinear(module)
    return copy.deepcopy(network, substitutes).eval()


def _map_on_cores(work: Callable[[T], U], jobs: list[T], hardware: Hardware) -> Iterator[U]:
    """A search's operations are too small to share among a CPU's cores, so whole batches are shared instead."""
    cores = torch.get_num_threads()
    workers = 1 if hardware.is_gpu else min(cores, len(jobs), MAX_THREADS)
    if workers < 2:
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(workers, initializer=limit_this_thread, initargs=(cores // workers,)) as pool:
        yield from pool.map(work, jobs)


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


class Predictor:
    """Searches with a network as it is now: after more training, make a new one. Threads may share it."""

    def __init__(self, network: Summariser, vocabulary: Vocabulary, context: Context, hardware: Hardware) -> None:
        self.network = _inference_copy(network, hardware)
        self.vocabulary = vocabulary
        self.context = context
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

    def _search(self, rows: pa.RecordBatch, settings: SearchSettings) -> list[CandidateSet]:
        batch = make_batch(rows, self.vocabulary, self.context.settings.max_nodes)
        beams = beam_search(self.network, batch.to(self.hardware.device), settings)
        candidates = list(self._hypotheses(beams, rows))
        if self.context.index:
            for own, retrieved in zip(candidates, _retrieved_candidates(rows, settings.max_words), strict=True):
                own.extend(retrieved)
        return candidate_sets(candidates, settings)

    def _search_within_memory(self, rows: pa.RecordBatch, settings: SearchSettings) -> list[CandidateSet]:
        def search(pieces: list[pa.RecordBatch]) -> list[CandidateSet]:
            return [found for piece in pieces for found in self._search(piece, settings)]

        # Autocast casts each weight once for a whole search. Inference mode would turn that cache off.
        with torch.no_grad(), self.hardware.autocast():
            return in_pieces(rows, search)

    def ballots(
        self, rows: pa.RecordBatch, settings: SearchSettings, on_progress: Callable[[int], None] = lambda _: None
    ) -> list[CandidateSet]:
        """The candidates for each row, in the rows' order. The rows need `context.columns`."""
        batch_rows, batch_nodes = _ROWS_AND_NODES[self.hardware.device.type]
        size = BatchSize(batch_rows, batch_nodes, self.context.settings.max_nodes)
        search = partial(self._search_within_memory, settings=settings)
        by_row: dict[int, CandidateSet] = {}
        for start in range(0, len(rows), _WINDOW_ROWS):
            window = self.context(rows.select(self.context.columns).slice(start, _WINDOW_ROWS))
            groups = size.groups(window)
            batches = [window.take(group) for group in groups]
            for group, found in zip(groups, _map_on_cores(search, batches, self.hardware), strict=True):
                row_numbers = (start + group).tolist()
                by_row.update(zip(row_numbers, found, strict=True))
                on_progress(len(group))
        return [by_row[row] for row in range(rows.num_rows)]

    def summarise(self, rows: pa.RecordBatch, settings: SearchSettings) -> list[Candidate]:
        """The likeliest hypothesis for each row."""
        return [found.candidates[found.ranking(None)[0]] for found in self.ballots(rows, settings)]
