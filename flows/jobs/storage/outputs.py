"""Writes a few files to the folder or the URL that `--out` names."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flows.jobs.storage.results import Results
from pipelines.store import StoredPath
from schemas.io.files import atomic_folder
from schemas.io.folders import folder_or_url, make_private_folder


def names_in(out: Path | str) -> set[str]:
    """The files and the folders that lie directly in it."""
    if isinstance(out, str):
        return {name.partition("/")[0] for name in StoredPath.at(out).files()}
    if not out.exists():
        return set()
    return {entry.name for entry in out.iterdir()} if out.is_dir() else {out.name}


@contextmanager
def replacing(out: Path | str, first: str, marker: str, private: bool = False) -> Iterator[Path]:
    """Yields a folder to fill, which replaces `out` when the block ends.

    A store cannot rename a folder. There, the file `first` shows that the others are ours, and `marker` that they are
    all there.
    """
    if isinstance(out, Path):
        with atomic_folder(out, private) as folder:
            yield folder
        return
    with tempfile.TemporaryDirectory(prefix="she-out-") as scratch:
        yield Path(scratch)
        target = StoredPath.at(out)
        names = set(StoredPath.at(scratch).files())
        (target / marker).remove()
        target.remove_files(target.files().keys() - names)
        for name in [first, *sorted(names - {first, marker}), marker]:
            (target / name).upload(Path(scratch, name))


def copy_report(results: Results, out: Path | str) -> Path | str:
    """Copies the reports, with their scores and predictions, beside whatever is in `out`. Returns its address."""
    out = folder_or_url(out, "--out")
    if isinstance(out, Path):
        make_private_folder(out)
    target = StoredPath.at(out)
    results.fetch()
    if results.changes():
        (target / results.changes_path.name).upload(results.changes_path)
    for file in (results.metrics_path, results.spreadsheet_path, results.markdown_path, results.page_path):
        (target / file.name).upload(file)
    return out
