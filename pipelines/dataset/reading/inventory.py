"""In the caller: gathers the workers' listings in the database, and gives each unit its place in the corpus."""

from collections.abc import Iterable

import pyarrow as pa

from pipelines.dataset.database import Database
from pipelines.dataset.reading.listings import ENTRY, Listing
from pipelines.rejection import Reason

_LISTED = pa.schema(
    [
        *ENTRY,
        ("listing", pa.string()),
        ("excluded", pa.bool_()),
        # The number of a range's table. A file has none.
        ("table_number", pa.int64()),
        ("arrival", pa.int64()),
    ]
)
_ENTRIES_AT_ONCE = 50_000


class Inventory:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[pa.Table] = []
        self._arrived = 0
        self._inserted = 0
        # Of each listing in use, by its key.
        self.digests: dict[str, str] = {}
        database.from_arrow(_LISTED.empty_table()).create("listed")

    def _insert_waiting(self) -> None:
        if self._waiting:
            self._database.from_arrow(pa.concat_tables(self._waiting)).insert_into("listed")
        self._waiting = []
        self._inserted = self._arrived

    def _add(self, entries: pa.Table, **constants: object) -> None:
        count = len(entries)
        columns = {name: entries[name] for name in entries.column_names}
        columns["arrival"] = pa.arange(self._arrived, self._arrived + count)
        for field in _LISTED:
            if field.name not in columns:
                columns[field.name] = pa.repeat(pa.scalar(constants.get(field.name), field.type), count)
        self._waiting.append(pa.table(columns, _LISTED))
        self._arrived += count
        if self._arrived - self._inserted > _ENTRIES_AT_ONCE:
            self._insert_waiting()

    def add_files(self, key: str, listing: Listing, places: list[int], excluded: bool) -> None:
        """`places` has the place of each of the listing's origins among all."""
        self.digests[key] = listing.digest
        origins = pa.array(places, pa.int32()).take(listing.entries["origin"])
        entries = listing.entries.drop_columns("origin").append_column("origin", origins)
        self._add(entries, listing=key, excluded=excluded)

    def add_rows(self, key: str, listing: Listing, table: int, excluded: bool) -> None:
        """The tables must come in their order, and so must the parts of each."""
        self.digests[key] = listing.digest
        self._add(listing.entries, listing=key, excluded=excluded, table_number=table)

    def add_failure(self, source: str) -> None:
        self._add(pa.table({"repo": [source]}), path="", reason=str(Reason.SOURCE_FAILED), excluded=False)

    def remove(self, keys: Iterable[str]) -> None:
        self._insert_waiting()
        for key in keys:
            del self.digests[key]
            self._database.execute("delete from listed where listing = ?", [key])

    def finish(self) -> None:
        """Defines `units` and `skipped`. Tables come before files, and what is excluded comes last."""
        self._insert_waiting()
        self._database.execute("""
            -- Of two sources that hold one file, the later counts.
            delete from listed using (
                select location, excluded, max(origin) as origin
                from listed where location is not null group by all having count(*) > 1
            ) as later
            where listed.location = later.location and listed.excluded = later.excluded
                and listed.origin < later.origin;
            create table skipped as select repo, path, reason from listed where unit is null and not excluded;
            create table units as
                select unit, excluded, arrival,
                    row_number() over (order by excluded, rank nulls first, origin, arrival) as position,
                    if(rows = 0, 0, 1 + sum(rows) over (partition by table_number order by arrival) - rows)::bigint
                        as first_row
                from listed where unit is not null;
        """)
