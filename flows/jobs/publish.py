import fsspec

from flows.jobs.workspace import Run
from schemas.credentials import reveal, scrub
from schemas.errors import SheError, TransientError

_LAST = "run.json"


def publish(run: Run, url: str) -> str:
    """Copies the run to `url/ID`. Object stores cannot rename a folder, so `run.json` goes last and marks it whole."""
    try:
        filesystem, root = fsspec.url_to_fs(reveal(url))
        target = f"{root.rstrip('/')}/{run.id}"
        if not filesystem.exists(f"{target}/{_LAST}"):
            files = [file.relative_to(run.path) for file in run.path.rglob("[!.]*") if file.is_file()]
            for file in sorted(files, key=lambda file: str(file) == _LAST):
                filesystem.makedirs(f"{target}/{file.as_posix()}".rpartition("/")[0], exist_ok=True)
                filesystem.put_file(str(run.path / file), f"{target}/{file.as_posix()}")
    except (ImportError, ValueError, NotImplementedError) as error:
        raise SheError(f"Cannot publish to {url}: {scrub(error) or 'it is read-only'}") from None
    except Exception as error:  # Each file system has its own errors, and they may quote credentials.
        raise TransientError(
            f"Publishing to {url} failed, and the run is safe in the workspace: {scrub(error)}"
        ) from None
    return f"{url.rstrip('/')}/{run.id}"
