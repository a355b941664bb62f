"""Which device and precision to use, and how large a batch fits."""

import ctypes
import os
import platform
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
import torch

from schemas.errors import SheError
from schemas.settings import HardwareSettings, ModelSettings

T = TypeVar("T")

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def fitting_nodes(self, model: ModelSettings) -> int:
        """The nodes of a training batch that fill about half of a GPU's memory, up to where more gains no speed."""
        layers = model.sequence_layers + model.graph_layers + model.aggregation_layers + model.decoder_layers
        bytes_per_node = layers * (40 * model.width + 6 * model.feed_forward) + 16 * model.heads * model.max_nodes
        memory = torch.cuda.get_device_properties(self.device).total_memory
        return max(model.max_nodes, min(65_536, int(memory) // (2 * bytes_per_node)))

    def __str__(self) -> str:
        on_gpu = self.device.type == "cuda"
        name = torch.cuda.get_device_name(self.device) if on_gpu else f"CPU, {torch.get_num_threads()} threads"
        return f"{name}, {str(self.dtype).removeprefix('torch.')}"


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def _keep_freed_memory() -> None:
    """glibc returns each large block to the kernel, so every step would fault its activations in again."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Huge pages make the first touch cheaper too.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def choose_hardware(settings: HardwareSettings) -> Hardware:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise SheError("hardware.device is cuda, but torch sees no GPU. Install a CUDA build of torch, or use cpu.")
    if settings.device != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        # cuDNN's attention builds a kernel for each new shape, and nearly every batch has one.
        torch.backends.cuda.enable_cudnn_sdp(False)
    else:
        device = torch.device("cpu")
        _keep_freed_memory()
        # The default of 1,024 compiled kernels is fewer than the shapes that training meets.
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "4096")
    if settings.precision != "auto":
        return Hardware(device, getattr(torch, settings.precision))
    slower = torch.float16 if device.type == "cuda" else torch.float32
    return Hardware(device, torch.bfloat16 if has_fast_bfloat16(device) else slower)


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)


def in_pieces(rows: pa.RecordBatch, work: Callable[[list[pa.RecordBatch]], T]) -> T:
    """Calls `work` with ever smaller pieces of `rows`, until it no longer runs out of memory."""
    size = rows.num_rows
    while True:
        try:
            return work([rows.slice(start, size) for start in range(0, rows.num_rows, size)])
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        if size == 1:
            raise SheError("One function does not fit in memory. Lower model.max_nodes or the model's size.")
        size = -(-size // 2)
