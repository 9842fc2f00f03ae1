"""Server selection, and retries and timeouts for an unreachable, overloaded or stalled server."""

import io
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from werkzeug import Request

from humdex_client.errors import ServerNotReachedError
from humdex_client.remote import connection
from humdex_client.remote.upload import MultipartUpload

HUMDEX_HEADERS = {"Humdex-Version": "0"}
QUEUE_FULL_BODY = {"error": {"code": "queue_full", "message": "Too many hums are waiting."}}


@pytest.fixture
def closed_url(monkeypatch):
    monkeypatch.setattr(connection, "FIRST_CONTACT_TIMEOUT_S", 0)
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved_socket.getsockname()[1]}"


@pytest.fixture
def stub_server():
    """A server that sends its `responses` in order, repeats the last, and records `request_bodies`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.request_bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            status, headers, body = server.responses.pop(0) if server.responses[1:] else server.responses[0]
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.request_bodies = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_server_option_overrides_the_library_variable(run_cli, library, closed_url):
    assert "Connection refused" in run_cli("list", "--server", closed_url, exit_code=3).stderr


def test_library_option_overrides_the_server_variable(run_cli, library, closed_url, monkeypatch):
    monkeypatch.setenv("HUMDEX_SERVER", closed_url)
    assert "Bravo" in run_cli("list", "--library", library).stdout


def test_server_variable_overrides_the_library_variable(run_cli, library, closed_url, monkeypatch):
    monkeypatch.setenv("HUMDEX_SERVER", closed_url)
    assert closed_url in run_cli("list", exit_code=3).stderr


def test_library_and_server_options_are_mutually_exclusive(run_cli, library, closed_url):
    assert "not both" in run_cli("list", "--library", library, "--server", closed_url, exit_code=2).stderr


@pytest.mark.parametrize("url", ["", "ftp://127.0.0.1", "http://127.0.0.1:port", "http://me:pw@127.0.0.1"])
def test_invalid_url_is_a_usage_error(run_cli, url):
    assert "--server must be" in run_cli("list", "--server", url, exit_code=2).stderr


def test_response_without_the_version_header_is_rejected(run_cli, stub_server):
    stub_server.responses = [(200, {}, {"songs": "of another kind"})]
    assert "not answer as a humdex server" in run_cli("list", "--server", stub_server.url, exit_code=3).stderr


def test_retry_honours_retry_after_and_resends_the_whole_body(stub_server, monkeypatch):
    sleeps_s = []
    monkeypatch.setattr(connection.time, "sleep", sleeps_s.append)
    stub_server.responses = [
        (429, {"Retry-After": "61"}, QUEUE_FULL_BODY),
        (202, HUMDEX_HEADERS, {"id": "job"}),
    ]
    upload = MultipartUpload([io.BytesIO(b"la" * 300_000)], {})
    assert connection.Connection(stub_server.url).send_request("POST", "/", upload=upload) == {"id": "job"}
    assert sleeps_s == [61]
    assert stub_server.request_bodies == [b"".join(upload)] * 2


def test_retry_after_beyond_the_timeout_is_an_error(run_cli, stub_server):
    stub_server.responses = [(503, {"Retry-After": "3600"}, QUEUE_FULL_BODY)]
    assert "Too many hums" in run_cli("list", "--server", stub_server.url, exit_code=3).stderr


def test_connect_failure_has_no_unknown_outcome_warning(run_cli, closed_url):
    assert (
        "not known" not in run_cli("edit", "id", "--title", "A", "--server", closed_url, exit_code=3).stderr
    )


def test_error_after_a_lost_response_has_the_unknown_outcome_warning(run_cli, stub_server):
    disk_full_body = {"error": {"code": "disk_full", "message": "The disk is full."}}
    stub_server.responses = [(502, {}, {}), (507, HUMDEX_HEADERS, disk_full_body)]
    stderr = run_cli("reindex", "--server", stub_server.url, exit_code=1).stderr
    assert "The disk is full. An answer was lost, so it is not known" in stderr


def test_unresponsive_server_times_out(run_cli, monkeypatch):
    for name in ("SOCKET_TIMEOUT_S", "LONG_POLL_S", "FIRST_CONTACT_TIMEOUT_S"):
        monkeypatch.setattr(connection, name, 0.05)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run_cli("list", "--server", f"127.0.0.1:{listener.getsockname()[1]}", exit_code=3)
    assert "timed out" in result.stderr


def test_stalled_job_times_out(stub_server):
    stub_server.responses = [(200, HUMDEX_HEADERS, {"state": "queued"})]
    with pytest.raises(ServerNotReachedError, match="no progress"):
        connection.Connection(stub_server.url).wait_for_job("job", stall_timeout_s=0.1)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.binary(), st.text(min_size=1))
def test_multipart_upload_round_trips(content, title):
    upload = MultipartUpload([io.BytesIO(content)], {"title": title})
    body = b"".join(upload)
    request = Request.from_values(method="POST", data=body, content_type=upload.content_type)
    assert len(upload) == len(body)
    assert (request.files["audio"].read(), request.form["title"]) == (content, title)
