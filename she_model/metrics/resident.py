"""A program that is slow to start and answers each line with a line. It stays for the next caller, for a while."""

import atexit
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from subprocess import PIPE, Popen

from schemas.errors import SheError


class Resident:
    def __init__(self, name: str, command: Callable[[], list[str]], idle_seconds: float) -> None:
        self._name, self._command, self._idle_seconds = name, command, idle_seconds
        self._lock, self._timer = threading.RLock(), threading.Timer(0, self.stop)
        self._process: Popen[str] | None = None
        atexit.register(self.stop)

    def start(self) -> Popen[str]:
        """Returns at once, so that it can start beside other work."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.stop()
                self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process.
                self._process = Popen(self._command(), stdin=PIPE, stdout=PIPE, stderr=self._errors, encoding="utf-8")
            self._timer.cancel()
            self._timer = threading.Timer(self._idle_seconds, self.stop)
            self._timer.daemon = True
            self._timer.start()
            return self._process

    def stop(self) -> None:
        with self._lock:
            self._timer.cancel()
            if self._process:
                with suppress(BrokenPipeError), self._errors, self._process:
                    self._process.kill()
            self._process = None

    def answers(self, lines: Sequence[str]) -> list[str]:
        with self._lock:
            process = self.start()
            self._timer.cancel()

            def ask() -> None:
                assert process.stdin
                with suppress(OSError, ValueError):  # It has ended, which the reader reports.
                    process.stdin.writelines(f"{line}\n" for line in lines)
                    process.stdin.flush()

            threading.Thread(target=ask, daemon=True).start()
            try:
                answers = [line for _, line in zip(lines, process.stdout or (), strict=False)]
                if len(answers) < len(lines):
                    self._errors.seek(0)
                    raise SheError(f"{self._name} failed: {self._errors.read(200).decode(errors='replace')}")
            except BaseException:
                self.stop()  # Its late answers must not reach the next caller.
                raise
            self.start()
            return answers
