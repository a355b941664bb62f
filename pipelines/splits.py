"""Step 2: decide duplicates and splits from the keys alone. DuckDB spills to disk when they outgrow its memory.

`decide` leaves two relations in the database: `kept`, with each row's split, and `rejections`.
"""

import errno
import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from pipelines import ledger
from pipelines.allocation import HELD_OUT, Part, allocate, allocate_repositories, held_out_target
from pipelines.rejection import Reason
from pipelines.staging import KEYS
from pipelines.units import Corpus
from schemas.errors import SheError

Database = duckdb.DuckDBPyConnection
MEMORY_LIMIT = "400MB"


@contextmanager
def open_database(scratch: Path, threads: int) -> Iterator[Database]:
    config: dict[str, str | bool | int | float | list[str]] = {
        "memory_limit": MEMORY_LIMIT,
        "preserve_insertion_order": False,
        # Each thread needs its own share of the memory.
        "threads": min(threads, 2),
        "autoinstall_known_extensions": False,
    }
    try:
        with duckdb.connect(scratch / "keys.duckdb", config=config) as database:
            database.execute("set enable_progress_bar = false")
            yield database
    except duckdb.Error as error:
        if os.strerror(errno.ENOSPC) not in str(error):
            raise
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(scratch)) from error


def _load(database: Database, corpus: Corpus, key_files: list[Path]) -> None:
    units = pa.table(
        {
            "unit": pa.array([unit.key for unit in corpus.units], pa.int64()),
            "position": pa.array(range(len(corpus.units)), pa.int64()),
            "first_row": pa.array([unit.first_row for unit in corpus.units], pa.int64()),
            "excluded": pa.array([unit.excluded for unit in corpus.units], pa.bool_()),
        }
    )
    skipped = {name: [getattr(found, name) for found in corpus.skipped] for name in ("repo", "path", "reason")}
    database.from_arrow(units).create("units")
    database.from_arrow(pa.table({name: pa.array(cells, pa.string()) for name, cells in skipped.items()})).create(
        "skipped"
    )
    paths = [glob.escape(str(file)) for file in key_files]
    keys = database.read_parquet(paths, hive_partitioning=False) if paths else database.from_arrow(KEYS.empty_table())
    keys.create_view("keys")
    database.execute("""
        -- A job that was killed may have staged a unit twice.
        create table homes as select unit, min(shard) as shard from keys where ordinal < 0 group by unit;
        create view entries as
            select keys.* replace (line + first_row as line), excluded, (position << 32) + ordinal as seq
            from keys join homes using (unit, shard) join units using (unit) where ordinal >= 0;

        -- A repository is matched by its last name, since a folder doesn't know its owner.
        create macro last_name(repo) as lower(regexp_extract(repo, '[^/]*$'));
        create table parsed as
            select * exclude (unit, ordinal, repo, path, name, reason, excluded, language),
                near_key in (select near_key from entries where excluded and reason is null)
                or last_name(repo) in (select distinct last_name(repo) from entries where excluded) as is_excluded
            from entries where reason is null and not excluded;
        -- A corpus that is all `train` has published no splits.
        update parsed set published = '' where not exists (from parsed where published in ('valid', 'test'));
        create view given as from parsed where published <> '' and not is_excluded;
        create view ours as
            from parsed where published = '' and not is_excluded and near_key not in (select near_key from given);
        create view known as select key as near_key, split, id, place from ledger where kind = 'function';
    """)


def _group(database: Database, part_key: str, kind: str) -> None:
    """Finds each group's oldest copy, and the split of each part that has one already or inherits one."""
    database.execute(f"""
        create or replace table recorded as select key as part, split from ledger where kind = '{kind}';
        create or replace table winners as
            select near_key, any_value(known.split) as split, unnest(arg_min(
                {{'seq': seq, 'part': {part_key}, 'file_key': file_key}},
                ((ours.id is distinct from known.id)::bigint << 62)
                + ((file_key is distinct from place)::bigint << 61) + seq
            ))
            from ours left join known using (near_key) group by near_key;
        -- A part that was renamed follows the functions that it holds.
        create or replace table parts as
            with votes as (
                select {part_key} as part, count(*) filter (split = 'train') as train,
                    count(*) filter (split = 'valid') as valid, count(*) filter (split = 'test') as test
                from ours left join known using (near_key) group by all
            ), sizes as (select part, count(*) as size from winners group by part)
            select part, coalesce(size, 0) as size, coalesce(recorded.split, case
                when test > greatest(train, valid) then 'test' when valid > train then 'valid'
                when train > 0 then 'train' end) as split
            from votes left join sizes using (part) left join recorded using (part);
    """)


def _split_sizes(database: Database) -> dict[str, int]:
    sizes = "select coalesce(winners.split, parts.split), count(*) from winners join parts using (part) group by all"
    return dict(database.sql(sizes).fetchall())


def _open_parts(database: Database) -> Iterator[Part]:
    """In the order of their keys, which are hashes."""
    parts = database.sql("select part, size from parts where split is null and size > 0 order by part").to_arrow_table()
    for batch in parts.to_batches(10_000):
        yield from zip(batch["part"].to_pylist(), batch["size"].to_pylist(), strict=True)


