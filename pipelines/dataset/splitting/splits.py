"""Gives each group of duplicates a split: the one that the ledger demands, or else that of its repository or file.

A repository or a file, whichever a series splits by, is a *part*.
"""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa

from pipelines.dataset.database import Database
from pipelines.dataset.splitting.allocation import (
    HELD_OUT,
    MAX_HELD_OUT_ROWS,
    Parts,
    Sizes,
    allocate_files,
    allocate_repositories,
    first_choice_of_repositories,
    held_out_target,
)
from pipelines.dataset.splitting.ledger import Ledger
from schemas.dataset import SPLITS
from schemas.errors import SheError

_PART_KEYS = {"repository": "repo_key", "file": "file_key"}
# More than both held-out splits can take, with their slack, by language and then as a whole.
_MOST_CHOSEN_ROWS = 5 * MAX_HELD_OUT_ROWS


def _group(database: Database, kind: str) -> None:
    """Defines `winners`, with the oldest copy of each group, and `parts`, with any split that a part has already."""
    part_key = _PART_KEYS[kind]
    database.execute(f"""
        create or replace table recorded as select key as part, split from ledger where kind = '{kind}';
        create or replace view known as
            select id, list(place) as places from ledger where kind = 'function' group by id;
        -- The oldest copy is one that the ledger knows, in the file where it knows it, or else the first.
        create or replace table winners as
            select copy_group, arg_min(recorded_split, split_order(recorded_split)) as split, unnest(arg_min(
                {{'seq': seq, 'part': {part_key}, 'file_key': file_key, 'near_key': near_key, 'language': language}},
                (places is null, not coalesce(list_contains(places, file_key), false), seq)
            ))
            from ours left join known using (id) group by copy_group;
        -- A part that was renamed follows the functions that it holds.
        create or replace table parts as
            with votes as (
                select {part_key} as part,
                    count(*) filter (recorded_split = 'train') as train,
                    count(*) filter (recorded_split = 'valid') as valid,
                    count(*) filter (recorded_split = 'test') as test
                from ours group by all
            ), by_language as (
                select part, language, count(*) as size from winners group by all
            ), sizes as (
                select part, sum(size)::bigint as size, arg_max(language, (size, language)) as language
                from by_language group by part
            )
            select part, coalesce(size, 0) as size, language, coalesce(recorded.split, case
                when test > greatest(train, valid) then 'test'
                when valid > train then 'valid'
                when train > 0 then 'train'
            end) as split
            from votes left join sizes using (part) left join recorded using (part);
    """)


def _split_sizes(database: Database) -> dict[str | None, Sizes]:
    """The groups in each split, by language. Those without a split yet are under None."""
    query = """select coalesce(winners.split, parts.split), winners.language, count(*)
               from winners join parts using (part) group by all"""
    sizes: dict[str | None, Sizes] = defaultdict(Counter)
    for split, language, groups in database.sql(query).fetchall():
        sizes[split][language] = groups
    return dict(sizes)


def _open_parts(database: Database) -> Parts:
    # Parts of one language and size are chosen in order, so those far down that order are never reached.
    parts = database.sql(f"""
        from parts where split is null and size > 0
        qualify (row_number() over (partition by language, size order by part) - 1) * size <= {_MOST_CHOSEN_ROWS}
        order by part
    """).to_arrow_table()
    languages = parts["language"].combine_chunks().dictionary_encode()
    names = np.array(languages.dictionary.to_pylist(), object)
    return Parts(parts["part"].to_numpy(), parts["size"].to_numpy(), names[languages.indices.to_numpy()])


def _assign(database: Database, table: str, key: str, splits: dict[int, str]) -> None:
    chosen = pa.table({"key": pa.array(splits, pa.int64()), "split": pa.array(splits.values(), pa.string())})
    database.register("chosen", chosen)
    database.execute(f"update {table} set split = chosen.split from chosen where {table}.{key} = chosen.key")


def _allocate(database: Database, kind: str | None) -> str:
    """Holds out some of the new parts. Returns their kind, which is chosen here for a new series."""
    _group(database, kind or "repository")
    corpus = sum(_split_sizes(database).values(), Sizes())
    if kind is None:
        if chosen := first_choice_of_repositories(_open_parts(database), corpus):
            _assign(database, "parts", "part", chosen)
            return "repository"
        kind = "file"
        _group(database, kind)
    filled = {split: sizes for split, sizes in _split_sizes(database).items() if split}
    allocate = allocate_files if kind == "file" else allocate_repositories
    _assign(database, "parts", "part", allocate(_open_parts(database), corpus, filled))
    return kind


def _fill_empty_splits(database: Database, target: int) -> None:
    """Where no part fits, takes the smallest new part, or else new functions one by one."""
    for split in HELD_OUT:
        sizes = _split_sizes(database)
        if split in sizes:
            continue
        query = "select part from parts where split is null and size > 0 order by size, part limit 3"
        smallest_parts = [part for (part,) in database.sql(query).fetchall()]
        empty_splits = set(SPLITS) - sizes.keys()
        if len(smallest_parts) >= len(empty_splits):
            _assign(database, "parts", "part", {smallest_parts[0]: split})
            continue
        new_groups = database.sql(f"""
            select copy_group from winners join parts using (part)
            where winners.split is null and coalesce(parts.split, 'train') = 'train' order by near_key limit {target}
        """)
        _assign(database, "winners", "copy_group", {group: split for (group,) in new_groups.fetchall()})


def assign_splits(database: Database) -> str:
    """Fills `winners.split`. Returns the unit of splitting: `repository`, `file` or `published`."""
    ((recorded_kind,),) = database.sql("select any_value(kind) from ledger where kind <> 'function'").fetchall()
    kind = _allocate(database, recorded_kind)
    ((groups,),) = database.sql("select count(*) from winners").fetchall()
    _fill_empty_splits(database, held_out_target(groups))
    database.execute("""
        update parts set split = 'train' where split is null;
        update winners set split = parts.split from parts where winners.part = parts.part and winners.split is null;
    """)
    if not groups:
        return "published"

    sizes = _split_sizes(database)
    empty_splits = [split for split in (*HELD_OUT, "train") if split not in sizes]
    if empty_splits and not database.sql("from given limit 1").fetchall():
        if recorded_kind:
            raise SheError(
                f"This series has no function left for its {empty_splits[0]} split. Start another with --name."
            )
        raise SheError(f"Only {groups} distinct documented functions were found. Three splits need at least 3.")
    return kind


def record_splits(database: Database, ledger: Ledger, kind: str) -> None:
    """Appends the kept functions, and the parts, that the ledger does not have in their split yet."""
    new_entries = database.sql(f"""
        with functions as (
            select 'function' as kind, near_key as key, split, entries.id, min(file_key) as place, sketch
            from kept join entries using (seq) group by all
        )
        select * from functions anti join ledger using (kind, key, split, id, sketch)
        union all select '{kind}', part, split, null, null, null from parts anti join recorded using (part)
    """)
    ledger.append(new_entries.to_arrow_reader(100_000))
