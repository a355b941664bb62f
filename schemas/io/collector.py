"""Makes Python's garbage collector cheaper in a process that is ours alone."""

import atexit
import gc

# Python's own is 10.
_PARTIAL_COLLECTIONS_PER_FULL_ONE = 1000


def collect_less_often() -> None:
    """Torch, Beam and Prefect load a million objects that never become garbage, and each full collection visits all.

    Young garbage, such as that of a training step, is collected as often as before.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, _PARTIAL_COLLECTIONS_PER_FULL_ONE)
    atexit.register(gc.freeze)  # Python would collect several more times as it exits.
