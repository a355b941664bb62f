from pathlib import Path

from filelock import FileLock, Timeout


def is_held(lock: Path) -> bool:
    """Whether any process, this one too, holds the lock now. It does not wait."""
    try:
        with FileLock(lock, timeout=0):
            return False
    except Timeout:
        return True
