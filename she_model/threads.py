"""Work that is shared among a CPU's cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
U = TypeVar("U")

# More would only wait for the interpreter's lock.
MAX_THREADS = 4


def on_each_core(work: Callable[[T], U], jobs: Iterable[T]) -> list[U]:
    """For work in NumPy and SciPy, which frees that lock. Arrow's count of cores honours `OMP_NUM_THREADS`."""
    with ThreadPoolExecutor(min(pa.cpu_count(), MAX_THREADS)) as pool:
        return list(pool.map(work, jobs))
