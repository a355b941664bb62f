"""Lets training finish its step and save a checkpoint before a signal stops it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from she_model.training import processes


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Lists SIGTERM and Ctrl-C as they come, and delivers the first after the block. A second Ctrl-C acts at once."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():  # Only the main thread may handle signals.
        yield received
        return

    def defer(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received and processes.count() == 1:
            raise KeyboardInterrupt
        received.append(number)

    earlier_handlers = {}
    for number in (signal.SIGINT, signal.SIGTERM):
        earlier_handlers[number] = signal.signal(number, defer)
    try:
        yield received
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
