"""Settings from a preset, a TOML file and `key=value` pairs, and back to TOML."""

import tomllib
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from schemas.errors import SheError
from schemas.settings import FIELDS, Settings, flatten


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SheError(f"Cannot read the settings in {path}: {error.strerror}.") from error
    except ValueError as error:
        raise SheError(f"{path} is not valid TOML in UTF-8: {error}.") from error


def read_config(path: Path) -> dict[str, Any]:
    """The file's values under dotted keys. Beside the settings, it may name a `preset`."""
    return flatten(read_toml(path))


def _parse_value(key: str, text: str) -> Any:
    """The text as a TOML value, unless the setting takes text. What cannot be read is left for validation to name."""
    kind = type(FIELDS[key].default) if key in FIELDS else str
    if kind is str:
        return text
    literal = text.lower() if kind is bool else text
    try:
        return tomllib.loads(f"value = {literal}")["value"]
    except ValueError:
        return text


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """The changes that `--set` was given, such as `search.beam=5`."""
    changes: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise SheError(f"--set takes key=value, as in search.beam=5, not {assignment}.")
        changes[key] = _parse_value(key, text)
    return changes


def to_toml(settings: Settings) -> str:
    import tomlkit

    return tomlkit.dumps(asdict(settings))
