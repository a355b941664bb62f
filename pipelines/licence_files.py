"""Reads the licence that a folder states, in a licence file or in a package's manifest."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

from identify.identify import license_id
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

# SPDX's word for a licence that is stated, but not recognised.
UNRECOGNISED = "NOASSERTION"
_MAX_BYTES = 200_000
_TITLE_CHARACTERS = 300
# LICENSE, LICENCE.txt, LICENSE-MIT, MIT-LICENSE, COPYING.LESSER or UNLICENSE, but not license.py
_LICENCE_FILE = re.compile(r"(\w+-|un)?(licen[sc]e|copying)(-[\w.-]+|\.(txt|md|rst|lesser|mit|bsd|apache2?))?", re.I)
# SPDX-License-Identifier: MIT
_SPDX_TAG = re.compile(r"SPDX-License-Identifier:(.*)")
# Apache's often comes without its appendix, and then fails the comparison of texts. Mulan's is not among those texts.
_TITLES = {
    # Apache License, Version 2.0
    "Apache-2.0": re.compile(r"Apache License,?\s+Version 2\.0"),
    # 木兰宽松许可证, 第2版
    "MulanPSL-2.0": re.compile(r"木兰宽松许可证\W+第2版|Mulan Permissive Software License\W+Version 2"),
}


def spdx_expression(statement: object) -> str | None:
    """`mit or apache-2.0` gives `MIT OR Apache-2.0`. Whatever is no SPDX expression gives None."""
    if not isinstance(statement, str):
        return None
    try:
        # Older crates write MIT/Apache-2.0.
        return str(canonicalize_license_expression(statement.replace("/", " OR ")))
    except InvalidLicenseExpression:
        return None


def _value_at(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _in_toml(text: str) -> object:
    document = tomllib.loads(text)
    return (
        _value_at(document, "project", "license", "text")
        or _value_at(document, "project", "license")
        or _value_at(document, "tool", "poetry", "license")
        or _value_at(document, "workspace", "package", "license")
        or _value_at(document, "package", "license")
    )


def _in_json(text: str) -> object:
    statement = _value_at(json.loads(text), "license")
    # In Composer, a list is a choice.
    return " OR ".join(map(str, statement)) if isinstance(statement, list) else statement


def _in_headers(text: str) -> object:
    headers = HeaderParser().parsestr(text)
    return headers["License-Expression"] or headers["License"]


_MANIFESTS: dict[str, Callable[[str], object]] = {
    "pyproject.toml": _in_toml,
    "PKG-INFO": _in_headers,
    "METADATA": _in_headers,
    "Cargo.toml": _in_toml,
    "composer.json": _in_json,
    "package.json": _in_json,
}


def may_state_licence(file_name: str) -> bool:
    return file_name in _MANIFESTS or _LICENCE_FILE.fullmatch(file_name) is not None


def _candidates(folder: Path) -> Iterator[Path]:
    """Links are not followed. Wheels and jars keep these files in folders of their own."""
    for pattern in ("*", "*.dist-info/*", "*.dist-info/licenses/*", "META-INF/*"):
        for file in sorted(folder.glob(pattern)):
            if not may_state_licence(file.name) or not file.is_file():
                continue
            is_linked = file.resolve() != folder.resolve() / file.relative_to(folder)
            if not is_linked and file.stat().st_size <= _MAX_BYTES:
                yield file


def _declared_in(manifest: Path) -> str | None:
    try:
        return spdx_expression(_MANIFESTS[manifest.name](manifest.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, RecursionError):
        return None


def _recognised_in(licence_file: Path) -> str:
    try:
        text = licence_file.read_text(encoding="utf-8")
    except (OSError, UnicodeError):
        return UNRECOGNISED
    title = text.lstrip()[:_TITLE_CHARACTERS]
    tag = _SPDX_TAG.search(title)
    if tag:
        return spdx_expression(tag[1]) or UNRECOGNISED
    for licence, pattern in _TITLES.items():
        if pattern.match(title):
            return licence
    return license_id(str(licence_file)) or UNRECOGNISED


def all_of(expressions: set[str]) -> str:
    """One expression that demands each of these, or UNRECOGNISED if any of them is."""
    if UNRECOGNISED in expressions:
        return UNRECOGNISED
    if len(expressions) == 1:
        return min(expressions)
    return " AND ".join(f"({each})" if " OR " in each else each for each in sorted(expressions))


def licence_in(folder: Path) -> str | None:
    """An SPDX expression, UNRECOGNISED, or None where the folder states no licence."""
    files = list(_candidates(folder))
    in_texts = {_recognised_in(file) for file in files if file.name not in _MANIFESTS}
    recognised = in_texts - {UNRECOGNISED}
    for manifest in files:
        declared = _declared_in(manifest) if manifest.name in _MANIFESTS else None
        # Only a manifest can say that two texts are a choice. But it may hold a tool's default, which a text overrules.
        if declared and all(licence in declared for licence in recognised):
            return declared
    return all_of(in_texts) if in_texts else None
