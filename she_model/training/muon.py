"""Muon (Jordan et al. 2024): momentum whose singular values are pushed to one before each step.

torch's own takes the matrices one by one and cannot skip a step without waiting for the device.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ = 5, (3.4445, -4.7750, 2.0315)


def orthogonalised(matrices: Tensor) -> Tensor:
    """For (N, rows, columns) with no more rows than columns."""
    steps, (a, b, c) = _NEWTON_SCHULZ
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(steps):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


class Muon(torch.optim.Optimizer):
    """Matrices of one shape share their products, and one tensor of momentum."""

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[_wide(matrix).shape].append(matrix)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": 0.0})
        self._weight_decay = weight_decay
        self._dtype = torch.bfloat16 if dtype == torch.bfloat16 else torch.float32
        # As in fused Adam: gradients are divided by the first, and the step is skipped on the second.
        self.grad_scale, self.found_inf = torch.ones(()), torch.zeros(())

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        good = 1 - self.found_inf
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"]
            gradients = (
                torch.stack([_wide(matrix.grad) for matrix in matrices]).div_(self.grad_scale).nan_to_num_(0, 0, 0)
            )
            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, good * (1 - _MOMENTUM))
            steps = orthogonalised(gradients.lerp_(momentum, _MOMENTUM).to(self._dtype)).float()
            # This gives a step the size of Adam's, so that one learning rate suits both (Liu et al. 2025).
            steps.mul_(good * (-rate * 0.2 * steps.shape[2] ** 0.5))
            if self._weight_decay:
                torch._foreach_mul_(matrices, 1 - good * (rate * self._weight_decay))
            for matrix, step in zip(matrices, steps, strict=True):
                _wide(matrix).add_(step)
