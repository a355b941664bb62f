"""Connects Prefect to the user's server, or else to the workspace's own, and explains its failures."""

import flows.telemetry  # noqa: F401  # isort: skip

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.schemas import filters
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_CLIENT_MAX_RETRIES,
    PREFECT_UI_URL,
    temporary_settings,
)

from flows.jobs.workspace import Workspace
from flows.server import HOST, local_server, running_address, wait_until_ready
from schemas.errors import FULL_DISK_FIX, ServerFailed, SheError
from schemas.io.credentials import scrub, without_credentials

_RECORDING_SECONDS = 10
_FULL_DISK_BYTES = 10_000_000


def configured_server() -> str:
    """The address of the user's own server, if they have one, fit to be shown."""
    return without_credentials(PREFECT_API_URL.value() or "")


def uses_own_server(workspace: Workspace) -> bool:
    """Whether Prefect is now talking to the workspace's own server."""
    address = running_address(workspace.server_path)
    return address is not None and PREFECT_API_URL.value() == f"{address}/api"


def why_server_is_silent() -> str | None:
    """None if the server answers. It asks through a new client, which has never connected and so does not retry."""
    with get_client(sync_client=True) as client:
        error = client.api_healthcheck()
    return None if error is None else scrub(error)


def _bypass_proxy_on_loopback() -> None:
    hosts = os.environ.get("no_proxy", os.environ.get("NO_PROXY"))
    os.environ["no_proxy"] = f"{hosts},{HOST}" if hosts else HOST


@contextmanager
def _own_server(workspace: Workspace, ports: list[int], meanwhile: Callable[[Workspace], None]) -> Iterator[None]:
    with local_server(workspace.server_path, ports) as server:
        _bypass_proxy_on_loopback()
        # Nobody would start this server again, so the usual minute of retries for each request would be in vain.
        settings: dict[Any, Any] = {
            PREFECT_API_URL: f"{server.address}/api",
            PREFECT_API_AUTH_STRING: server.password,
            PREFECT_UI_URL: server.address,
            PREFECT_CLIENT_MAX_RETRIES: 1,
        }
        try:
            with temporary_settings(settings):
                meanwhile(workspace)
                wait_until_ready(server.address, workspace.server_path)
                yield
        except ServerFailed as error:
            if shutil.disk_usage(workspace.path).free < _FULL_DISK_BYTES:
                raise ServerFailed(f"The disk of {workspace.path} is full. {FULL_DISK_FIX}") from error
            raise


def _require_admission(where: str) -> None:
    """Prefect's health check needs no password, so this asks for a page that does."""
    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except Exception as error:
        if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (401, 403):
            fix = "Set PREFECT_API_AUTH_STRING to its password, or PREFECT_API_KEY for Prefect Cloud."
            raise SheError(f"The Prefect server at {where} refuses you. {fix}") from error
        fix = "Start it, or unset PREFECT_API_URL."
        raise SheError(f"The Prefect server at {where} does not answer ({scrub(error)}). {fix}") from error


@contextmanager
def prefect_server(
    workspace: Workspace, ports: list[int], meanwhile: Callable[[Workspace], None] = lambda _: None
) -> Iterator[str]:
    """Yields the address of the UI. `meanwhile` is called while the workspace's own server starts."""
    where = configured_server()
    if where:
        _require_admission(where)
    with nullcontext() if where else _own_server(workspace, ports, meanwhile):
        try:
            yield without_credentials(PREFECT_UI_URL.value() or "")
        except Exception as error:
            again = "Run the command again: finished work is kept."
            silence = None if isinstance(error, SheError) else why_server_is_silent()
            if silence:
                raise ServerFailed(f"The Prefect server was lost ({silence}). {again}") from error
            if isinstance(error, httpx.HTTPError):
                raise ServerFailed(f"The Prefect server failed ({scrub(error)}). {again}") from error
            raise
        finally:  # Logs and events are sent from threads, which must finish while the server is there.
            if not why_server_is_silent():
                APILogWorker.drain_all(_RECORDING_SECONDS)
                EventsWorker.drain_all(_RECORDING_SECONDS)


def wait_for_task_records(flow_run_id: UUID, expected: int) -> None:
    """Task runs reach the server as events, some time after the flow has ended."""
    of_this_flow = filters.FlowRunFilter(id=filters.FlowRunFilterId(any_=[flow_run_id]))
    deadline = time.monotonic() + _RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            states = [each.state for each in client.read_task_runs(flow_run_filter=of_this_flow)]
            final = [state for state in states if state and state.is_final()]
            if len(final) == expected or any(not state.is_completed() for state in final):
                return
            time.sleep(0.1)
