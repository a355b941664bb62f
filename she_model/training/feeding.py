"""Prefetching: reads and collates batches on a thread, ahead of the trainer."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa

from she_model.data.batching import Position
from she_model.training.stepper import Prepared

# A batch, after the position in the stream that follows it.
Prefetched = tuple[Position, Prepared]
# Enough to keep a GPU busy while the next window of rows is read.
_BATCHES_AHEAD = 16


@contextmanager
def prefetching(
    batches: Iterator[tuple[Position, pa.RecordBatch]], prepare: Callable[[pa.RecordBatch], Prepared]
) -> Iterator[Callable[[], Prefetched]]:
    """Yields a function that returns the next batch, or raises the error that reading it met."""
    ready: queue.Queue[Prefetched | Exception] = queue.Queue(_BATCHES_AHEAD)
    stopped = threading.Event()

    def produce() -> None:
        try:
            for position, rows in batches:
                ready.put((position, prepare(rows)))
                if stopped.is_set():
                    return
            ready.put(RuntimeError("The stream of batches ended before training did."))
        except Exception as error:
            ready.put(error)

    def next_batch() -> Prefetched:
        item = ready.get()
        if isinstance(item, Exception):
            raise item
        return item

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        yield next_batch
    finally:
        stopped.set()
        while thread.is_alive():
            with suppress(queue.Empty):
                ready.get_nowait()  # The thread may be waiting for room in the queue.
            thread.join(0.005)
