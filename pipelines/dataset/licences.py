"""The licence of each repository in a dataset."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from pipelines.dataset.database import Database
from pipelines.dataset.unit import Unit
from pipelines.licence_files import UNRECOGNISED, all_of, licence_in, spdx_expression


def _files_by_root(units: Iterable[Unit]) -> dict[tuple[str, Path], list[str]]:
    """The paths of the files in each repository, by its name and its folder."""
    files = defaultdict(list)
    for unit in units:
        if not (unit.first_row or unit.excluded):
            root = unit.location.rsplit("/", unit.path.count("/") + 1)[0]
            files[unit.repo, root].append(unit.path)
    return {(repo, Path(root)): paths for (repo, root), paths in files.items()}


def _licence_of_files(root: Path, paths: list[str]) -> str | None:
    licence = licence_in(root)
    if licence:
        return licence
    # An archive often holds everything in one folder.
    top_names = {PurePosixPath(path).parts[0] for path in paths}
    return licence_in(root / min(top_names)) if len(top_names) == 1 else None


def licences_of(database: Database, units: Iterable[Unit]) -> dict[str, str]:
    """For each repository that has kept rows and states a licence, its SPDX expression."""
    in_rows = database.sql("select distinct repo, licence from kept join entries using (seq)").fetchall()
    stated: dict[str, set[str]] = defaultdict(set)
    for repo, cell in in_rows:
        if cell:
            stated[repo].add(spdx_expression(cell) or UNRECOGNISED)

    repositories = {repo for repo, _ in in_rows}
    for (repo, root), paths in _files_by_root(units).items():
        licence = _licence_of_files(root, paths) if repo in repositories else None
        if licence:
            stated[repo].add(licence)
    return {repo: all_of(stated[repo]) for repo in sorted(stated)}
