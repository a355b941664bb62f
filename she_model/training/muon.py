"""Muon (Jordan et al. 2024): momentum whose singular values are pushed to one before each step.

torch's own takes the matrices one by one and cannot skip a step without waiting for the device.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS = 5
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
# The usual root mean square of Adam's update. Muon's is scaled to it, so one rate suits both (Liu et al. 2025).
_ADAM_UPDATE_RMS = 0.2


def orthogonalised(matrices: Tensor) -> Tensor:
    """For (N, rows, columns) with no more rows than columns. Each step is X = aX + (bG + cG²)X, where G = XXᵀ."""
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, polynomial, x, beta=a)
    return x


def _wide(matrix: Tensor) -> Tensor:
    """A view with no more rows than columns."""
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
        # As in fused Adam: gradients are divided by `grad_scale`, and the step is skipped if `found_inf` is 1.
        self.grad_scale = torch.ones(())
        self.found_inf = torch.zeros(())

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        # Every change is multiplied by this 1 or 0, since an `if` would wait for the device.
        mask = 1 - self.found_inf
        for group in self.param_groups:
            matrices = group["params"]
            learning_rate = group["lr"]
            gradients = torch.stack([_wide(matrix.grad) for matrix in matrices])
            gradients.div_(self.grad_scale)
            gradients.nan_to_num_(nan=0, posinf=0, neginf=0)

            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            state["momentum"].lerp_(gradients, mask * (1 - _MOMENTUM))
            nesterov_momentum = gradients.lerp_(state["momentum"], _MOMENTUM)

            updates = orthogonalised(nesterov_momentum.to(self._dtype)).float()
            columns = updates.shape[2]
            updates.mul_(mask * (-learning_rate * _ADAM_UPDATE_RMS * columns**0.5))
            if self._weight_decay:
                torch._foreach_mul_(matrices, 1 - mask * (learning_rate * self._weight_decay))
            for matrix, update in zip(matrices, updates, strict=True):
                _wide(matrix).add_(update)
