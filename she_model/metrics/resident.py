"""A program that is slow to start and answers each line with a line. It stays for the next caller, for a while."""

import atexit
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from subprocess import PIPE, Popen

from schemas.errors import SheError

_SHOWN_ERROR_BYTES = 200


class Resident:
    def __init__(self, name: str, command: Callable[[], list[str]], idle_seconds: float) -> None:
        self._name = name
        self._command = command
        self._idle_seconds = idle_seconds
        self._lock = threading.RLock()
        self._timer = threading.Timer(0, self.stop)  # Never started. It is there to be cancelled.
        self._process: Popen[str] | None = None
        atexit.register(self.stop)

    def start(self) -> Popen[str]:
        """Returns at once, so that it can start beside other work."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.stop()
                self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process.
                self._process = Popen(self._command(), stdin=PIPE, stdout=PIPE, stderr=self._errors, encoding="utf-8")
            self._restart_idle_timer()
            return self._process

    def _restart_idle_timer(self) -> None:
        self._timer.cancel()
        self._timer = threading.Timer(self._idle_seconds, self.stop)
        self._timer.daemon = True
        self._timer.start()

    def stop(self) -> None:
        with self._lock:
            self._timer.cancel()
            if self._process:
                with suppress(BrokenPipeError), self._errors, self._process:
                    self._process.kill()
            self._process = None

    def answers(self, lines: Sequence[str]) -> list[str]:
        """The program's answer to each line. It is started if it is not running."""
        with self._lock:
            process = self.start()
            self._timer.cancel()

            def ask() -> None:
                assert process.stdin
                with suppress(OSError, ValueError):  # It has ended, which the reader reports.
                    process.stdin.writelines(f"{line}\n" for line in lines)
                    process.stdin.flush()

            # Writing and reading in one thread would stall once both pipes are full.
            threading.Thread(target=ask, daemon=True).start()
            try:
                answers = [line for _, line in zip(lines, process.stdout or (), strict=False)]
                if len(answers) < len(lines):
                    self._errors.seek(0)
                    cause = self._errors.read(_SHOWN_ERROR_BYTES).decode(errors="replace")
                    raise SheError(f"{self._name} failed: {cause}")
            except BaseException:
                self.stop()  # Its late answers must not reach the next caller.
                raise
            self.start()
            return answers
