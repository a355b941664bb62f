"""How a pretrained model is named: `hf:OWNER/NAME` on the Hugging Face Hub, or `hf:/FOLDER` on this machine."""

import os
from importlib.util import find_spec
from pathlib import Path

from schemas.errors import SheError

HUB_PREFIX = "hf:"
# What the extra `hub` installs.
HUB_LIBRARIES = ("transformers", "peft")


def is_hub_name(name: str) -> bool:
    return name.startswith(HUB_PREFIX)


def full_name(name: str) -> str:
    """A folder, with or without `hf:`, gets a name that means the same from anywhere. Other names stay as they are."""
    location = name.removeprefix(HUB_PREFIX)
    looks_like_path = location.startswith((".", "/", "~"))
    could_be_path = is_hub_name(name) or "/" in location
    if looks_like_path or (could_be_path and Path(location, "config.json").is_file()):
        return HUB_PREFIX + os.path.abspath(os.path.expanduser(location))
    return name


def folder_named(name: str) -> Path | None:
    """The folder of a full name. None, for a model on the Hub."""
    location = Path(name.removeprefix(HUB_PREFIX))
    return location if location.is_absolute() else None


def require_hub_extra() -> None:
    if not all(map(find_spec, HUB_LIBRARIES)):
        raise SheError("Pretrained models need SHE's extra `hub`. In SHE's folder, run: pip install '.[hub]'")
