"""Reads and collates batches on a thread, ahead of the trainer."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa

from she_model.training.state import Position
from she_model.training.stepper import Prepared

Fed = tuple[Position, Prepared]
# Enough to keep a GPU busy while the next window of rows is read.
_DEPTH = 16


@contextmanager
def feeding(
    batches: Iterator[tuple[Position, pa.RecordBatch]], prepare: Callable[[pa.RecordBatch], Prepared]
) -> Iterator[Callable[[], Fed]]:
    """Yields a function that returns the next batch."""
    ready: queue.Queue[Fed | Exception] = queue.Queue(_DEPTH)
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

    def take() -> Fed:
        if isinstance(item := ready.get(), Exception):
            raise item
        return item

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        yield take
    finally:
        stopped.set()
        while thread.is_alive():
            with suppress(queue.Empty):
                ready.get_nowait()
            thread.join(0.005)