def _assign(database: Database, table: str, key: str, splits: dict[int, str]) -> None:
    chosen = pa.table({"key": pa.array(splits, pa.int64()), "split": pa.array(splits.values(), pa.string())})
    database.register("chosen", chosen)
    database.execute(f"update {table} set split = chosen.split from chosen where {table}.{key} = chosen.key")


def _fill_empty_splits(database: Database, target: int) -> None:
    """Where no part fits, takes the smallest new part, or else new functions one by one."""
    for split in HELD_OUT:
        if split in _split_sizes(database):
            continue
        smallest = database.sql("select part from parts where split is null and size > 0 order by size, part limit 3")
        candidates = smallest.fetchall()
        sizes = _split_sizes(database)
        if len(candidates) >= sum(each not in sizes for each in ("train", *HELD_OUT)):
            _assign(database, "parts", "part", {candidates[0][0]: split})
            continue
        new_functions = database.sql(f"""
            select near_key from winners join parts using (part)
            where winners.split is null and coalesce(parts.split, 'train') = 'train' order by near_key limit {target}
        """)
        _assign(database, "winners", "near_key", {key: split for (key,) in new_functions.fetchall()})


def _split_parts(database: Database) -> str:
    """Gives every part and every group of duplicates a split. Returns the unit of splitting."""
    fixed = database.sql("select kind from ledger where kind <> 'function' limit 1").fetchall()
    kind = fixed[0][0] if fixed else "repository"
    _group(database, "repo_key" if kind == "repository" else "file_key", kind)
    target = held_out_target(functions := sum(_split_sizes(database).values()))
    chosen = None if fixed else allocate_repositories(list(_open_parts(database)), target)
    if chosen is None:
        if not fixed:
            _group(database, "file_key", kind := "file")
        filled = _split_sizes(database)
        chosen = allocate(_open_parts(database), target, filled)
    _assign(database, "parts", "part", chosen)
    _fill_empty_splits(database, target)
    database.execute("""
        update parts set split = 'train' where split is null;
        update winners set split = parts.split from parts where winners.part = parts.part and winners.split is null;
    """)
    sizes = _split_sizes(database)
    if functions and len(sizes) < 3 and not database.sql("from given limit 1").fetchall():
        if fixed:
            empty = next(split for split in (*HELD_OUT, "train") if split not in sizes)
            raise SheError(f"This series has no function left for its {empty} split. Start another with --name.")
        raise SheError(f"Only {functions} distinct documented functions were found. Three splits need at least 3.")
    return str(kind) if functions else "published"


def _drop_duplicates(database: Database) -> None:
    database.execute(f"""
        -- A near copy in the same file as the oldest one is an overload or a sibling. It stays, and is marked.
        create table verdicts as
            select ours.seq, winners.split, ours.seq <> winners.seq as duplicate, case
                when ours.seq = winners.seq then null
                when row_number() over (partition by exact_key order by ours.seq <> winners.seq, ours.seq) > 1
                    then '{Reason.DUPLICATE}'
                when ours.file_key <> winners.file_key then '{Reason.NEAR_DUPLICATE}'
                end as reason
            from ours join winners using (near_key);
        create macro split_order(split) as list_position(['train', 'valid', 'test'], split);
        insert into verdicts
            select seq, published,
                row_number() over (partition by near_key order by split_order(published), seq) > 1, null
            from given;
        insert into verdicts
            select seq, null, true, if(is_excluded, '{Reason.EXCLUDED_CORPUS}', '{Reason.DUPLICATE}')
            from parsed anti join verdicts using (seq);

        create table kept as
            select seq, split, shard, row, line, duplicate,
                split = 'valid' and published = '' and (near_key >> 8) % 2 = 1 as holdout,
                row_number() over (partition by id order by split_order(split), seq) as copy,
                if(copy = 1, id, id || '-' || copy) as id
            from parsed join verdicts using (seq) where reason is null;
        create table rejections as
            select seq, repo, path, line, name, coalesce(entries.reason, verdicts.reason) as reason
            from entries left join verdicts using (seq)
            where not excluded and coalesce(entries.reason, verdicts.reason) is not null
            union all select -1, repo, path, 0, '', reason from skipped;
    """)


def decide(database: Database, corpus: Corpus, key_files: list[Path], ledger_folder: Path) -> str:
    """Returns the unit of splitting: `repository`, `file` or `published`."""
    ledger.load(database, ledger_folder)
    _load(database, corpus, key_files)
    kind = _split_parts(database)
    _drop_duplicates(database)
    new_entries = database.sql(f"""
        select 'function' as kind, near_key as key, split, id, file_key as place
            from winners join parsed using (seq, near_key, file_key) anti join known using (near_key)
        union all select 'function', near_key, arg_min(published, split_order(published)), min(id), min(file_key)
            from given anti join known using (near_key) group by near_key
        union all select '{kind}', part, split, null, null from parts anti join recorded using (part)
    """)
    ledger.append(new_entries.to_arrow_reader(100_000), ledger_folder)
    return kind
