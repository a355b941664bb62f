import logging
import os
import random
import threading

import fsspec
import pytest


class Bucket:
    """A bucket in moto's imitation of S3. It notes each request, and fails `failing_share` of them."""

    url = "s3://bucket"

    def __init__(self, application):
        self._application = application
        self._draw = random.Random(0)
        self.failing_share = 0
        self.failures = 0
        self.requests = []
        self.before_request = lambda method, path: None

    def __call__(self, request, respond):
        self.before_request(request["REQUEST_METHOD"], request["PATH_INFO"])
        self.requests.append((request["REQUEST_METHOD"], request["PATH_INFO"]))
        if self._draw.random() >= self.failing_share:
            return self._application(request, respond)
        self.failures += 1
        request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        respond("500 Internal Server Error", [("Content-Type", "application/xml")])
        return [b"<Error><Code>InternalError</Code><Message>Try again.</Message></Error>"]

    def put(self, folder, name):
        for file in (file for file in folder.rglob("*") if file.is_file()):
            self.files.pipe_file(f"bucket/{name}/{file.relative_to(folder)}", file.read_bytes())
        return f"{self.url}/{name}"


@pytest.fixture
def bucket(monkeypatch):
    """It is on loopback, which is the only place that any client here may look."""
    from moto.s3.models import s3_backends
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    bucket = Bucket(create_backend_app("s3"))
    server = make_server("127.0.0.1", 0, bucket, threaded=True)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    bucket.files = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
    bucket.files.mkdir("bucket")
    yield bucket
    server.shutdown()
    for regions in s3_backends.values():
        regions.reset()
