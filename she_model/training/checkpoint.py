"""One file holds all that a run needs to go on. The random state is the seed and the step, as each step reseeds.

The checkpoint before it is kept too, so that damage to one costs only the steps between them.
A tensor's key is `group/name`. The groups are `model`, `best`, and an optimiser's name with a parameter's number.
"""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict
from pathlib import Path
from typing import Any

from schemas.errors import SheError
from schemas.io.files import atomic_file, remove_leftovers
from she_model.data.batching import Position
from she_model.tensor_files import DamagedFile, Weights, read_tensors, write_tensors
from she_model.training import processes
from she_model.training.state import State
from she_model.training.stepper import Stepper, Tally

log = logging.getLogger("she")

_on_saved: ContextVar[Callable[[], None]] = ContextVar("on_saved", default=lambda: None)


@contextmanager
def after_each_checkpoint(on_saved: Callable[[], None]) -> Iterator[None]:
    """In this block, the process that has written a checkpoint calls `on_saved` before training goes on."""
    token = _on_saved.set(on_saved)
    try:
        yield
    finally:
        _on_saved.reset(token)


def _previous(path: Path) -> Path:
    return path.with_stem(f"{path.stem}-previous")


def _flattened(groups: dict[str, Weights]) -> Weights:
    return {f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}


def _grouped(tensors: Weights) -> dict[str, Weights]:
    groups: dict[str, Weights] = {}
    for key, tensor in tensors.items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = tensor
    return groups


def save_checkpoint(path: Path, stepper: Stepper, state: State, best_weights: Weights) -> None:
    """Every process must call it, and the first one writes."""
    tallies = processes.all_gather([total.item() for total in stepper.tally])
    if processes.rank() != 0:
        return
    groups = {"model": stepper.model.weights(), "best": best_weights}
    for name, optimizer in stepper.optimizers.items():
        for number, moments in optimizer.state_dict()["state"].items():
            groups[f"{name}{number}"] = moments
    progress = {"state": asdict(state), "scaler": stepper.scaler.state_dict(), "tallies": tallies}
    remove_leftovers(path.parent, path.name)
    with atomic_file(path) as scratch:
        write_tensors(scratch, _flattened(groups), progress=json.dumps(progress))
        if path.exists():
            path.replace(_previous(path))
    _on_saved.get()()


def _read_newest_whole(path: Path) -> tuple[Weights, dict[str, Any]] | None:
    """The tensors and the progress of the newest checkpoint that is not damaged."""
    damaged = []
    for file in (path, _previous(path)):
        if not file.exists():
            continue
        try:
            tensors, metadata = read_tensors(file)
            progress = json.loads(metadata["progress"])
        except (DamagedFile, KeyError):
            damaged.append(str(file))
            continue
        if damaged:
            log.warning("The checkpoint %s is damaged, so training goes on from the one before it.", path)
            path.unlink(missing_ok=True)
        return tensors, progress
    if damaged:
        raise SheError(f"Every checkpoint is damaged. Delete {' and '.join(damaged)} to train this run from the start.")
    return None


def load_checkpoint(path: Path, stepper: Stepper) -> tuple[State, Weights] | None:
    """Restores the stepper, and returns the state and the best weights. None, if nothing was saved."""
    saved = _read_newest_whole(path)
    if saved is None:
        return None
    tensors, progress = saved
    groups = _grouped(tensors)
    stepper.model.load_weights(groups["model"])
    for name, optimizer in stepper.optimizers.items():
        moments = {int(group.removeprefix(name)): groups[group] for group in groups if group.startswith(name)}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    stepper.scaler.load_state_dict(progress["scaler"])
    stepper.tally = Tally.of(progress["tallies"][processes.rank()], stepper.hardware.device)
    state = State(**progress["state"])
    state.positions = [Position(*position) for position in state.positions]
    return state, groups.get("best", {})
