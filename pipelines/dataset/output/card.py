"""The dataset card: a README that people read, and whose header tells `load_dataset` where the splits are."""

from collections import defaultdict

from schemas.dataset import Counts, Manifest, SourceRecord, SplitRecord
from schemas.io.markdown import table, text

_HUB_SPLITS = {"train": "train", "valid": "validation", "test": "test"}
_SPLIT_RULES = {
    "repository": "Each repository lies in one split.",
    "file": "Splits are by file, since there are too few repositories to split by.",
    "published": "The splits are the published ones, and duplicates are kept and marked.",
}
_MOST_NAMED_REPOSITORIES = 10


def _header(splits: dict[str, SplitRecord]) -> str:
    files = "".join(f"  - split: {_HUB_SPLITS[name]}\n    path: {name}/*.parquet\n" for name in splits)
    return f"---\nconfigs:\n- config_name: default\n  data_files:\n{files}---"


def _languages_section(splits: dict[str, SplitRecord]) -> list[str]:
    languages = sorted({language for split in splits.values() for language in split["languages"]})
    rows = [[language, *(split["languages"].get(language, 0) for split in splits.values())] for language in languages]
    return ["## Rows by language", table(["Language", *splits], rows)]


def _graphs_section(splits: dict[str, SplitRecord]) -> list[str]:
    headings = ["Split", "Rows", "Repositories", "Marked duplicate", "Median nodes", "Mean nodes", "Mean edges", "Cut"]
    rows = [
        [
            name,
            split["rows"],
            split["repositories"],
            split["duplicates"],
            split["median_nodes"],
            round(split["nodes"] / split["rows"]),
            round(split["edges"] / split["rows"]),
            split["cut"],
        ]
        for name, split in splits.items()
    ]
    return ["## Graphs and duplicates", table(headings, rows)]


def _rejections_section(counts: Counts) -> list[str]:
    rows = [[reason.replace("_", " "), count] for reason, count in counts["rejected"].items()]
    return [
        "## Rejections",
        "`rejected/` gives the place and the comment of each, and for a copy the row that was kept. "
        "A skipped file or folder counts once.",
        table(["Reason", "Count"], rows),
    ]


def _sources_section(sources: list[SourceRecord]) -> list[str]:
    rows = [[source["source"], source["layout"], source["revision"] or ""] for source in sources]
    paragraphs = ["## Sources", table(["Source", "Layout", "Revision"], rows)]
    for source in sources:
        if "join" in source:
            join = source["join"]
            paragraphs.append(
                f"The join with code-docstring-corpus matched {join['matched']:,} of {join['rows']:,} rows."
            )
    return paragraphs


def _licences_section(licences: dict[str, str]) -> list[str]:
    if not licences:
        return ["## Licences", "No statement of a licence was found."]
    repositories = defaultdict(list)
    for repo, licence in licences.items():
        repositories[licence].append(repo)
    rows = [
        [licence, len(names), ", ".join(names[:_MOST_NAMED_REPOSITORIES])]
        for licence, names in sorted(repositories.items())
    ]
    return [
        "## Licences",
        "These are what the repositories state, and single files may differ. `manifest.json` lists every repository "
        "that states one. `NOASSERTION` is a licence that was not recognised.",
        table(["Licence", "Repositories", "Such as"], rows),
    ]


def dataset_card(manifest: Manifest) -> str:
    counts = manifest["counts"]
    splits = {name: split for name, split in manifest["splits"].items() if split["rows"]}
    paragraphs = [
        _header(splits),
        f"# Functions and summaries: {text(manifest['series'])}",
        f"{counts['kept']:,} functions were kept of {counts['read']:,} read. {_SPLIT_RULES[manifest['split_by']]}",
        *_languages_section(splits),
        *_graphs_section(splits),
        *_rejections_section(counts),
        *_sources_section(manifest["sources"]),
        *_licences_section(manifest.get("licences", {})),
    ]
    return "\n\n".join(paragraphs) + "\n"
