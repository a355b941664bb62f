"""What a workspace keeps in a bucket, what of it every command needs, and in which order it is written."""

import posixpath
import re
from collections.abc import Collection

# locks/runs.lock, series/app/stage/..., runs/.20270102-184012-842f01.partial/run.json, runs//x
_NOT_MIRRORED = re.compile(
    r"(locks|prefect|series/[^/]+/(stage|scratch|downloads|base-summaries))(/|$)|(.*/)?(\.|/|$)", re.DOTALL
)
# runs/ID/metrics.json, series/app/champion.json, series/app/journal/1.log
_RECORD = re.compile(
    r"identity|(runs|series)/[^/]+/[^/]+\.(json|toml)|runs/[^/]+/model/training\.json|parents/[^/]+/config\.json"
    r"|series/[^/]+/(journal/.+|datasets/[^/]+/manifest\.json)"
)
# series/app/journal/1.json
_JOURNAL = re.compile(r"series/[^/]+/journal/")
# The folders that count only once their marker is there. runs/ID/model/ is the second.
_MARKED_FOLDERS = {
    re.compile(r"runs/[^/]+/"): "run.json",
    re.compile(r"runs/[^/]+/model/"): "training.json",
    re.compile(r"parents/[^/]+/"): "config.json",
    re.compile(r"series/[^/]+/datasets/[^/]+/"): "manifest.json",
}
# Each vouches for other files, and so follows them and those before it here.
_MARKERS = (
    "config.json",
    "manifest.json",
    "training.json",
    "ledger.json",
    "results.json",
    "metrics.json",
    "report.html",
    "run.json",
    "champion.json",
    "promotion.json",
    "index.html",
)


def is_mirrored(name: str) -> bool:
    """False for scratch files and caches, and for a name that would lead out of the workspace."""
    return not _NOT_MIRRORED.match(name)


def is_record(name: str) -> bool:
    """Records are small, and are always fetched. All else is fetched when it is needed."""
    return bool(_RECORD.fullmatch(name))


def is_journal(name: str) -> bool:
    return bool(_JOURNAL.match(name))


def is_marker(name: str) -> bool:
    return posixpath.basename(name) in _MARKERS


def in_writing_order(names: Collection[str]) -> list[str]:
    """Markers come last, and a ledger's pages by their numbers."""
    markers = sorted(filter(is_marker, names), key=lambda name: _MARKERS.index(posixpath.basename(name)))
    return sorted(set(names).difference(markers)) + markers


def is_committed(name: str, names: Collection[str]) -> bool:
    """False for a file in a folder that a job has only begun to write or to remove."""
    folders = ((pattern.match(name), marker) for pattern, marker in _MARKED_FOLDERS.items())
    return all(folder[0] + marker in names for folder, marker in folders if folder)
