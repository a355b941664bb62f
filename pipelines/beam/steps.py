"""The transforms of SHE's own jobs. Each step is a linear chain, which every runner gets right.

Runners differ in how they return values, counters and errors. So an error travels down the chain as an element, and the
last transform writes each item's result to the job's folder.
"""

import json
import traceback
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam

from pipelines.beam.watch import watch_of
from pipelines.dataset.job import Job, Step
from pipelines.store import StoredPath
from schemas.errors import SheError, TransientError
from schemas.io.credentials import masked, scrub


class Failed(NamedTuple):
    """An error as JSON data."""

    message: str
    is_transient: bool
    # Of a failure of the worker's own system.
    errno: int | None
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> "Failed":
        is_explained = isinstance(error, SheError | OSError)
        message = str(error) if is_explained else f"A worker failed with {type(error).__name__}: {scrub(error)}"
        is_transient = isinstance(error, TransientError | ConnectionError | TimeoutError)
        lines = traceback.format_exception(error)
        return cls(message, is_transient, getattr(error, "errno", None), masked("".join(lines)))

    def error(self) -> Exception:
        error: Exception = TransientError(self.message) if self.is_transient else SheError(self.message)
        if self.errno and not self.is_transient:
            error = OSError(self.errno, self.message.removeprefix(f"[Errno {self.errno}] "))
        error.add_note(self.traceback)
        return error


def _result_path(job: Job, run: str, number: int) -> StoredPath:
    return job.folder / f"result-{run}-{number}"


def read_result(job: Job, run: str, number: int) -> Any:
    """Raises the item's error, if it has failed."""
    try:
        result = json.loads(_result_path(job, run, number).read())
    except FileNotFoundError:
        raise SheError(f"The workers left nothing in {job.stage}. Give --stage a URL that they can reach.") from None
    if "failed" in result:
        raise Failed(*result["failed"]).error()
    return result["value"]


class _Admit(beam.DoFn):  # type: ignore[misc]
    """In the caller's own process, an item waits here for a free slot. It keeps that until the end of the chain."""

    def __init__(self, run: str) -> None:
        self._run = run

    def process(self, element: tuple[int, Any]) -> Iterator[tuple[int, Any]]:
        with watch_of(self._run).slot() as is_wanted:
            if is_wanted:
                yield element


class _Apply(beam.DoFn):  # type: ignore[misc]
    def __init__(self, function: Callable[[Any, Job], Any], job: Job, run: str) -> None:
        self._function = function
        self._job = job
        self._run = run

    def process(self, element: tuple[int, Any]) -> Iterator[tuple[int, Any]]:
        number, value = element
        if not isinstance(value, Failed):
            try:
                self._job.require_same_code()
                value = self._function(value, self._job)
            except (Exception, KeyboardInterrupt) as error:  # Beam would turn either into a RuntimeError.
                watch_of(self._run).fail(number, error)
                value = Failed.of(error)
        yield number, value


class _Report(beam.DoFn):  # type: ignore[misc]
    def __init__(self, job: Job, run: str) -> None:
        self._job = job
        self._run = run

    def process(self, element: tuple[int, Any]) -> None:
        number, value = element
        result = {"failed" if isinstance(value, Failed) else "value": value}
        watch = watch_of(self._run)
        with watch.catching(number):
            _result_path(self._job, self._run, number).write(json.dumps(result).encode(), durable=False)
            watch.advance()


def _numbered(kind: Any) -> Any:
    return tuple[int, kind | Failed]


def numbered_items(step: Step, items: Sequence[Any]) -> beam.PTransform:
    takes, _, _ = typing.get_type_hints(next(iter(step.functions.values()))).values()
    return "CreateItems" >> beam.Create(enumerate(items)).with_output_types(_numbered(takes))


class RunStep(beam.PTransform):  # type: ignore[misc]
    """Takes the step's items, each with its number. `run` names this run of it."""

    def __init__(self, step: Step, job: Job, run: str) -> None:
        super().__init__(step.activity)
        self._step = step
        self._job = job
        self._run = run

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        elements |= "Admit" >> beam.ParDo(_Admit(self._run)).with_output_types(elements.element_type)
        for name, function in self._step.functions.items():
            takes, _, gives = typing.get_type_hints(function).values()
            transform = beam.ParDo(_Apply(function, self._job, self._run))
            elements |= name >> transform.with_input_types(_numbered(takes)).with_output_types(_numbered(gives))
        return elements | "ReportResults" >> beam.ParDo(_Report(self._job, self._run))
