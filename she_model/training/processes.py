"""Training on several processes, as `torchrun` starts them. With one process, all of this is trivial."""

import atexit
import os
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

T = TypeVar("T")


def join_group(device: torch.device) -> None:
    """Joins the other processes, if `torchrun` started any."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        # Small Python values travel by gloo even beside GPUs, so that exchanging them never waits for the device.
        distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)


def count() -> int:
    """The number of processes that train together."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    """This process's number among them, from 0."""
    return distributed.get_rank() if distributed.is_initialized() else 0


def all_reduce(tensor: Tensor) -> Tensor:
    """Sums the tensor over all processes, in place."""
    if count() > 1:
        distributed.all_reduce(tensor)
    return tensor


def all_gather(value: T) -> list[T]:
    """Every process's value, by rank."""
    if count() == 1:
        return [value]
    values: list[Any] = [None] * count()
    distributed.all_gather_object(values, value)
    return values


def broadcast(value: T) -> T:
    """The first process's value."""
    return all_gather(value)[0]
