"""Which floating-point type a computation uses."""

import torch
from torch import Tensor


def working_dtype(tensor: Tensor) -> torch.dtype:
    """The type that autocast computes in, or the tensor's own where autocast is off."""
    device = tensor.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else tensor.dtype


def float32_or_wider(like: Tensor) -> torch.dtype:
    """For sums and softmaxes, which half precision would spoil."""
    return torch.promote_types(like.dtype, torch.float32)
