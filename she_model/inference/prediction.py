"""From stored rows to candidates, for any model: batching, and sharing the search among cores and within memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa
import torch

from schemas.settings import SearchSettings
from she_model.data.batching import BatchSize
from she_model.hardware import MAX_THREADS, Hardware, in_pieces, limit_this_thread
from she_model.inference.reranking import CandidateSet, candidate_sets
from she_model.model import Candidate, Inputs, Model, naming_the_cause

# The size of a batch, for each type of device.
_ROWS_AND_NODES = {"cpu": (64, 6_000), "cuda": (1024, 100_000)}
_WINDOW_ROWS = 16_384

T = TypeVar("T")
U = TypeVar("U")


def _map_on_cores(work: Callable[[T], U], jobs: list[T], hardware: Hardware) -> Iterator[U]:
    """A search's operations are too small to share among a CPU's cores, so whole batches are shared instead."""
    cores = torch.get_num_threads()
    workers = 1 if hardware.is_gpu else min(cores, len(jobs), MAX_THREADS)
    if workers < 2:
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(workers, initializer=limit_this_thread, initargs=(cores // workers,)) as pool:
        yield from pool.map(work, jobs)


def map_batches(
    work: Callable[[pa.RecordBatch], list[U]],
    rows: pa.RecordBatch,
    inputs: Inputs,
    hardware: Hardware,
    on_progress: Callable[[int], None] = lambda _: None,
) -> list[U]:
    """Gives `work` batches of built rows of similar length. Returns its result for each row, in the rows' order."""

    def within_memory(batch: pa.RecordBatch) -> list[U]:
        # Autocast casts each weight once for a whole search. Inference mode would turn that cache off.
        with torch.no_grad(), hardware.autocast():
            return in_pieces(batch, lambda pieces: [result for piece in pieces for result in work(piece)])

    size = BatchSize(*_ROWS_AND_NODES[hardware.device.type])
    by_row: dict[int, U] = {}
    for start in range(0, len(rows), _WINDOW_ROWS):
        window = inputs(rows.slice(start, _WINDOW_ROWS))
        groups = size.groups(inputs.lengths(window))
        batches = [window.take(group) for group in groups]
        for group, results in zip(groups, _map_on_cores(within_memory, batches, hardware), strict=True):
            row_numbers = (start + group).tolist()
            by_row.update(zip(row_numbers, results, strict=True))
            on_progress(len(group))
    return [by_row[row] for row in range(rows.num_rows)]


class Predictor:
    """Searches with a model as it is now: after more training, make a new one. Threads may share it."""

    def __init__(self, model: Model, hardware: Hardware) -> None:
        """Moves the model to the hardware's device."""
        with naming_the_cause(f"move the model to {hardware.device}", "Free some, or set hardware.device=cpu."):
            model.network.to(hardware.device)
        self.inputs = model.inputs
        self.hardware = hardware
        self._search = model.start_search(hardware)

    def candidate_sets(
        self, rows: pa.RecordBatch, settings: SearchSettings, on_progress: Callable[[int], None] = lambda _: None
    ) -> list[CandidateSet]:
        """The candidates for each row, in the rows' order. The rows need `inputs.columns`."""

        def search(batch: pa.RecordBatch) -> list[CandidateSet]:
            return candidate_sets(self._search(batch, settings), settings)

        return map_batches(search, rows.select(list(self.inputs.columns)), self.inputs, self.hardware, on_progress)

    def summarise(self, rows: pa.RecordBatch, settings: SearchSettings) -> list[Candidate]:
        """The likeliest hypothesis for each row."""
        return [found.candidates[found.ranking(None)[0]] for found in self.candidate_sets(rows, settings)]
