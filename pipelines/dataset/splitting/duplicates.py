"""Groups a corpus's functions with their copies, and then keeps the oldest of each group.

`find_copies` leaves three relations in the database. `parsed` has every usable function, with its `copy_group` and the
`recorded_split` that the ledger demands. `given` has those whose split is published, and `ours` those that we split.
"""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipelines.dataset.database import Database, folder_of, memory_handed_back
from pipelines.dataset.splitting.sketch_files import SketchFile, copies_in, groups_in
from pipelines.languages.catalogue import LANGUAGES
from pipelines.rejection import Reason
from schemas.dataset import SPLITS

_ROWS_AT_ONCE = 100_000
# Unrelated projects have folders and files of these names.
_GENERIC_NAME = "|".join(
    [
        "apps?|bench(marks?)?|code|core|corpus|data(sets?)?|dev|eval|examples?|include|internal|libs?|main|packages?",
        "pkg|projects?|repos?|scripts|sources?|src|tests?|train|utils?|val(id(ation)?)?",
        *LANGUAGES,
    ]
)


def _define_parsed(database: Database) -> None:
    # A repository is matched by its last name, since a folder doesn't know its owner. A generic one needs the owner.
    database.execute(f"""
        create macro last_name(repo) as lower(regexp_extract(repo, '[^/]*$'));
        -- `src` and `test.jsonl.gz` are generic.
        create macro is_generic(name) as regexp_full_match(lower(name), '({_GENERIC_NAME})([.]\\w+)*');
        create table excluded_repositories as
            select distinct if(is_generic(last_name(repo)), lower(repo), last_name(repo))
            from (select distinct repo from entries where excluded) where not is_generic(repo);
    """)
    database.execute("""
        create table functions as
            select seq, shard, row, line, id, language, published, published_holdout,
                exact_key, near_key, repo_key, file_key, rows_key, comment_key,
                last_name(repo) in (from excluded_repositories) or lower(repo) in (from excluded_repositories)
                    as in_excluded_repository
            from entries where reason is null and not excluded;
        -- A corpus that is all `train` has published no splits.
        update functions set published = '' where not exists (from functions where published in ('valid', 'test'));
    """)


class _Functions:
    """The keys and sketches of the corpus. Their order depends on content alone, and so do the copies found."""

    def __init__(self, database: Database) -> None:
        self._database = database
        database.execute("""
            create table ordered as
                select seq, near_key, row_number() over (order by id, seq) - 1 as number from functions
        """)
        self.sketches = self._sketches("entries where reason is null and not excluded order by id, seq")

    def _batches(self, query: str) -> Iterator[pa.RecordBatch]:
        yield from self._database.sql(query).to_arrow_reader(_ROWS_AT_ONCE)

    def _sketches(self, rows: str) -> SketchFile:
        columns = (batch["sketch"] for batch in self._batches(f"select sketch from {rows}"))
        return SketchFile(columns, folder_of(self._database))

    def groups(self) -> NDArray[np.int32]:
        groups = np.zeros(len(self.sketches), np.int32)
        for batch in self._batches("select number, dense_rank() over (order by near_key) - 1 as rank from ordered"):
            groups[batch["number"].to_numpy()] = batch["rank"].to_numpy()
        with memory_handed_back(self._database, len(groups)):
            return groups_in(self.sketches, groups)

    def copies_of(self, query: str) -> NDArray[np.bool_]:
        """Which functions copy one of those whose `key` and `sketch` the query selects."""
        found = np.zeros(len(self.sketches), bool)
        if not self._database.sql(f"from ({query}) limit 1").fetchall():
            return found
        for batch in self._batches(f"select number from ordered where near_key in (select key from ({query}))"):
            found[batch["number"].to_numpy()] = True
        distinct = f"(select distinct key, sketch from ({query}) where sketch is not null)"
        others = self._sketches(f"{distinct} order by key, sketch")
        with closing(others), memory_handed_back(self._database, len(found) + len(others)):
            return copies_in(self.sketches, others, found)

    def recorded_splits(self) -> NDArray[np.int8]:
        """The earliest split in which the ledger has each function or a copy of it, counted from 1, or else 0."""
        order = np.zeros(len(self.sketches), np.int8)
        for number, split in reversed(list(enumerate(SPLITS, 1))):
            order[self.copies_of(f"from ledger where kind = 'function' and split = '{split}'")] = number
        return order


