"""Which device and precision to use, and how work is fitted to its cores and its memory."""

import ctypes
import math
import os
import platform
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
import torch

from schemas.errors import SheError
from schemas.settings import HardwareSettings

T = TypeVar("T")
U = TypeVar("U")

# Parameters of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
# More threads would only wait for the interpreter's lock.
MAX_THREADS = 4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def memory_bytes(self) -> int:
        """All the memory of the device, whether it is free or not."""
        if self.is_gpu:
            return int(torch.cuda.get_device_properties(self.device).total_memory)
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def synchronize(self) -> None:
        """Waits until the device has done all the work that it was given."""
        if self.is_gpu:
            torch.cuda.synchronize(self.device)

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.is_gpu else f"CPU, {torch.get_num_threads()} threads"
        precision = str(self.dtype).removeprefix("torch.")
        return f"{name}, {precision}"


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def detect_hardware(settings: HardwareSettings) -> Hardware:
    """The device and precision that the settings ask for. It changes nothing in the process."""
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise SheError("hardware.device is cuda, but torch sees no GPU. Install a CUDA build of torch, or use cpu.")
    if settings.device != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    else:
        device = torch.device("cpu")

    if settings.precision != "auto":
        return Hardware(device, getattr(torch, settings.precision))
    if has_fast_bfloat16(device):
        return Hardware(device, torch.bfloat16)
    return Hardware(device, torch.float16 if device.type == "cuda" else torch.float32)


def _keep_freed_memory() -> None:
    """glibc returns each large block to the kernel, so every step would fault its activations in again."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Huge pages make the first touch cheaper too.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def choose_hardware(settings: HardwareSettings) -> Hardware:
    """Detects the hardware and tunes the whole process for it, so it is only for a process that is SHE's own."""
    hardware = detect_hardware(settings)
    if hardware.is_gpu:
        torch.cuda.set_device(hardware.device)
        # cuDNN's attention builds a kernel for each new shape, and nearly every batch has one.
        torch.backends.cuda.enable_cudnn_sdp(False)
    else:
        _keep_freed_memory()
        # The default of 1,024 compiled kernels is fewer than the shapes that training meets.
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "4096")
    return hardware


def limit_this_thread(cores: int) -> None:
    """Limits the cores of torch's operations in the calling thread. `torch.set_num_threads` reaches others too."""
    torch.get_num_threads()  # On its first use in a thread, torch applies the count of the whole process.
    libraries = ctypes.CDLL(torch._C.__file__)
    if torch.backends.openmp.is_available():
        libraries.omp_set_num_threads(cores)
    if torch.backends.mkl.is_available():
        libraries.MKL_Set_Num_Threads_Local(cores)


def on_each_core(work: Callable[[T], U], jobs: Iterable[T]) -> list[U]:
    """For work in NumPy and SciPy, which frees the interpreter's lock. Arrow's count honours `OMP_NUM_THREADS`."""
    with ThreadPoolExecutor(min(pa.cpu_count(), MAX_THREADS)) as pool:
        return list(pool.map(work, jobs))


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)


def in_pieces(rows: pa.RecordBatch, work: Callable[[list[pa.RecordBatch]], T]) -> T:
    """Calls `work` with ever smaller pieces of `rows`, until it no longer runs out of memory."""
    piece_rows = rows.num_rows
    while True:
        try:
            return work([rows.slice(start, piece_rows) for start in range(0, rows.num_rows, piece_rows)])
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        if piece_rows == 1:
            raise SheError("One function does not fit in memory. Lower model.max_nodes or the model's size.")
        piece_rows = math.ceil(piece_rows / 2)
