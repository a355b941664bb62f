"""The training loop: steps, validation, the best weights, checkpoints, and an orderly stop."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from schemas.errors import SheError
from schemas.progress import Progress
from schemas.runs import CurvePoint
from schemas.settings import TrainSettings
from she_model.tensor_files import Weights
from she_model.training import processes
from she_model.training.checkpoint import load_checkpoint, save_checkpoint
from she_model.training.feeding import feeding
from she_model.training.state import Plan, Position, State, Stream
from she_model.training.stepper import BAD_STEPS_IN_A_ROW, Stepper

log = logging.getLogger("she")

# A kill loses less than a tenth of the run, and less than ten minutes.
CHECKPOINTS = 12
CHECKPOINT_SECONDS = 480
# Loss scaling may skip about 16 steps in a row while it finds its scale.
MAX_BAD_STEPS = 25
MAX_BAD_LAST_STEPS = 3
_CURVE_POINTS = 100
_MAX_STEPS_PER_POINT = 200


def learning_rate(step: int, steps: int, settings: TrainSettings) -> float:
    """For the step that follows `step` finished ones."""
    rising = settings.warm_up * steps
    share = min(1.0, (step + 1) / rising) if rising else 1.0
    return settings.learning_rate * min(share, (steps - step) / (steps - rising) if settings.decay else 1.0)


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Notes SIGTERM and Ctrl-C, and delivers them after the block. A second Ctrl-C acts at once."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received and processes.count() == 1:
            raise KeyboardInterrupt
        received.append(number)

    handlers = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])


class Trainer:
    def __init__(
        self,
        stepper: Stepper,
        plan: Plan,
        validate: Callable[[], float] | None = None,
        checkpoint: Path | None = None,
    ) -> None:
        self.stepper, self.plan, self.settings = stepper, plan, stepper.settings.train
        self._validate, self._checkpoint = validate, checkpoint
        self.state, self._best = State(positions=[Position()] * processes.count()), Weights()
        if checkpoint and (saved := load_checkpoint(checkpoint, stepper)):
            self.state, self._best = saved
            log.info("Resuming at step %s.", self.state.step)
        self._counted = self._saved = time.perf_counter()

    @property
    def finished(self) -> bool:
        return self.state.step >= self.plan["steps"] or 0 < self.settings.patience <= self.state.validations_since_best

    def _count_time(self, training: bool) -> None:
        self.stepper.hardware.synchronize()
        now = time.perf_counter()
        self.state.total_seconds += now - self._counted
        self.state.training_seconds += (now - self._counted) * training
        self._counted = now

    def _add_point(self, validating: bool, on_point: Callable[[CurvePoint], None]) -> None:
        state, tally = self.state, self.stepper.tally
        self._count_time(training=True)
        loss, words, _ = processes.summed(tally.clone()).tolist()
        tally[:BAD_STEPS_IN_A_ROW] = 0
        allowed = MAX_BAD_STEPS if state.step < self.plan["steps"] else min(MAX_BAD_LAST_STEPS, state.step)
        if tally[BAD_STEPS_IN_A_ROW] >= allowed:
            raise SheError(
                f"The loss is not finite at step {state.step}, and has not been for some time. "
                "Lower train.learning_rate, or set hardware.precision=float32."
            )
        bleu = processes.agreed(self._validate()) if validating and self._validate else None
        if bleu is not None:
            state.validations_since_best += 1
            if bleu >= state.best_bleu:
                state.validations_since_best *= bleu == state.best_bleu
                state.best_bleu, state.best_step = bleu, state.step
                self._best = {name: t.to("cpu", copy=True) for name, t in self.stepper.model.state_dict().items()}
        if words:
            state.curve.append({"step": state.step, "loss": loss / words, "valid_bleu": bleu})
            on_point(state.curve[-1])
        self._count_time(training=False)

    def _save(self, position: Position) -> None:
        # After a bad step the weights may be the ones that cause it, so the last good checkpoint stays.
        if self._checkpoint and not self.stepper.tally[BAD_STEPS_IN_A_ROW]:
            self._count_time(training=True)
            self.state.positions = processes.gathered(position)
            save_checkpoint(self._checkpoint, self.stepper, self.state, self._best)
            self._count_time(training=False)
        self._saved = time.perf_counter()

    def run(self, stream: Stream, on_point: Callable[[CurvePoint], None] = lambda _: None) -> State:
        """Trains to the end of the plan, and leaves the best weights in the model."""
        state, steps = self.state, self.plan["steps"]
        point_every = max(1, min(_MAX_STEPS_PER_POINT, steps // _CURVE_POINTS))
        # Early stopping can end a run after `patience` validations, long before its planned steps.
        shortest_run = min(steps, self.settings.patience * self.plan["validate_every"] or steps)
        progress, note = Progress("training, step", steps, state.step), ""
        position = state.positions[processes.rank()]
        with _deferred_signals() as signals, feeding(stream(position), self.stepper.prepare) as next_batch:
            while not self.finished:
                asked = time.perf_counter()
                position, batch = next_batch()
                state.waiting_seconds += time.perf_counter() - asked
                overdue = asked - self._saved > CHECKPOINT_SECONDS
                shared = torch.tensor([batch.rows.num_rows, batch.words, len(signals), overdue])
                examples, words, stopping, overdue = processes.summed(shared).tolist()

                torch.manual_seed((self.settings.seed + 1_000_003 * state.step) * processes.count() + processes.rank())
                self.stepper.model.progress = state.step / steps
                self.stepper.step(batch, words, learning_rate(state.step, steps, self.settings))
                state.step += 1
                state.examples += examples

                validating = state.step % self.plan["validate_every"] == 0 or state.step == steps
                if validating or state.step % point_every == 0:
                    self._add_point(validating, on_point)
                    note = f", loss {state.curve[-1]['loss']:.2f}" if state.curve else ""
                    note += f", best BLEU {state.best_bleu:.1f}" if self._best else ""
                progress.advance(note=note)
                if stopping or overdue or state.step % max(1, shortest_run // CHECKPOINTS) == 0:
                    self._save(position)
                if stopping:
                    log.info("Stopped at step %s. The same command goes on from there.", state.step)
                    break
        if not self.finished:  # Another process got the signal, or its handler here let us go on.
            raise KeyboardInterrupt
        if self._best:
            self.stepper.model.load_state_dict(self._best)
        return state