def find_copies(database: Database) -> None:
    """Needs the relations `entries` and `ledger`."""
    _define_parsed(database)
    functions = _Functions(database)
    with closing(functions.sketches):
        copies = {
            "copy_group": functions.groups(),
            "recorded": functions.recorded_splits(),
            "copies_excluded": functions.copies_of(
                "select near_key as key, sketch from entries where excluded and reason is null"
            ),
            "number": np.arange(len(functions.sketches), dtype=np.int32),
        }
    database.register("copies", pa.table(copies))
    database.execute(f"""
        create table parsed as
            select functions.*, copy_group, {list(SPLITS)}[recorded] as recorded_split,
                in_excluded_repository or copies_excluded as is_excluded
            from functions join ordered using (seq) join copies using (number);
        drop table functions;
        drop table ordered;
        create view given as from parsed where published <> '' and not is_excluded;
        create view ours as
            from parsed where published = '' and not is_excluded and copy_group not in (select copy_group from given);
    """)
    database.unregister("copies")


def drop_copies(database: Database) -> None:
    """Defines `kept` and `rejections`, from the oldest copy and the split of each group in `winners`."""
    database.execute(f"""
        -- A copy in the same file as the oldest one is an overload or a sibling. It stays, and is marked.
        create table verdicts as
            select ours.seq, winners.split, ours.seq <> winners.seq as duplicate,
                -- A group lies in one half of `valid`.
                (winners.near_key >> 8) % 2 = 1 as in_second_half,
                case
                    when ours.seq = winners.seq then null
                    when row_number() over (
                        partition by exact_key
                        order by ours.seq <> winners.seq, ours.file_key <> winners.file_key, ours.seq
                    ) > 1 then '{Reason.DUPLICATE}'
                    when ours.file_key = winners.file_key then null
                    when ours.near_key = winners.near_key then '{Reason.NEAR_DUPLICATE}'
                    else '{Reason.EDITED_COPY}'
                end as reason
            from ours join winners using (copy_group);
        insert into verdicts
            select seq, published,
                row_number() over (partition by copy_group order by split_order(published), seq) > 1,
                published_holdout, null
            from given;
        insert into verdicts
            select seq, null, true, false, if(is_excluded, '{Reason.EXCLUDED_CORPUS}', '{Reason.DUPLICATE}')
            from parsed anti join verdicts using (seq);
        create table kept as
            select seq, split, shard, row, line, duplicate, rows_key, comment_key,
                split = 'valid' and in_second_half as holdout,
                row_number() over (partition by id order by split_order(split), seq) as copy,
                if(copy = 1, id, id || '-' || copy) as id
            from parsed join verdicts using (seq) where reason is null;
    """)
    _define_rejections(database)


def _define_rejections(database: Database) -> None:
    database.execute(f"""
        -- A copy names the kept row that has the same code, or else the one that stands for its group.
        create table originals as
            with survivors as (
                select kept.id, exact_key, copy_group, (duplicate, seq) as precedence from kept join parsed using (seq)
            ), by_code as (
                select exact_key, arg_min(id, precedence) as id from survivors group by exact_key
            ), by_group as (
                select copy_group, arg_min(id, precedence) as id from survivors group by copy_group
            )
            select seq, coalesce(by_code.id, by_group.id) as duplicate_of
            from verdicts join parsed using (seq)
                left join by_code using (exact_key) left join by_group using (copy_group)
            where reason <> '{Reason.EXCLUDED_CORPUS}';
        create view rejections as
            select seq, repo, path, line, name, coalesce(entries.reason, verdicts.reason) as reason,
                comment, duplicate_of
            from entries left join verdicts using (seq) left join originals using (seq)
            where not excluded and coalesce(entries.reason, verdicts.reason) is not null
            union all select -1, repo, path, 0, '', reason, '', null from skipped;
    """)
