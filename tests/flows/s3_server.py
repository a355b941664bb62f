"""moto's S3 on loopback, with the faults of a real store."""

import logging
import os
import threading
from contextlib import contextmanager

import fsspec
import pytest
from moto.s3.models import s3_backends
from moto.server import DomainDispatcherApplication, create_backend_app
from s3fs import S3FileSystem
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from pipelines.store import forget_connections

KEY = "dummy-key-id"
SECRET = "dummy-secret-key"


class Store:
    """A WSGI application. A test sets its attributes to make it misbehave."""

    def __init__(self):
        self._moto = DomainDispatcherApplication(create_backend_app)
        # moto checks a condition and then writes, where S3 does both in one step.
        self._one_at_a_time = threading.Lock()
        self.behave()

    def behave(self):
        # The method and the path of each request.
        self.requests = []
        self.fails_every = 0
        self.failures = 0
        self.ignored_headers = ()
        # Sees each request first, and may give the answer.
        self.intercept = lambda request: None

    def __call__(self, environment, start_response):
        request = Request(environment, shallow=True)
        with self._one_at_a_time:
            self.requests.append((request.method, request.path))
            for header in self.ignored_headers:
                environment.pop(f"HTTP_{header.upper().replace('-', '_')}", None)
            response = self.intercept(request) or self._answer(environment)
        return response(environment, start_response)

    def _answer(self, environment):
        fails = self.fails_every and len(self.requests) % self.fails_every == 0
        self.failures += fails
        # Every second failure comes after the request was carried out.
        if fails and self.failures % 2:
            return error(500, "InternalError")
        response = Response.from_app(self._moto, environment, buffered=True)
        return error(500, "InternalError") if fails else response


def error(status, code):
    return Response(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status)


@contextmanager
def serving():
    """Yields the store and a client. It is the only place where any client of this process or its children looks."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    store = Store()
    server = make_server("127.0.0.1", 0, store, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        try:
            _forget_clients()
            yield store, fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
        finally:
            _forget_clients()
            server.shutdown()
            # moto keeps its buckets in the process, and not in the server.
            for regions in s3_backends.values():
                regions.reset()


def _forget_clients():
    forget_connections()
    S3FileSystem.clear_instance_cache()
