"""The dataset card: a README that people read, and whose header tells `load_dataset` where the splits are."""

from schemas.dataset import Manifest
from schemas.io.markdown import table, text

_HUB_SPLITS = {"train": "train", "valid": "validation", "test": "test"}
_SPLIT_RULES = {
    "repository": "Each repository lies in one split.",
    "file": "Splits are by file, since there are too few repositories to split by.",
    "published": "The splits are the published ones, and duplicates are kept and marked.",
}


def dataset_card(manifest: Manifest) -> str:
    counts = manifest["counts"]
    splits = {name: split for name, split in manifest["splits"].items() if split["rows"]}
    languages = sorted({language for split in splits.values() for language in split["languages"]})
    sections = [
        "---\nconfigs:\n- config_name: default\n  data_files:\n"
        + "".join(f"  - split: {_HUB_SPLITS[name]}\n    path: {name}/*.parquet\n" for name in splits)
        + "---",
        f"# Functions and summaries: {text(manifest['series'])}",
        f"{counts['kept']:,} functions were kept of {counts['read']:,} read. {_SPLIT_RULES[manifest['split_by']]}",
        "## Rows by language",
        table(
            ["Language", *splits],
            [[language, *(split["languages"].get(language, 0) for split in splits.values())] for language in languages],
        ),
        "## Graphs and duplicates",
        table(
            ["Split", "Rows", "Repositories", "Marked duplicate", "Median nodes", "Mean nodes", "Mean edges", "Cut"],
            [
                [
                    *(name, s["rows"], s["repositories"], s["duplicates"], s["median_nodes"]),
                    *(round(s["nodes"] / s["rows"]), round(s["edges"] / s["rows"]), s["cut"]),
                ]
                for name, s in splits.items()
            ],
        ),
        "## Rejections",
        "`rejected/` gives the place of each. A skipped file or folder counts once.",
        table(["Reason", "Count"], [[reason.replace("_", " "), n] for reason, n in counts["rejected"].items()]),
        "## Sources",
        table(
            ["Source", "Layout", "Revision"],
            [[each["source"], each["layout"], each["revision"] or ""] for each in manifest["sources"]],
        ),
        *(
            f"The join with code-docstring-corpus matched {join['matched']:,} of {join['rows']:,} rows."
            for each in manifest["sources"]
            if (join := each.get("join"))
        ),
    ]
    return "\n\n".join(sections) + "\n"
