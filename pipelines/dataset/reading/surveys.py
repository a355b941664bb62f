"""On a worker: fetches an origin, finds what it holds, and reads and hashes its files of code."""

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import xxhash
from pydantic import TypeAdapter

from pipelines.dataset.job import Job, Step
from pipelines.dataset.reading.listings import Listing, ListingWriter, is_all_staged, is_staged, read_listing
from pipelines.dataset.work_items import file_reader
from pipelines.languages.catalogue import language_of_file
from pipelines.licence_files import licence_in
from pipelines.parsing.duplicate_keys import key_of
from pipelines.rejection import Reason, Rejected
from pipelines.sources import hub
from pipelines.sources.contents import Contents, Table, contents_of
from pipelines.sources.folders import Found
from pipelines.sources.locations import Origin, is_unchanged, locate, origins_of
from pipelines.store import StoreError, stamp_on_disk
from schemas.dataset import SourceRecord
from schemas.errors import SheError, TransientError
from schemas.io.files import digest

COPIES = "copies"
HUB_LAYOUT = "hub"
MOST_NAMED = 5


class Visit(NamedTuple):
    """The origins that share a site."""

    origins: list[Origin]
    excluded: bool
    # One of a list's sources may fail, and then its failure is the result.
    may_fail: bool

    def key(self, job: Job) -> str:
        return digest(self.origins, self.excluded, asdict(job.reading_settings(self.excluded)), job.code)


class Failure(NamedTuple):
    message: str
    is_transient: bool

    @classmethod
    def of(cls, error: SheError) -> "Failure":
        return cls(str(error), isinstance(error, TransientError))


class Holding(NamedTuple):
    """What the caller must know of an origin's files in one layout, however many they are."""

    record: SourceRecord
    tables: list[Table]
    has_code: bool
    # By their reasons: the number of skipped files, and the repositories and paths of the first few.
    skipped: dict[str, int]
    examples: dict[str, list[tuple[str, str]]]


class Survey(NamedTuple):
    """The notes of a visit's listing."""

    # For each origin.
    holdings: list[list[Holding]]
    # Pairs of a repository and an SPDX expression.
    licences: list[tuple[str, str]]
    # Of an origin that has to be fetched or unpacked.
    signature: str

    def copies(self) -> set[str]:
        tables = [table for holdings in self.holdings for holding in holdings for table in holding.tables]
        return {file.stored.name for table in tables for file in table.files if file.is_copy}


SURVEY = TypeAdapter(Survey)


def _holding(contents: Contents) -> Holding:
    skipped = [found for found in contents.files if found.reason]
    examples: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for found in skipped:
        if len(examples[str(found.reason)]) < MOST_NAMED:
            examples[str(found.reason)].append((found.repo, found.path))
    counts = Counter(str(found.reason) for found in skipped)
    return Holding(contents.record, contents.tables, len(skipped) < len(contents.files), counts, examples)


def _licences(files: Iterable[Found]) -> Iterator[tuple[str, str]]:
    top_names = defaultdict(set)
    for found in files:
        root = found.location.rsplit("/", found.path.count("/") + 1)[0]
        top_names[found.repo, root].add(PurePosixPath(found.path).parts[0])
    for (repo, root), names in top_names.items():
        licence = licence_in(Path(root))
        # An archive often holds everything in one folder.
        if not licence and len(names) == 1:
            licence = licence_in(Path(root, min(names)))
        if licence:
            yield repo, licence


def _hash_of(*parts: str) -> int:
    """Unlike `key_of`, it takes names that are not UTF-8."""
    return xxhash.xxh3_64_intdigest(os.fsencode("\0".join(parts))) >> 1


def _stamps(files: dict[str, Found]) -> dict[str, int]:
    """For each file whose metadata can be trusted, a hash that changes whenever its unit would."""
    versions = {}
    for found in files.values():
        with suppress(OSError):
            if not found.reason:
                stamp = stamp_on_disk(found.location)
                versions[found.location] = stamp.version if stamp.is_settled else ""
    # Any file may be, or become, a header of one that includes others.
    everything = _hash_of(*versions, *versions.values()) if all(versions.values()) else None
    stamps = {}
    for location, version in versions.items():
        found = files[location]
        language = language_of_file(found.path)
        depends_on = everything if language and language.included_headers else 0
        if version and depends_on is not None:
            stamps[location] = _hash_of(location, version, str(depends_on), found.repo, found.path, found.language)
    return stamps


