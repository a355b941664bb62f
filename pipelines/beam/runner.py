"""Runs a step of preprocessing as a Beam pipeline: a linear chain over work items, which every runner gets right."""

import importlib
import logging
import os
import pickle
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from schemas.errors import SheError, TransientError
from schemas.io.progress import Progress

LOCAL_RUNNER = "FnApiRunner"
# Beam does not know this one by its short name.
_DASK_RUNNER = "apache_beam.runners.dask.dask_runner.DaskRunner"
# Beam deals items to its threads in advance. With spare threads waiting for a slot, no core idles at the end.
_THREADS_PER_WORKER = 4


@dataclass
class _LocalJob:
    calls: list[bytes]
    slots: threading.Semaphore
    progress: Progress
    errors: list[Exception] = field(default_factory=list)


# Beam copies a pipeline's items and arguments for each thread, so steps in this process look their work up here.
_local_jobs: dict[str, _LocalJob] = {}


def _run(call: bytes) -> None:
    function, item = pickle.loads(call)
    function(item)


def _run_locally(index: int, job_name: str) -> None:
    if (job := _local_jobs.get(job_name)) is None:
        return
    with job.slots:
        if job_name in _local_jobs and not job.errors:
            try:
                _run(job.calls[index])
                job.progress.advance()
            except Exception as error:
                job.errors.append(error)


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

    def for_each(self, function: Callable[[Any], None], items: Sequence[Any], activity: str) -> None:
        if not items:
            return
        # Left to itself, the direct runner would download Prism.
        run = self._on_this_machine if self._kind in ("fnapi", "direct") else self._elsewhere
        with _quiet_beam() as beam:
            # Beam would inspect and encode each item field by field, which is slow for a large corpus.
            run(beam, [pickle.dumps((function, item)) for item in items], activity)

    def _elsewhere(self, beam: Any, calls: list[bytes], activity: str) -> None:
        options = list(self.options)
        if self._kind == "dask" and not any("partition" in option for option in options):
            options.append("--dask_partition_size=1")
        try:
            runner = beam.runners.create_runner(_DASK_RUNNER if self._kind == "dask" else self.name)
        except (ValueError, ImportError) as error:
            raise SheError(f"Cannot use the runner {self.name}: {' '.join(str(error).split())}") from error
        pipeline = beam.Pipeline(runner, options=beam.options.pipeline_options.PipelineOptions(options))
        pipeline | beam.Create(calls) | activity >> beam.Map(_run)
        if self._kind == "dask":
            self._on_dask(pipeline)
        else:
            pipeline.run().wait_until_finish()

    def _on_dask(self, pipeline: Any) -> None:
        if not any(option.startswith(("--dask_client_address", "--dask_scheduler_file")) for option in self.options):
            raise SheError("DaskRunner needs a cluster. Add --runner-option=--dask_client_address=tcp://HOST:PORT.")
        try:
            result = pipeline.run()
        except OSError as error:
            raise TransientError(f"Cannot reach the Dask scheduler: {error}") from error
        with result.client:
            result.wait_until_finish()

    def _on_this_machine(self, beam: Any, calls: list[bytes], activity: str) -> None:
        """Beam's workers are threads here, so it opens no port. Parsing still has a process for each slot."""
        from apache_beam.runners.portability.fn_api_runner import FnApiRunner

        threads = min(len(calls), self.workers * _THREADS_PER_WORKER)
        options = [f"--direct_num_workers={threads}", "--direct_running_mode=in_memory", *self.options]
        job_name = uuid.uuid4().hex
        job = _local_jobs[job_name] = _LocalJob(
            calls, threading.Semaphore(self.workers), Progress(activity, len(calls))
        )
        try:
            with beam.Pipeline(FnApiRunner(), options=beam.options.pipeline_options.PipelineOptions(options)) as p:
                p | beam.Create(range(len(calls))) | activity >> beam.Map(_run_locally, job_name)
        finally:
            del _local_jobs[job_name]
        if job.errors:
            raise job.errors[0]
