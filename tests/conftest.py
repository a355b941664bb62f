import functools
import http.server
import logging
import os
import threading

import pytest

from schemas.io import credentials
from schemas.io.collector import collect_less_often
from tests.support import MISSING_LANGUAGES


def pytest_configure():
    collect_less_often()


@pytest.fixture(autouse=True, scope="session")
def isolated_home(tmp_path_factory):
    """No test reads the developer's Prefect profile or writes to their caches."""
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    os.environ.update(PREFECT_HOME=str(home / "prefect"), HF_HOME=str(home / "huggingface"))


@pytest.fixture(autouse=True)
def plain_log():
    """The command line takes the logger over, and some tests call it in this process."""
    yield
    log = logging.getLogger("she")
    log.handlers, log.propagate = [], True
    # Later tests read the logs of the processes that they start.
    for name in ("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "PREFECT_INTERNAL_LOGGING_LEVEL"):
        os.environ.pop(name, None)
    log.setLevel(logging.NOTSET)


@pytest.fixture(autouse=True)
def forgotten_credentials(monkeypatch):
    """What one test hides must not be masked in the messages of the next."""
    monkeypatch.setattr(credentials, "_private_urls", dict(credentials._private_urls))


@pytest.fixture
def serve():
    """Starts an HTTP server on loopback, and returns its host and port."""
    servers = []

    def start(handler, **options):
        servers.append(http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(handler, **options)))
        threading.Thread(target=servers[-1].serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        return f"127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Skips the tests whose parameter `language` has no grammar for this Python."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if parameters.get("language") in MISSING_LANGUAGES:
        pytest.skip("tree-sitter-languages has no wheel")
    return (yield)
