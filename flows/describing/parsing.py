"""Parses sources in a guarded process, one portion ahead of the model."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from flows.describing.files import report_skipped
from pipelines.guard import guarded
from pipelines.writing.reading import Source, read_functions

# About a thousand functions, which is enough to fill batches of even length.
_PORTION_BYTES = 1_500_000

# Sources, and the rows of their functions.
Portion = tuple[list[Source], pa.RecordBatch | None]


def _next_portion(sources: Iterator[Source], to_annotate: bool) -> Portion | None:
    portion, size = [], 0
    for source in sources:
        portion.append(source)
        if (size := size + len(source.content)) >= _PORTION_BYTES:
            break
    if not portion:
        return None
    rows, skipped = guarded(read_functions, portion, to_annotate)
    for index, line, reason in skipped:
        report_skipped(portion[index].path or "text", line, reason)
    return portion, rows


def parsed(sources: Iterable[Source], to_annotate: bool = False) -> Iterator[Portion]:
    """Parsing begins at once, so that it runs beside the import of torch."""
    remaining, thread = iter(sources), ThreadPoolExecutor(1)

    def portions(ahead: Future[Portion | None]) -> Iterator[Portion]:
        with thread:
            while portion := ahead.result():
                ahead = thread.submit(_next_portion, remaining, to_annotate)
                yield portion

    return portions(thread.submit(_next_portion, remaining, to_annotate))
