"""The licence of each repository in a dataset."""

from collections import defaultdict
from collections.abc import Iterable

from pipelines.dataset.database import Database
from pipelines.licence_files import UNRECOGNISED, all_of, spdx_expression


def licences_of(database: Database, in_files: Iterable[tuple[str, str]]) -> dict[str, str]:
    """For each repository that has kept rows and states a licence, in its rows or its files, the SPDX expression."""
    in_rows = database.sql("select distinct repo, licence from kept join entries using (seq)").fetchall()
    stated: dict[str, set[str]] = defaultdict(set)
    for repo, cell in in_rows:
        if cell:
            stated[repo].add(spdx_expression(cell) or UNRECOGNISED)

    repositories = {repo for repo, _ in in_rows}
    for repo, licence in in_files:
        if repo in repositories:
            stated[repo].add(licence)
    return {repo: all_of(stated[repo]) for repo in sorted(stated)}
