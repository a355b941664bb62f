"""Parses sources in a guarded process, one portion ahead of the model."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from flows.describing.files import report_skipped
from pipelines.annotating.functions import USUALLY_WANTED, Source, Wanted, read_functions
from pipelines.guard import guarded
from pipelines.languages.rules.base import Exemption

# About a thousand functions, which is enough to fill batches of even length.
_PORTION_BYTES = 1_500_000

# Sources, and the rows of their functions.
Portion = tuple[list[Source], pa.RecordBatch | None]


def _batches(sources: Iterable[Source]) -> Iterator[list[Source]]:
    batch = []
    size = 0
    for source in sources:
        batch.append(source)
        size += len(source.content)
        if size >= _PORTION_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _one_ahead(portions: Iterator[Portion]) -> Iterator[Portion]:
    """This is no generator itself, so that work on the first portion begins before anyone asks for it."""
    thread = ThreadPoolExecutor(1)

    def next_portion() -> Portion | None:
        return next(portions, None)

    def results(ahead: Future[Portion | None]) -> Iterator[Portion]:
        with thread:
            while portion := ahead.result():
                ahead = thread.submit(next_portion)
                yield portion

    return results(thread.submit(next_portion))


def parsed(
    sources: Iterable[Source],
    to_annotate: bool = False,
    wanted: Wanted = USUALLY_WANTED,
    left_alone: Counter[Exemption] | None = None,
) -> Iterator[Portion]:
    """Parsing begins at once, so that it runs beside the import of torch. Exempt functions count in `left_alone`."""

    def parse(batch: list[Source]) -> Portion:
        rows, skipped = guarded(read_functions, batch, to_annotate, wanted)
        for index, line, reason in skipped:
            if not isinstance(reason, Exemption):
                report_skipped(batch[index].path or "text", line, reason)
            elif left_alone is not None:
                left_alone[reason] += 1
        return batch, rows

    return _one_ahead(map(parse, _batches(sources)))
