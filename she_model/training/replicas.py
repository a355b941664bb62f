"""Data parallelism: each process has a replica of the model, and they sum their gradients once in a step.

torch's DistributedDataParallel exchanges gradients during the backward pass. A process that runs out of memory there
has made only some of the exchanges that the others wait for, and cannot try again. Here nothing is exchanged until
a process has its whole gradient, however many tries that took.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, distributed

from she_model.training import processes


class Replica:
    """One process's copy of the trainable parameters. It starts with the weights of the first process."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._parameters: list[Tensor] = list(parameters)
        sizes = [parameter.numel() for parameter in self._parameters]
        # Allocated once, so that the exchange itself cannot run out of memory.
        self._buffer = self._parameters[0].new_zeros(sum(sizes))
        self._slots = [
            part.view_as(parameter) for part, parameter in zip(self._buffer.split(sizes), self._parameters, strict=True)
        ]
        with torch.no_grad():
            torch._foreach_copy_(self._slots, self._parameters)
            distributed.broadcast(self._buffer, src=0)
            torch._foreach_copy_(self._parameters, self._slots)

    def sum_gradients(self) -> None:
        """Gives each parameter the sum of all processes' gradients. One that no process used keeps none."""
        slots = []
        gradients = []
        for parameter, slot in zip(self._parameters, self._slots, strict=True):
            if parameter.grad is not None:
                slots.append(slot)
                gradients.append(parameter.grad)
        self._buffer.zero_()
        torch._foreach_copy_(slots, gradients)
        processes.all_reduce(self._buffer)

        has_gradient = torch.tensor([parameter.grad is not None for parameter in self._parameters], dtype=torch.int32)
        user_counts = processes.all_reduce(has_gradient).tolist()
        for parameter, slot, users in zip(self._parameters, self._slots, user_counts, strict=True):
            parameter.grad = slot if users else None
