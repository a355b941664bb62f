import torch
from torch import Tensor


def working_dtype(tensor: Tensor) -> torch.dtype:
    device = tensor.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else tensor.dtype


def at_least_single(like: Tensor) -> torch.dtype:
    """For sums and softmaxes, which half precision would spoil."""
    return torch.promote_types(like.dtype, torch.float32)