class _Files:
    """The files of a visit. Of two origins that hold one file, the later counts."""

    def __init__(self) -> None:
        self._found: dict[str, Found] = {}
        self._origins: dict[str, int] = {}
        self._are_fetched = False

    def add(self, files: list[Found], origin: int, are_fetched: bool) -> None:
        self._found |= {found.location: found for found in files}
        self._origins |= {found.location: origin for found in files}
        self._are_fetched = are_fetched

    def list_in(self, listing: ListingWriter, earlier: Listing | None, job: Job) -> list[Found]:
        """Reads those that have changed or are not staged. Returns those that are units."""
        stamps = {} if self._are_fetched else _stamps(self._found)
        known = {}
        if earlier:
            known = dict(zip(earlier.entries["stamp"].to_pylist(), earlier.entries["unit"].to_pylist(), strict=True))
        read = file_reader(self._found)
        units = []
        for rank, location in sorted((key_of(each.repo, each.path), each.location) for each in self._found.values()):
            found = self._found[location]
            stamp = stamps.get(location)
            entry = {"repo": found.repo, "path": found.path, "rank": rank, "origin": self._origins[location]}
            entry |= {"location": None if self._are_fetched else _hash_of(location), "stamp": stamp}
            unit = known.get(stamp) if stamp else None
            try:
                if unit and is_staged(job, unit):
                    listing.add(**entry, unit=unit, language=found.language, rows=0)
                else:
                    listing.add_unit(read(found), **entry)
                units.append(found)
            except Rejected as rejected:
                listing.add(**entry, reason=Reason(rejected.reason))
        return units


@contextmanager
def scratch_folder(job: Job) -> Iterator[Path]:
    """On this worker's own disk, unless the stage is on a disk itself."""
    with tempfile.TemporaryDirectory(prefix="she-", dir=None if job.folder.is_remote else job.folder.path) as folder:
        yield Path(folder).resolve()


def _still_holds(earlier: Listing, origin: Origin, job: Job, scratch: Path) -> bool:
    survey = SURVEY.validate_python(earlier.notes)
    try:
        for name in survey.copies():
            (job.stage / COPIES / name).stamp()
    except FileNotFoundError:
        return False
    return is_all_staged(job, earlier) and is_unchanged(origin, survey.signature, scratch)


def _survey(visit: Visit, job: Job, scratch: Path) -> None:
    earlier = read_listing(job, visit.key(job))
    if earlier and _still_holds(earlier, visit.origins[0], job, scratch):
        return
    holdings: list[list[Holding]] = []
    files = _Files()
    signature = ""
    for number, origin in enumerate(visit.origins):
        contents = []
        if dataset := hub.HUB_SOURCE.fullmatch(origin.source):
            record: SourceRecord = {"source": origin.source, "layout": HUB_LAYOUT, "revision": hub.commit_of(dataset)}
            contents = [Contents(record, [], [])]
        elif location := locate(origin, scratch / str(number)):
            contents = contents_of(location, job.reading_settings(visit.excluded), job.stage / COPIES)
            files.add([found for each in contents for found in each.files], number, location.downloaded)
            signature = location.signature
        holdings.append(list(map(_holding, contents)))
    listing = ListingWriter(job)
    units = files.list_in(listing, earlier, job)
    survey = Survey(holdings, [] if visit.excluded else sorted(_licences(units)), signature)
    listing.write(visit.key(job), SURVEY.dump_python(survey))


def survey_origins(visit: Visit, job: Job) -> Failure | None:
    """Leaves the visit's listing in the stage."""
    try:
        with scratch_folder(job) as scratch:
            _survey(visit, job, scratch)
    except SheError as error:
        if not visit.may_fail or isinstance(error, StoreError):
            raise
        return Failure.of(error)
    return None


def expand_glob(source: str, _: Job) -> list[Origin]:
    return origins_of(source)


EXPANDING = Step("matching", {"ExpandGlobs": expand_glob})
SURVEYING = Step("reading", {"SurveySources": survey_origins})
