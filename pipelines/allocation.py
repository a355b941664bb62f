"""Chooses which new repositories or files go to `valid` and `test`. All others go to `train`."""

from collections.abc import Iterable, Mapping

HELD_OUT = ("valid", "test")
HELD_OUT_SHARE = 0.1
MAX_HELD_OUT_ROWS = 10_000
MIN_REPOSITORIES = 3
_SLACK = 1.2

# A repository's or a file's key, and its number of functions.
Part = tuple[int, int]


def held_out_target(functions: int) -> int:
    return max(1, min(MAX_HELD_OUT_ROWS, round(HELD_OUT_SHARE * functions)))


def allocate(parts: Iterable[Part], target: int, filled: Mapping[str, int]) -> dict[int, str]:
    """Gives each part in turn to the emptier held-out split, if it fits, until both reach the target."""
    sizes = {split: filled.get(split, 0) for split in HELD_OUT}
    chosen = {}
    for key, size in parts:
        split = min(HELD_OUT, key=sizes.__getitem__)
        if sizes[split] >= target:
            break
        if sizes[split] + size <= _SLACK * target:
            chosen[key] = split
            sizes[split] += size
    return chosen


def allocate_repositories(parts: list[Part], target: int) -> dict[int, str] | None:
    """A series' first choice, or None if `valid` and `test` cannot each get enough repositories."""
    # Passing over the larger ones first keeps one project from standing for a whole split.
    varied = sorted(parts, key=lambda part: part[1] > target / MIN_REPOSITORIES)
    for order in (varied, sorted(parts, key=lambda part: part[1])):
        chosen = allocate(order, target, {})
        if all(list(chosen.values()).count(split) >= MIN_REPOSITORIES for split in HELD_OUT):
            return chosen
    return None
