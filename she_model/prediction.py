"""From rows of graphs to summaries: batching, search, and the words behind the output ids."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
import torch
from torch import Tensor, nn

from schemas.settings import SearchSettings
from she_model.batches import BatchSize, make_batch
from she_model.choice import Ballot, Candidate, ballots
from she_model.context import Context
from she_model.hardware import Hardware, has_fast_bfloat16, in_pieces
from she_model.network.interface import Summariser
from she_model.search import beam_search
from she_model.threads import MAX_THREADS
from she_model.vocabulary import END, Vocabulary

_ROWS_AND_NODES = {"cpu": (64, 6_000), "cuda": (1024, 100_000)}
_WINDOW_ROWS = 16_384

T = TypeVar("T")
U = TypeVar("U")


def _prepacked(layer: nn.Linear) -> Callable[[Tensor], Tensor]:
    """The CPU's bfloat16 product lays its weights out anew on every call, a fifth of its time in a search."""
    weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().bfloat16(), _ROWS_AND_NODES["cpu"][0])
    bias = None if layer.bias is None else layer.bias.detach().bfloat16()
    return lambda x: torch.ops.mkldnn._linear_pointwise(x.bfloat16(), weight, bias, "none", [], "")


@contextmanager
def _predicting(network: Summariser, hardware: Hardware) -> Iterator[None]:
    was_training = network.training
    packable = hardware.device.type == "cpu" and hardware.dtype == torch.bfloat16 and has_fast_bfloat16(hardware.device)
    layers = [module for module in network.eval().modules() if packable and isinstance(module, nn.Linear)]
    try:
        for layer in layers:
            vars(layer)["forward"] = _prepacked(layer)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)
        network.train(was_training)


def _side_by_side(work: Callable[[T], U], jobs: list[T], hardware: Hardware) -> Iterator[U]:
    """A search's operations are too small to share among a CPU's cores, so whole batches are shared instead."""
    threads = torch.get_num_threads()
    workers = min(threads, len(jobs), MAX_THREADS) if hardware.device.type == "cpu" else 1
    if workers < 2:
        yield from map(work, jobs)
        return
    try:
        with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,)) as pool:
            yield from pool.map(work, jobs)
    finally:
        torch.set_num_threads(threads)


@dataclass(frozen=True)
class Predictor:
    network: Summariser
    vocabulary: Vocabulary
    context: Context
    hardware: Hardware

    def _search(self, rows: pa.RecordBatch, settings: SearchSettings) -> list[Ballot]:
        words, generable = self.vocabulary.words, self.vocabulary.generable
        batch = make_batch(rows, self.vocabulary, self.context.settings.max_nodes).to(self.hardware.device)
        beams = beam_search(self.network, batch, settings)
        parts = (part.tolist() for part in (*beams, (beams.outputs != END).sum(-1)))
        candidates = [
            [
                Candidate(
                    [words[i] if i < generable else values[i - generable] for i in ids[:size]], copied[:size], score
                )
                for ids, copied, score, size in zip(*beam, strict=True)
            ]
            for values, *beam in zip(rows["node_values"].to_pylist(), *parts, strict=True)
        ]
        if self.context.index:
            similar = (rows[name].to_pylist() for name in ("similar_summaries", "similarities"))
            for own, texts, similarities in zip(candidates, *similar, strict=True):
                for text, similarity in zip(texts, similarities, strict=True):
                    borrowed = text.split(" ")[: settings.max_words]
                    own.append(Candidate(borrowed, [True] * len(borrowed), similarity=similarity))
        return ballots(candidates, settings)

    def ballots(
        self, rows: pa.RecordBatch, settings: SearchSettings, on_progress: Callable[[int], None] = lambda _: None
    ) -> list[Ballot]:
        """The candidates for each row, in the rows' order. The rows need `context.columns`."""

        def search(batch: pa.RecordBatch) -> list[Ballot]:
            # Autocast casts each weight once for a whole search. Inference mode would turn that cache off.
            with torch.no_grad(), self.hardware.autocast():
                return in_pieces(batch, lambda pieces: [b for piece in pieces for b in self._search(piece, settings)])

        size = BatchSize(*_ROWS_AND_NODES[self.hardware.device.type], self.context.settings.max_nodes)
        found: dict[int, Ballot] = {}
        with _predicting(self.network, self.hardware):
            for start in range(0, len(rows), _WINDOW_ROWS):
                window = self.context(rows.select(self.context.columns).slice(start, _WINDOW_ROWS))
                groups = size.groups(window)
                results = _side_by_side(search, list(map(window.take, groups)), self.hardware)
                for group, result in zip(groups, results, strict=True):
                    found.update(zip((start + group).tolist(), result, strict=True))
                    on_progress(len(group))
        return [found[index] for index in range(rows.num_rows)]

    def summarise(self, rows: pa.RecordBatch, settings: SearchSettings) -> list[Candidate]:
        """The likeliest hypothesis for each row."""
        return [ballot.candidates[ballot.ranking(None)[0]] for ballot in self.ballots(rows, settings)]
