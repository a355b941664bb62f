"""The training loop: steps, validation, the best weights, checkpoints, and an orderly stop."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

import torch

from schemas.errors import SheError
from schemas.io.progress import Progress
from schemas.runs import CurvePoint, Plan
from schemas.settings import TrainSettings
from she_model.data.batching import Position, Stream
from she_model.tensor_files import Weights
from she_model.training import processes
from she_model.training.checkpoint import load_checkpoint, save_checkpoint
from she_model.training.feeding import prefetching
from she_model.training.signals import deferred_signals
from she_model.training.state import State
from she_model.training.stepper import Prepared, Stepper

log = logging.getLogger("she")

# A kill loses less than a tenth of the run, and less than ten minutes.
CHECKPOINTS = 12
CHECKPOINT_SECONDS = 480
# Loss scaling may skip about 16 steps in a row while it finds its scale.
MAX_BAD_STEPS = 25
MAX_BAD_LAST_STEPS = 3
_CURVE_POINTS = 100
_MAX_STEPS_PER_POINT = 200
# The seeds of two steps lie this far apart, so that runs with neighbouring seeds share none.
_SEED_STRIDE = 1_000_003


def learning_rate(step: int, steps: int, settings: TrainSettings) -> float:
    """The rate for the step that follows `step` finished ones: a linear warm-up, and then a linear decay."""
    warm_up_steps = settings.warm_up * steps
    factor = 1.0
    if warm_up_steps:
        factor = min(factor, (step + 1) / warm_up_steps)
    if settings.decay:
        factor = min(factor, (steps - step) / (steps - warm_up_steps))
    return settings.learning_rate * factor


class Trainer:
    """Follows a plan from its start, or from `checkpoint` if that exists. `validate` returns the model's BLEU."""

    def __init__(
        self,
        stepper: Stepper,
        plan: Plan,
        validate: Callable[[], float] | None = None,
        checkpoint: Path | None = None,
    ) -> None:
        self.stepper = stepper
        self.plan = plan
        self.settings = stepper.settings.train
        self.state = State(positions=[Position()] * processes.count())
        self._validate = validate
        self._checkpoint = checkpoint
        self._best_weights: Weights = {}
        saved = load_checkpoint(checkpoint, stepper) if checkpoint else None
        if saved:
            self.state, self._best_weights = saved
            log.info("Resuming at step %s.", self.state.step)
        self._counted_until = time.perf_counter()
        self._saved_at = self._counted_until

    @property
    def finished(self) -> bool:
        """Whether the planned steps are done, or early stopping has ended the run."""
        patience = self.settings.patience
        stops_early = patience > 0 and self.state.validations_since_best >= patience
        return stops_early or self.state.step >= self.plan["steps"]

    @property
    def _steps_per_point(self) -> int:
        return max(1, min(_MAX_STEPS_PER_POINT, self.plan["steps"] // _CURVE_POINTS))

    @property
    def _steps_per_checkpoint(self) -> int:
        shortest_run = self.plan["steps"]
        if self.settings.patience:  # Early stopping can end a run long before its planned steps.
            shortest_run = min(shortest_run, self.settings.patience * self.plan["validate_every"])
        return max(1, shortest_run // CHECKPOINTS)

    def _count_time(self, training: bool) -> None:
        """Books the time since the last call, as time spent on steps or as other time."""
        self.stepper.hardware.synchronize()
        now = time.perf_counter()
        self.state.total_seconds += now - self._counted_until
        if training:
            self.state.training_seconds += now - self._counted_until
        self._counted_until = now

    def _step(self, batch: Prepared, words: int) -> None:
        """`words` counts the batches of all processes."""
        step_seed = self.settings.seed + _SEED_STRIDE * self.state.step
        torch.manual_seed(step_seed * processes.count() + processes.rank())
        self.stepper.model.set_progress(self.state.step / self.plan["steps"])
        self.stepper.step(batch, words, learning_rate(self.state.step, self.plan["steps"], self.settings))
        self.state.step += 1

    def _stop_if_diverged(self) -> None:
        step = self.state.step
        limit = MAX_BAD_STEPS if step < self.plan["steps"] else min(MAX_BAD_LAST_STEPS, step)
        if self.stepper.tally.bad_steps_in_a_row >= limit:
            raise SheError(
                f"The loss is not finite at step {step}, and has not been for some time. "
                "Lower train.learning_rate, or set hardware.precision=float32."
            )

    def _keep_if_best(self, bleu: float) -> None:
        """A tie keeps the later weights, but is no gain to early stopping."""
        state = self.state
        if bleu > state.best_bleu:
            state.validations_since_best = 0
        else:
            state.validations_since_best += 1
        if bleu >= state.best_bleu:
            state.best_bleu = bleu
            state.best_step = state.step
            self._best_weights = self.stepper.model.copy_of_weights()

    def consider_starting_weights(self) -> None:
        """Makes them a candidate for the best, so that a training which only harms them is thrown away."""
        if self._validate and self.state.step == 0:
            self._keep_if_best(processes.broadcast(self._validate()))
            self._count_time(training=False)

    def _add_point(self, validating: bool, on_point: Callable[[CurvePoint], None]) -> None:
        self._count_time(training=True)
        loss = self.stepper.take_loss()
        self._stop_if_diverged()
        bleu = None
        if validating and self._validate:
            bleu = processes.broadcast(self._validate())
            self._keep_if_best(bleu)
        if loss is not None:
            point: CurvePoint = {"step": self.state.step, "loss": loss, "valid_bleu": bleu}
            self.state.curve.append(point)
            on_point(point)
        self._count_time(training=False)

    def _progress_note(self) -> str:
        note = ""
        if self.state.curve:
            note += f", loss {self.state.curve[-1]['loss']:.2f}"
        if self._best_weights:
            note += f", best BLEU {self.state.best_bleu:.1f}"
        return note

    def _save(self, position: Position) -> None:
        # After a bad step the weights may be the ones that cause it, so the last good checkpoint stays.
        if self._checkpoint and self.stepper.tally.bad_steps_in_a_row == 0:
            self._count_time(training=True)
            self.state.positions = processes.all_gather(position)
            save_checkpoint(self._checkpoint, self.stepper, self.state, self._best_weights)
            self._count_time(training=False)
        self._saved_at = time.perf_counter()

    def run(self, stream: Stream, on_point: Callable[[CurvePoint], None] = lambda _: None) -> State:
        """Trains to the end of the plan, and leaves the best weights in the model."""
        state = self.state
        progress = Progress("training, step", self.plan["steps"], state.step)
        batches = stream(state.positions[processes.rank()])
        with deferred_signals() as signals, prefetching(batches, self.stepper.prepare) as next_batch:
            while not self.finished:
                asked_at = time.perf_counter()
                position, batch = next_batch()
                state.waiting_seconds += time.perf_counter() - asked_at

                # All processes must save and stop at the same step, if any of them has a reason to.
                is_overdue = asked_at - self._saved_at > CHECKPOINT_SECONDS
                counts = torch.tensor([batch.rows.num_rows, batch.words, len(signals), is_overdue])
                examples, words, any_signal, any_overdue = processes.all_reduce(counts).tolist()
                self._step(batch, words)
                state.examples += examples

                validating = state.step % self.plan["validate_every"] == 0 or state.step == self.plan["steps"]
                if validating or state.step % self._steps_per_point == 0:
                    self._add_point(validating, on_point)
                progress.advance(note=self._progress_note())
                if any_signal or any_overdue or state.step % self._steps_per_checkpoint == 0:
                    self._save(position)
                if any_signal:
                    log.info("Stopped at step %s. The same command goes on from there.", state.step)
                    break
        if not self.finished:  # Another process got the signal, or its handler here let us go on.
            raise KeyboardInterrupt
        if self._best_weights:
            self.stepper.model.load_weights(self._best_weights)
        return state
