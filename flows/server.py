"""A workspace's own Prefect server, on loopback, shared by all processes that use the workspace.

Each user holds a shared lock on `users.lock`. The server stops when it can take that lock for itself, so it outlives
none of them, even if they are killed. Any local user can reach loopback, so each server has a new password.
"""

import fcntl
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from flows.jobs.storage.locks import is_held
from schemas.errors import ServerFailed, SheError
from schemas.io.collector import collect_less_often

HOST = "127.0.0.1"
ANY_PORT = 0
PASSWORD_FILE = "password"
_ADDRESS_FILE = "address"
_USERS_LOCK = "users.lock"
_SERVER_LOCK = "server.lock"
_LOG_FILE = "server.log"
# Prefect reads these when it is imported.
PRIVACY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_START_SECONDS = 120


@dataclass(frozen=True)
class Server:
    address: str
    # In the form that Prefect and its UI take, NAME:SECRET.
    password: str = field(repr=False)


def _new_password(folder: Path) -> str:
    password = f"she:{secrets.token_urlsafe(32)}"
    file = folder / PASSWORD_FILE
    file.unlink(missing_ok=True)  # An old file would keep its owner and its mode.
    file.touch(mode=0o600, exist_ok=False)
    file.write_text(f"{password}\n")
    return password


def running_address(folder: Path) -> str | None:
    """The address of the server that was last started in `folder`, unless it has stopped."""
    try:
        return (folder / _ADDRESS_FILE).read_text()
    except FileNotFoundError:
        return None


def _running_server(folder: Path) -> Server:
    try:
        password = (folder / PASSWORD_FILE).read_text().strip()
    except FileNotFoundError:
        fix = "Stop the commands that use this workspace, and start them again."
        raise SheError(f"A Prefect server is running in {folder} without a password file. {fix}") from None
    except PermissionError:
        fix = "Wait for their command to end, or set PREFECT_API_URL to a server that you share."
        raise SheError(f"Another user's Prefect server is running in {folder}. {fix}") from None
    return Server((folder / _ADDRESS_FILE).read_text(), password)


def _environment(folder: Path, address: str, password: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    own = {
        "PREFECT_HOME": str(folder),
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_API_AUTH_STRING": password,
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # The default lets any web page in the user's browser call the API, and through it start programs.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address,
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    }
    return inherited | PRIVACY | own


def _listen(ports: list[int]) -> socket.socket:
    for port in ports[:-1]:
        with suppress(OSError):
            return socket.create_server((HOST, port))
    try:
        return socket.create_server((HOST, ports[-1]))
    except OSError as error:
        raise SheError(f"Cannot listen on port {ports[-1]}: {error.strerror}. Choose another with --port.") from error


def _start(folder: Path, ports: list[int]) -> subprocess.Popen[bytes]:
    with (
        _listen(ports) as listener,
        (folder / _LOG_FILE).open("wb") as log,
        (folder / _SERVER_LOCK).open("a") as alive,
    ):
        fcntl.flock(alive, fcntl.LOCK_EX)  # The server inherits the lock, and holds it for as long as it lives.
        address = f"http://{HOST}:{listener.getsockname()[1]}"
        (folder / _ADDRESS_FILE).write_text(address)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "flows.server", str(listener.fileno())],
            cwd=folder,
            env=_environment(folder, address, _new_password(folder)),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno(), alive.fileno()],
            # Ctrl-C must not reach the server, which still has to record the interrupted run.
            start_new_session=True,
        )


def wait_until_ready(address: str, folder: Path) -> None:
    import httpx

    try:  # The socket is open already, so the request waits there until the server answers.
        httpx.get(f"{address}/api/health", timeout=_START_SECONDS, trust_env=False).raise_for_status()
    except httpx.HTTPError as error:
        raise ServerFailed(f"The Prefect server did not start ({error}). See {folder / _LOG_FILE}.") from error


@contextmanager
def local_server(folder: Path, ports: list[int]) -> Iterator[Server]:
    """Yields the server, perhaps before it is ready. It listens on the first free one of `ports`."""
    folder.mkdir(exist_ok=True)
    process = None
    # NFS grants a shared lock only on a file that is open for reading, and an exclusive one only for writing.
    with (folder / _USERS_LOCK).open("a+") as users:
        fcntl.flock(users, fcntl.LOCK_SH)
        with FileLock(folder / "start.lock"):
            if not is_held(folder / _SERVER_LOCK):
                process = _start(folder, ports)
            server = _running_server(folder)
        try:
            yield server
        finally:
            with suppress(BlockingIOError, subprocess.TimeoutExpired):
                # Fails unless we are the last user. Unlocking first would let the server's own lock pass for a user.
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                fcntl.flock(users, fcntl.LOCK_UN)
                if process:
                    process.wait(30)


def _serve(listener: socket.socket) -> None:
    import uvicorn
    from prefect.server.api.server import create_app
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    # Checking the host name stops a web page from reaching the API under a name of its own.
    app = TrustedHostMiddleware(create_app(), allowed_hosts=[HOST, "localhost"])
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))
    users = open(_USERS_LOCK, "a")  # noqa: SIM115 - its lock keeps new users waiting until we are gone.

    def stop_when_unused() -> None:
        fcntl.flock(users, fcntl.LOCK_EX)
        Path(_ADDRESS_FILE).unlink(missing_ok=True)
        server.should_exit = True
        time.sleep(20)
        os._exit(1)

    threading.Thread(target=stop_when_unused, daemon=True).start()
    server.run([listener])
    os._exit(0)


if __name__ == "__main__":
    collect_less_often()
    _serve(socket.socket(fileno=int(sys.argv[1])))
