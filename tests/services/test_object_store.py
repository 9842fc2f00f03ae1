"""The store's client, against stub servers on loopback."""

import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from humdex.core import errors
from humdex_services.cluster.object_store import MissingObjectError, ObjectStore
from humdex_services.settings import Settings


@contextmanager
def run_stub_server(status=200):
    """Yield the URL of a server and the requests it receives. It returns `status`, or disconnects if None."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            received.append((self.path, self.headers))
            if status:
                self.send_response_only(status)
                self.send_header("ETag", '"1"')
                self.end_headers()

        do_GET = do_PUT

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


def create_store(endpoint):
    keys = {"s3_access_key": "ours", "s3_secret_key": "secret"}
    return ObjectStore(
        Settings(catalogue_url="unused", store_url="s3://bucket/a", s3_endpoint=endpoint, **keys)
    )


@pytest.mark.parametrize(
    "variable",
    [
        "AWS_ENDPOINT_URL_S3={other}",
        "AWS_PROXY_URL={other}",
        "HTTP_PROXY={other}",
        "all_proxy={other}",
        "AWS_SESSION_TOKEN=theirs",
        "AWS_SKIP_SIGNATURE=true",
        "AWS_VIRTUAL_HOSTED_STYLE_REQUEST=true",
        "AWS_SERVER_SIDE_ENCRYPTION=AES256",
        "AWS_REQUEST_PAYER=true",
    ],
)
def test_no_environment_variable_changes_a_request(monkeypatch, variable):
    for exemption in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(exemption, raising=False)
    with run_stub_server() as (store_url, received), run_stub_server() as (proxy_url, proxied):
        create_store(store_url).write_marker()
        name, value = variable.format(other=proxy_url).split("=")
        monkeypatch.setenv(name, value)
        create_store(store_url).write_marker()
    assert proxied == []
    baseline_request, changed_request = ((path, sorted(headers)) for path, headers in received)
    assert changed_request == baseline_request
    assert os.environ[name] == value


@pytest.mark.parametrize("status", [None, 429, 500, 503])
def test_a_server_error_is_an_outage(status):
    with run_stub_server(status) as (endpoint, _), pytest.raises(errors.OutageError):
        create_store(endpoint).write_marker()


def test_an_unreachable_store_is_an_outage():
    with run_stub_server() as (endpoint, _):
        store = create_store(endpoint)
    with pytest.raises(errors.OutageError):
        list(store.read_object("key"))


@pytest.mark.parametrize(
    ("status", "error_type"),
    [(400, errors.LibraryError), (403, errors.LibraryError), (404, MissingObjectError)],
)
def test_a_client_error_is_not_an_outage(status, error_type):
    with run_stub_server(status) as (endpoint, _), pytest.raises(errors.LibraryError) as raised:
        list(create_store(endpoint).read_object("key"))
    assert raised.type is error_type
