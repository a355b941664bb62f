"""One file holds all that a run needs to go on. The random state is the seed and the step, as each step reseeds.

The checkpoint before it is kept too, so that damage to one costs only the steps between them.
"""

import json
import logging
from dataclasses import asdict
from pathlib import Path

import torch

from schemas.errors import SheError
from schemas.files import atomic_file, remove_leftovers
from she_model.tensor_files import DamagedFile, Weights, read_tensors, write_tensors
from she_model.training import processes
from she_model.training.state import Position, State
from she_model.training.stepper import Stepper

log = logging.getLogger("she")


def _previous(path: Path) -> Path:
    return path.with_stem(f"{path.stem}-previous")


def save_checkpoint(path: Path, stepper: Stepper, state: State, best: Weights) -> None:
    tallies = processes.gathered(stepper.tally.tolist())
    if processes.rank():
        return
    groups = {"model": stepper.model.state_dict(), "best": best}
    for name, optimizer in stepper.optimizers.items():
        groups |= {f"{name}{index}": moments for index, moments in optimizer.state_dict()["state"].items()}
    tensors = {f"{group}/{name}": tensor for group, named in groups.items() for name, tensor in named.items()}
    progress = {"state": asdict(state), "scaler": stepper.scaler.state_dict(), "tallies": tallies}
    remove_leftovers(path.parent, path.name)
    with atomic_file(path) as scratch:
        write_tensors(scratch, tensors, progress=json.dumps(progress))
        if path.exists():
            path.replace(_previous(path))


def _newest_whole(path: Path) -> tuple[Weights, str] | None:
    damaged = []
    for file in filter(Path.exists, (path, _previous(path))):
        try:
            tensors, notes = read_tensors(file)
            progress = notes["progress"]
        except (DamagedFile, KeyError):
            damaged.append(file)
        else:
            if damaged:
                log.warning("The checkpoint %s is damaged, so training goes on from the one before it.", path)
                path.unlink(missing_ok=True)
            return tensors, progress
    if damaged:
        names = " and ".join(map(str, damaged))
        raise SheError(f"Every checkpoint is damaged. Delete {names} to train this run from the start.")
    return None


def load_checkpoint(path: Path, stepper: Stepper) -> tuple[State, Weights] | None:
    """Restores the stepper, and returns the state and the best weights. None, if nothing was saved."""
    if not (saved := _newest_whole(path)):
        return None
    groups: dict[str, Weights] = {}
    for key, tensor in saved[0].items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = tensor
    stepper.model.load_state_dict(groups.pop("model"))
    best, progress = groups.pop("best", {}), json.loads(saved[1])
    for name, optimizer in stepper.optimizers.items():
        moments = {
            int(group.removeprefix(name)): tensors for group, tensors in groups.items() if group.startswith(name)
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    stepper.scaler.load_state_dict(progress["scaler"])
    stepper.tally.copy_(torch.tensor(progress["tallies"][processes.rank()]))
    state = State(**progress["state"])
    state.positions = [Position(*position) for position in state.positions]
    return state, best
