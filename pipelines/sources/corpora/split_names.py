"""Reads published splits from the names of files, folders and a Hugging Face dataset's parts."""

import os
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

# Either held-out split, by what stands beside it.
_EVAL = "eval"
_USUAL = {"train": "train", "test": "test"} | dict.fromkeys(("valid", "validation", "val", "dev"), "valid")
_WORDS = _USUAL | {"training": "train", "testing": "test", "eval": _EVAL, "evaluation": _EVAL}
# valid.jsonl, java_test_0.jsonl.gz, test/part.parquet, train-00000-of-00002.parquet
_SPLIT_IN_PATH = re.compile(rf"(?:^|[/._])({'|'.join(_USUAL)})(?:[_-]\d+(?:-of-\d+[^/.]*)?)?(?=[/.]|$)")
# `dev` is missing, since many keep all their work in a folder of that name.
_FOLDERS = ("train", "valid", "validation", "test")


class Place(NamedTuple):
    """Where a table lies: in the folder at `address`, which the user named unless they named the file."""

    address: str
    below: str
    is_named_folder: bool


def split_in(path: str) -> str:
    """The published split that a file's path names beyond doubt, if any."""
    names = _SPLIT_IN_PATH.findall(path.lower())
    return _USUAL[names[-1]] if names else ""


def _mentioned(*names: str) -> str:
    """The split in the last of `names` that mentions one and no other, as `train_small` does."""
    for name in reversed(names):
        splits = {_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _WORDS}
        if len(splits) == 1:
            return splits.pop()
    return ""


def _settled(splits: list[str]) -> list[str]:
    meaning = "valid" if "test" in splits else "test"
    return [meaning if split == _EVAL else split for split in splits]


def _differ(splits: list[str]) -> bool:
    return len(set(splits) - {""}) > 1


def split_of_cell(cell: str) -> str:
    """One row cannot tell what `eval` means."""
    split = _USUAL.get(cell) or _mentioned(cell)
    return "" if split == _EVAL else split


def splits_named(names: Sequence[str]) -> list[str]:
    """What each of one dataset's splits is to us, or "" where its name does not tell."""
    return _settled([_mentioned(name) for name in names])


def _certain(place: Place) -> str:
    folder = PurePosixPath(place.address).name.lower()
    return split_in(place.below) or (_USUAL[folder] if place.is_named_folder and folder in _FOLDERS else "")


def _by_folder(places: Sequence[Place]) -> list[str]:
    """The folders above a table may be called anything, so they count only if they name several splits."""
    folders = [PurePosixPath("/", place.address.lstrip("/")) for place in places]
    shared = os.path.commonpath(folders)
    splits = [_mentioned(*folder.relative_to(shared).parts) for folder in folders]
    return splits if _differ(splits) else [""] * len(places)


def splits_at(places: Sequence[Place]) -> list[str]:
    """The split of each of a job's tables. A name like `test_data.csv` counts only beside one for another split."""
    if not places:
        return []
    known = [_certain(place) or split for place, split in zip(places, _by_folder(places), strict=True)]
    hinted = [
        split_in(place.below) or _mentioned(*PurePosixPath(place.below).parts) or split
        for place, split in zip(places, known, strict=True)
    ]
    return _settled(hinted if _differ(hinted) else known)
