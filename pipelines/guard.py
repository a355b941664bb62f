"""Runs parsers in child processes under the kernel's limits, so that a hang or a crash costs one input, not the job.

A parser's own timeout is not enough: a grammar's scanner can loop or crash without ever checking it.
"""

import atexit
import os
import pickle
import queue
import resource
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from pipelines.rejection import MAX_PARSE_MEMORY, MAX_PARSE_SECONDS, Reason, Rejected
from schemas.errors import SheError, TransientError

T = TypeVar("T")

_INPUT_FAULTS = {signal.SIGPROF, signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE}
_NO_INPUT = -1
_ATTEMPTS = 3
_REINSTALL = "Check PYTHONPATH, or install SHE again in a new environment."
# Thread stacks and Arrow's own allocator reserve memory that would count against the limit.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


class Guard:
    """The child's side. It notes each input before reading it, so that the parent knows which one was fatal."""

    def __init__(self, marker: int, fatal: set[int]) -> None:
        self._marker = marker
        self._fatal = fatal
        self._parent = os.getppid()
        self._input = _NO_INPUT
        self._usual_memory, self._most_memory = resource.getrlimit(resource.RLIMIT_DATA)

    def _mark(self, index: int, seconds: float, memory: int) -> None:
        with suppress(ValueError):  # The limit is lower already, or the system has none.
            resource.setrlimit(resource.RLIMIT_DATA, (memory, self._most_memory))
        os.pwrite(self._marker, index.to_bytes(8, signed=True), 0)
        # Processor time, so that a busy machine gives the same rows as an idle one.
        signal.setitimer(signal.ITIMER_PROF, seconds)

    def __enter__(self) -> None:
        if os.getppid() != self._parent:
            os._exit(1)
        self._input += 1
        if self._input in self._fatal:
            raise Rejected(Reason.PARSER_FAILED)
        self._mark(self._input, MAX_PARSE_SECONDS, MAX_PARSE_MEMORY)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is MemoryError:
            os.abort()
        self._mark(_NO_INPUT, 0, self._usual_memory)


class _Child:
    def __init__(self) -> None:
        self.marker = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the child.
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self.last_words = ""
        # -P keeps the user's current folder off the import path.
        command = [sys.executable, "-P", "-c", "from pipelines.guard import serve; serve()", str(self.marker.fileno())]
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            pass_fds=[self.marker.fileno()],
            env=os.environ | _ONE_THREAD,
        )

    def call(self, request: object) -> tuple[Any, Exception | None]:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(pickle.dumps(request))
        self.process.stdin.flush()
        reply: tuple[Any, Exception | None] = pickle.load(self.process.stdout)
        return reply

    def close(self) -> int:
        """Ends the child, and returns the input that it was reading."""
        with suppress(BrokenPipeError):
            self.process.communicate()
        with self._stderr:
            self._stderr.seek(0)
            self.last_words = self._stderr.read().decode(errors="replace").strip()
        with self.marker:
            return int.from_bytes(os.pread(self.marker.fileno(), 8, 0) or b"\xff", signed=True)


def _failure_of(child: _Child) -> SheError:
    """Why a child has ended, when no input is to blame."""
    status = child.process.returncode
    last_line = child.last_words.rpartition("\n")[2]
    if status < 0 and -status not in _INPUT_FAULTS:
        return TransientError(f"Parser processes keep being killed, by signal {-status}. Is memory short?")
    cause = signal.strsignal(-status) if status < 0 else last_line or f"status {status}"
    error = SheError(f"Parser processes keep failing ({cause}). {_REINSTALL}")
    error.add_note(child.last_words)
    return error


_idle: queue.SimpleQueue[_Child] = queue.SimpleQueue()


def guarded(function: Callable[..., T], *arguments: object) -> T:
    """Call `function(guard, *arguments)` in a child. It enters `guard` once for each input, in a fixed order.

    If an input ends the child, the call is repeated, and entering the guard for that input raises `Rejected`.
    """
    fatal: set[int] = set()
    blameless_ends = 0
    while True:
        try:
            child = _idle.get_nowait()
        except queue.Empty:
            child = _Child()
        try:
            result, error = child.call((function, arguments, fatal))
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            reading = child.close()
            status = child.process.wait()
            if -status in _INPUT_FAULTS and reading != _NO_INPUT:
                fatal.add(reading)
            else:
                blameless_ends += 1
            if blameless_ends == _ATTEMPTS:
                raise _failure_of(child) from None
            continue
        _idle.put(child)
        if error:
            raise error
        return result  # type: ignore[no-any-return]


@atexit.register
def release_children() -> None:
    """Ends the children that wait for another call."""
    idle = []
    with suppress(queue.Empty):
        while True:
            idle.append(_idle.get_nowait())
    for child in idle:
        child.close()


def _for_the_parent(error: Exception) -> Exception:
    """An error that survives pickling, with the child's traceback as a note."""
    portable: Exception
    if isinstance(error, SheError | OSError):
        portable = error
    elif isinstance(error, ImportError):
        portable = SheError(f"A parser process cannot import what it needs ({error}). {_REINSTALL}")
    else:
        portable = RuntimeError(f"{type(error).__name__} in a parser process: {error}")
    portable.add_note("".join(traceback.format_exception(error)).rstrip())
    return portable


def serve() -> None:
    """A child's whole life: it answers calls on standard input until that closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        try:
            function, arguments, fatal = pickle.load(requests)
            reply: tuple[Any, Exception | None] = function(Guard(int(sys.argv[1]), fatal), *arguments), None
        except Exception as error:
            reply = None, _for_the_parent(error)
        replies.write(pickle.dumps(reply))
        replies.flush()
    os._exit(0)
