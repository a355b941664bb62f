"""Runs a step of preprocessing as a Beam pipeline. The pipeline is the same for every runner."""

import importlib
import logging
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pipelines.beam.watch import LocalWatch
from pipelines.dataset.job import Job, Step
from pipelines.store import concurrently
from schemas.errors import SheError, TransientError
from schemas.io.progress import Progress

LOCAL_RUNNER = "FnApiRunner"
# Beam does not know this one by its short name.
_DASK_RUNNER = "apache_beam.runners.dask.dask_runner.DaskRunner"
# Beam deals items to its threads in advance. With spare threads waiting for a slot, no core idles at the end.
_THREADS_PER_WORKER = 4
# Of the steps that hold their data in the threads' own process, which must not grow with the number of cores.
_MOST_UNGUARDED_SLOTS = 4


@contextmanager
def _quiet_beam() -> Iterator[Any]:
    """Beam warns about cloud clients that we don't use, and gives the root logger a handler if it has none."""
    silence = logging.NullHandler()
    logging.root.addHandler(silence)
    logging.getLogger("apache_beam").setLevel(logging.ERROR)
    try:
        import apache_beam

        yield apache_beam
    finally:
        logging.root.removeHandler(silence)


def import_beam() -> None:
    with _quiet_beam():
        importlib.import_module("apache_beam.runners.portability.fn_api_runner")


def _available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class BeamRunner:
    name: str = LOCAL_RUNNER
    requested_workers: int = 0
    options: Sequence[str] = ()

    @property
    def workers(self) -> int:
        return self.requested_workers or _available_cores()

    @property
    def _kind(self) -> str:
        return self.name.lower().removesuffix("runner")

    @property
    def _is_local(self) -> bool:
        # Left to itself, the direct runner would download Prism.
        return self._kind in ("fnapi", "direct")

    def on_this_machine(self) -> "BeamRunner":
        return self if self._is_local else BeamRunner(LOCAL_RUNNER, self.requested_workers)

    def run(self, step: Step, items: Sequence[Any], job: Job) -> list[Any]:
        """The result of each item, in order. The first item that has failed raises its error."""
        if not items:
            return []
        run = uuid.uuid4().hex
        slots = self.workers if step.is_guarded else min(self.workers, _MOST_UNGUARDED_SLOTS)
        with _quiet_beam() as beam:
            from pipelines.beam.steps import RunStep, numbered_items, read_result

            pipeline = self._pipeline(beam, threads=min(len(items), slots * _THREADS_PER_WORKER))
            pipeline | numbered_items(step, items) | RunStep(step, job, run)
            with LocalWatch(slots, Progress(step.activity, len(items) * self._is_local)).watching(run):
                self._finish(pipeline)
        return list(concurrently(lambda number: read_result(job, run, number), range(len(items))))

    def for_each(self, function: Callable[[Any], None], items: Sequence[Any], activity: str) -> None:
        """For a check of the runner, which needs no stage."""
        with _quiet_beam() as beam:
            pipeline = self._pipeline(beam, threads=1)
            pipeline | beam.Create(items) | activity >> beam.Map(lambda item: function(item))
            self._finish(pipeline)

    def _pipeline(self, beam: Any, threads: int) -> Any:
        options = list(self.options)
        if self._is_local:
            from apache_beam.runners.portability.fn_api_runner import FnApiRunner

            runner = FnApiRunner()
            # Beam's workers are then threads, so it opens no port. Parsing still has a process for each slot.
            options = [f"--direct_num_workers={threads}", "--direct_running_mode=in_memory", *options]
        else:
            runner = self._cluster_runner(beam)
        if self._kind == "dask" and not any("partition" in option for option in options):
            options.append("--dask_partition_size=1")
        return beam.Pipeline(runner, options=beam.options.pipeline_options.PipelineOptions(options))

    def _cluster_runner(self, beam: Any) -> Any:
        try:
            runner = beam.runners.create_runner(_DASK_RUNNER if self._kind == "dask" else self.name)
        except (ValueError, ImportError) as error:
            raise SheError(f"Cannot use the runner {self.name}: {' '.join(str(error).split())}") from error
        has_cluster = any(each.startswith(("--dask_client_address", "--dask_scheduler_file")) for each in self.options)
        if self._kind == "dask" and not has_cluster:
            raise SheError("DaskRunner needs a cluster. Add --runner-option=--dask_client_address=tcp://HOST:PORT.")
        return runner

    def _finish(self, pipeline: Any) -> None:
        if self._kind != "dask":
            pipeline.run().wait_until_finish()
            return
        try:
            result = pipeline.run()
        except OSError as error:
            raise TransientError(f"Cannot reach the Dask scheduler: {error}") from error
        with result.client:
            result.wait_until_finish()
