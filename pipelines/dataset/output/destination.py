"""Where a dataset goes. It appears whole or not at all: a folder by its renaming, and a URL by its manifest."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pipelines.dataset.job import Job
from pipelines.store import StoredPath, concurrently
from schemas.dataset import MANIFEST, SPLITS, Dataset, Manifest
from schemas.errors import SheError
from schemas.io.files import FORMAT_VERSION, atomic_folder

log = logging.getLogger("she")

CARD = "README.md"
REJECTIONS = "rejected/part-00000.parquet"
# At a URL, a dataset that replaces another waits here until it is whole.
_NEXT = ".next"
# Tells the files of a job that was killed from a user's own.
_UNFINISHED = ".she-unfinished"
# train/part-00000.parquet, .next/README.md
_OUR_FILE = re.compile(
    rf"({_NEXT}/)?(({'|'.join(SPLITS)}|rejected)/part-[^/]*\.parquet|{MANIFEST}|{CARD})|{_UNFINISHED}|\.DS_Store"
)


class StoredDataset(NamedTuple):
    # A path or a URL.
    path: str
    manifest: Manifest


def manifest_at(folder: StoredPath) -> Manifest | None:
    """None, if there is no dataset, or if its manifest is damaged."""
    if not folder.is_remote:
        with suppress(SheError):
            return Dataset.open(Path(folder.path)).manifest
        return None
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        manifest: Manifest = json.loads((folder / MANIFEST).read())
        if manifest["format_version"] == FORMAT_VERSION and manifest["digest"] and manifest["splits"]:
            return manifest
    return None


def _has_every_shard(folder: StoredPath, manifest: Manifest) -> bool:
    if folder.is_remote:
        shards = {f"{split}/{name}" for split, record in manifest["splits"].items() for name in record["shards"]}
        return shards <= folder.files().keys()
    try:
        for split in SPLITS:
            Dataset(Path(folder.path), manifest).checked_shards(split)
    except SheError:
        return False
    return True


def finished_at(folder: StoredPath) -> StoredDataset | None:
    manifest = manifest_at(folder)
    if manifest and _has_every_shard(folder, manifest):
        return StoredDataset(str(folder), manifest)
    if manifest or (not folder.is_remote and Path(folder.path).exists()):
        log.warning("The dataset %s is damaged, so it is written again.", folder)
    return None


def is_replaceable(folder: StoredPath) -> bool:
    """Whether a URL holds nothing, or only a dataset of ours."""
    names = folder.files()
    is_ours = not names or _UNFINISHED in names or manifest_at(folder) is not None
    return is_ours and all(map(_OUR_FILE.fullmatch, names))


def require_writable(folder: StoredPath) -> None:
    """A missing bucket, or a lack of access, must not come to light only after all the parsing."""
    if folder.is_remote and not folder.files():
        (folder / _UNFINISHED).write(b"")
        (folder / _UNFINISHED).remove()


@contextmanager
def _on_disk(folder: Path, job: Job, private: bool) -> Iterator[StoredPath]:
    with atomic_folder(folder, private) as scratch:
        if not job.stage.is_remote:
            yield StoredPath.at(scratch)
            return
        # The workers may not see our disk.
        written = job.folder / "dataset"
        yield written
        list(concurrently(lambda name: (written / name).download(scratch / name), written.files()))


@contextmanager
def _at_url(folder: StoredPath) -> Iterator[StoredPath]:
    earlier = set(folder.files())
    (folder / _UNFINISHED).write(b"")
    if MANIFEST not in earlier:
        folder.remove_files(earlier - {_UNFINISHED})
        yield folder
    else:
        written = folder / _NEXT
        written.remove_folder()
        yield written
        names = set(written.files()) - {MANIFEST}
        (folder / MANIFEST).remove()
        list(concurrently(lambda name: (folder / name).copy_from(written / name), names))
        folder.remove_files(name for name in earlier - names - {_UNFINISHED} if not name.startswith(_NEXT))
        (folder / MANIFEST).copy_from(written / MANIFEST)
        written.remove_folder()
    (folder / _UNFINISHED).remove()


@contextmanager
def replacing(folder: StoredPath, job: Job, private: bool) -> Iterator[StoredPath]:
    """Yields where the caller and the workers write the dataset. The manifest must come last."""
    with _at_url(folder) if folder.is_remote else _on_disk(Path(folder.path), job, private) as written:
        yield written
