"""In the caller: has every source surveyed, and decides which failures the job can bear."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pipelines.dataset.job import Job, Runner, Step
from pipelines.dataset.reading.inventory import Inventory
from pipelines.dataset.reading.listings import required_listings
from pipelines.dataset.reading.surveys import EXPANDING, SURVEY, SURVEYING, Failure, Holding, Survey, Visit
from pipelines.sources.downloads import nothing_at
from pipelines.sources.lists import is_list, listed_in
from pipelines.sources.locations import Origin, is_remote, is_remote_glob, origins_of, public_name, site_of
from schemas.errors import SheError, TransientError
from schemas.io.credentials import reveal
from schemas.settings import DataSettings

log = logging.getLogger("she")

Item = TypeVar("Item")


@dataclass
class Source:
    name: str
    excluded: bool
    may_fail: bool
    origins: list[Origin] = field(default_factory=list)
    # By the places of its origins, and by the keys of their listings.
    held: dict[int, list[Holding]] = field(default_factory=dict)
    surveys: dict[str, Survey] = field(default_factory=dict)
    failure: Failure | None = None

    @property
    def holdings(self) -> list[Holding]:
        return [holding for place in sorted(self.held) for holding in self.held[place]]

    def fail(self, error: SheError) -> None:
        if not self.may_fail:
            raise error
        self.failure = Failure.of(error)


@dataclass
class _Site:
    """Origins that one worker visits, each with its source and its place among all origins."""

    sources: list[Source] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    places: list[int] = field(default_factory=list)

    @property
    def visit(self) -> Visit:
        return Visit(self.origins, self.sources[0].excluded, self.sources[0].may_fail)


def named_sources(names: Sequence[str], excluded: bool) -> list[Source]:
    """With each list replaced by its entries. What must stay out of a dataset may never fail."""
    sources: dict[str, Source] = {}
    for name in names:
        if is_list(name):
            for entry in listed_in(name):
                sources.setdefault(entry, Source(entry, excluded, may_fail=not excluded))
        else:
            sources[name] = Source(name, excluded, may_fail=False)
    return list(sources.values())


def _only_we_can_read(source: str, job: Job) -> bool:
    """Credentials never leave this process. With the stage at a URL, workers are not expected to see our disk."""
    is_on_our_disk = not is_remote(source) or source.startswith(("file:", "git+file:"))
    return reveal(source) != source or (is_on_our_disk and job.stage.is_remote)


def run_where_readable(
    runner: Runner, step: Step, items: Sequence[Item], job: Job, is_ours: Callable[[Item], bool]
) -> list[Any]:
    """The workers take the items, except those that only this machine can read."""
    ours = [is_ours(item) for item in items]
    results = {}
    for chosen, side in ((True, runner.on_this_machine()), (False, runner)):
        share = [item for item, is_here in zip(items, ours, strict=True) if is_here == chosen]
        results[chosen] = iter(side.run(step, share, job))
    return [next(results[is_here]) for is_here in ours]


def _find_origins(sources: list[Source], job: Job, runner: Runner) -> None:
    globs = [source.name for source in sources if is_remote_glob(source.name) and not source.may_fail]
    found = run_where_readable(runner, EXPANDING, globs, job, lambda name: _only_we_can_read(name, job))
    matched = {name: [Origin(*origin) for origin in origins] for name, origins in zip(globs, found, strict=True)}
    for source in sources:
        try:
            source.origins = matched[source.name] if source.name in matched else origins_of(source.name)
        except SheError as error:
            source.fail(error)


def _sites(sources: list[Source]) -> list[_Site]:
    sites: dict[object, _Site] = defaultdict(_Site)
    pairs = ((source, origin) for source in sources for origin in source.origins)
    for place, (source, origin) in enumerate(pairs):
        # What may fail is visited alone, so that it takes nothing else with it.
        site = sites[site_of(origin), source.excluded, source.may_fail and source.name]
        site.sources.append(source)
        site.origins.append(origin)
        site.places.append(place)
    return list(sites.values())


def _lack_in(source: Source, settings: DataSettings) -> SheError | None:
    if not source.holdings:
        return nothing_at(source.name)
    if any(each.record["layout"] != "code" or each.has_code for each in source.holdings):
        return None
    wanted = f"{settings.language} code" if settings.language else "code in a language that SHE reads"
    reasons = sum((Counter(each.skipped) for each in source.holdings), Counter[str]())
    if not reasons:
        return SheError(f"{source.name} holds no {wanted}, and no corpus. For a table, name its --code-column.")
    counts = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in reasons.most_common())
    example = next(found[0][1] for each in source.holdings for found in each.examples.values())
    return SheError(
        f"{source.name} holds no {wanted} but what is left out ({counts}), such as {example}. "
        "Name what you want read, or leave this source out."
    )


def _require_few_failures(sources: list[Source], most: int) -> None:
    failures = [source.failure for source in sources if source.failure]
    if len(failures) <= most:
        for failure in failures:
            log.warning("Left out a listed source. %s", failure.message)
        return
    lasting = [failure for failure in failures if not failure.is_transient]
    kind = SheError if len(lasting) > most else TransientError
    raise kind(
        f"{len(failures):,} of the listed sources failed, and data.max_failed_sources allows {most:,}. "
        f"Mend the list, or raise that setting. For one: {(lasting or failures)[0].message}"
    )


def survey_sources(sources: list[Source], job: Job, runner: Runner, inventory: Inventory) -> None:
    """Fills in the sources and the inventory. A source that is missing or empty fails."""
    _find_origins(sources, job, runner)
    sites = _sites(sources)
    visits = [site.visit for site in sites]
    failures = run_where_readable(
        runner, SURVEYING, visits, job, lambda visit: _only_we_can_read(visit.origins[0].source, job)
    )
    for site, failure in zip(sites, failures, strict=True):
        if failure:
            site.sources[0].failure = Failure(*failure)

    sites = [site for site in sites if not site.sources[0].failure]
    keys = [site.visit.key(job) for site in sites]
    for site, key, listing in zip(sites, keys, required_listings(job, keys), strict=True):
        survey = SURVEY.validate_python(listing.notes)
        for source, place, holdings in zip(site.sources, site.places, survey.holdings, strict=True):
            source.held[place] = holdings
            source.surveys[key] = survey
        inventory.add_files(key, listing, site.places, site.visit.excluded)

    for source in sources:
        if not source.failure and (lack := _lack_in(source, job.reading_settings(source.excluded))):
            source.fail(lack)
            inventory.remove(source.surveys)
        if source.failure:
            source.held.clear()
            source.surveys.clear()
            inventory.add_failure(public_name(source.name))
    _require_few_failures(sources, job.settings.max_failed_sources)
