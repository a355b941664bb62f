"""One file holds all that a run needs to go on. The random state is the seed and the step, as each step reseeds."""

import json
from dataclasses import asdict
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from schemas.errors import SheError
from schemas.files import atomic_file
from she_model.training import processes
from she_model.training.state import Position, State
from she_model.training.stepper import Stepper

Weights = dict[str, Tensor]


def save_tensors(path: Path, tensors: Weights, metadata: dict[str, str] | None = None) -> None:
    with atomic_file(path) as scratch:
        try:
            scratch.touch()
            usual_mode = scratch.stat().st_mode
            safetensors.torch.save_file(tensors, scratch, metadata)
            scratch.chmod(usual_mode)  # safetensors would hide the file from others who share the workspace.
        except safetensors.SafetensorError as error:
            raise SheError(f"Cannot write {path}: {error}. Free some space and run the same command again.") from error


def save_checkpoint(path: Path, stepper: Stepper, state: State, best: Weights) -> None:
    tallies = processes.gathered(stepper.tally.tolist())
    if processes.rank():
        return
    groups = {"model": stepper.model.state_dict(), "best": best}
    for name, optimizer in stepper.optimizers.items():
        groups |= {f"{name}{index}": moments for index, moments in optimizer.state_dict()["state"].items()}
    tensors = {f"{group}/{name}": tensor for group, named in groups.items() for name, tensor in named.items()}
    progress = {"state": asdict(state), "scaler": stepper.scaler.state_dict(), "tallies": tallies}
    for leftover in path.parent.glob(f".{path.name}.*"):
        leftover.unlink()
    save_tensors(path, tensors, {"progress": json.dumps(progress)})


def load_checkpoint(path: Path, stepper: Stepper) -> tuple[State, Weights]:
    groups: dict[str, Weights] = {}
    try:
        with safetensors.safe_open(path, "pt") as file:
            progress = json.loads(file.metadata()["progress"])
            for key in file.keys():  # noqa: SIM118 - it is not a dict.
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        stepper.model.load_state_dict(groups.pop("model"))
    except (safetensors.SafetensorError, RuntimeError, KeyError, TypeError, ValueError) as error:
        raise SheError(f"The checkpoint {path} is damaged. Delete it to train this run from the start.") from error
    best = groups.pop("best", {})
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
