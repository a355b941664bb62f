"""The models that come with SHE. Each is an export in `she_model/shipped/`, and its folder's name is its name."""

import shutil
from pathlib import Path

import she_model

BASE = "base"
SHIPPED = Path(she_model.__file__).with_name("shipped")
_WEIGHTS = "model.safetensors"


def shipped_models() -> dict[str, Path]:
    """Each model's folder, by its name."""
    return {weights.parent.name: weights.parent for weights in sorted(SHIPPED.glob(f"*/{_WEIGHTS}"))}


def shipped_folder(reference: str) -> Path | None:
    """The shipped model that a user means by this name, unless they have a model in a folder of the same name."""
    folder = shipped_models().get(reference)
    return None if folder is None or Path(reference, _WEIGHTS).exists() else folder


def copy_contents(source: Path, target: Path) -> None:
    """Copies a model's files without their permissions, since an installed package may be read-only."""
    for file in source.rglob("*"):
        if file.is_file():
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
