"""What every download has in common."""

from schemas.errors import TransientError

# A connection that brings nothing for this long is given up, so that it cannot hold a schedule's only slot.
STALLED_SECONDS = 120


def stalled(source: str) -> TransientError:
    return TransientError(f"Cannot fetch {source}: no answer for {STALLED_SECONDS} seconds. Check the address.")
