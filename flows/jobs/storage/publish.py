"""Copies finished runs to a folder or an fsspec URL."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from flows.jobs.workspace import Run
from schemas.errors import SheError, TransientError
from schemas.io.credentials import reveal, scrub
from schemas.io.folders import make_private_folder

# These have buckets in place of folders, and asking them for a folder would create its bucket.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "abfss", "az", "oci", "oss"}


def _is_object_store(url: str) -> bool:
    protocol, _ = fsspec.core.split_protocol(url.rpartition("::")[2])
    return protocol in _OBJECT_STORES


@contextmanager
def _opened(url: str, failure: str) -> Iterator[tuple[Any, str]]:
    """Yields the file system and the path in it. `failure` begins the message of an error that may pass."""
    try:
        # A cached instance would remember a bucket that is gone.
        yield fsspec.url_to_fs(reveal(url), skip_instance_cache=True)
    except SheError:
        raise
    except (ImportError, ValueError, NotImplementedError) as error:
        raise SheError(f"Cannot publish to {url}: {scrub(error) or 'it is read-only'}") from None
    except Exception as error:  # Each file system has its own errors, and they may quote credentials.
        raise TransientError(f"{failure}: {scrub(error)}") from None


def _require_bucket(filesystem: Any, root: str, url: str) -> None:
    bucket = root.partition("/")[0]
    try:
        filesystem.info(bucket)
    except FileNotFoundError:
        raise SheError(f"Cannot publish to {url}: there is no bucket {bucket}. Check its name, or create it.") from None
    except PermissionError:
        raise SheError(f"Cannot publish to {url}: the bucket {bucket} refuses you. Check its name and keys.") from None


def _require_writable(folder: Path) -> None:
    nearest = next(each for each in [folder, *folder.parents] if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise SheError(f"Cannot publish to {folder}: {nearest} is not a folder that you can write to. Name another.")


def check_destination(url: str | None) -> None:
    """Fails now, rather than after training, if runs cannot be published to `url`. It writes nothing."""
    if not url:
        return
    with _opened(url, f"Cannot reach {url} to publish there") as (filesystem, root):
        if _is_object_store(url):
            _require_bucket(filesystem, root, url)
        elif isinstance(filesystem, LocalFileSystem):
            _require_writable(Path(root))


def _is_up_to_date(filesystem: Any, target: str, run: Run) -> bool:
    """A run that was scored or reported again has another report."""
    if not filesystem.exists(f"{target}/{run.record_path.name}"):
        return False
    page = run.results().page_path
    published: bytes = filesystem.cat_file(f"{target}/{page.name}")
    return published == page.read_bytes()


def _copy_run(run: Run, filesystem: Any, target: str, has_folders: bool) -> None:
    """Object stores cannot rename a folder, so the run's record goes last and marks the copy as whole."""
    marker = f"{target}/{run.record_path.name}"
    if filesystem.exists(marker):
        filesystem.rm_file(marker)
    others = [file for file in run.path.rglob("[!.]*") if file.is_file() and file != run.record_path]
    for file in [*others, run.record_path]:
        copy = f"{target}/{file.relative_to(run.path).as_posix()}"
        if has_folders:
            filesystem.makedirs(posixpath.dirname(copy), exist_ok=True)
        filesystem.put_file(str(file), copy)


def publish(run: Run, url: str) -> str:
    """Copies the run to `url/ID`, unless it is there as it is. Returns that address."""
    check_destination(url)
    run.fetch()
    with _opened(url, f"Publishing to {url} failed, and the run is safe in the workspace") as (filesystem, root):
        if isinstance(filesystem, LocalFileSystem):
            make_private_folder(Path(root))
        target = f"{root.rstrip('/')}/{run.id}"
        if not _is_up_to_date(filesystem, target, run):
            _copy_run(run, filesystem, target, has_folders=not _is_object_store(url))
    return f"{url.rstrip('/')}/{run.id}"
