"""A run's curves for TensorBoard."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from schemas.runs import CurvePoint


@contextmanager
def tensorboard_curves(folder: Path, earlier: list[CurvePoint]) -> Iterator[Callable[[CurvePoint], None]]:
    """They are written afresh on resuming, so that they never hold steps that a kill undid."""
    # The library's own writer has a thread, which prints a traceback when the disk is full.
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with (folder / f"events.out.tfevents.{time.time():.0f}").open("wb") as file:
        records = RecordWriter(file)

        def add(point: CurvePoint) -> None:
            scalars = {"train/loss": point["loss"], "valid/bleu": point["valid_bleu"]}
            values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items() if value is not None]
            event = Event(wall_time=time.time(), step=point["step"], summary=Summary(value=values))
            records.write(event.SerializeToString())
            file.flush()

        records.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        for point in earlier:
            add(point)
        yield add
