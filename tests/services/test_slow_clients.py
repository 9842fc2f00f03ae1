"""Clients that stall or trickle, against a real API."""

import select
import socket
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import pytest
import requests
from services.stack import ServerStack, wait_until

STALL_S = 1
PART_HEADER = b'--cut\r\nContent-Disposition: form-data; name="audio"; filename="a.wav"\r\n\r\n'
OPENAPI_REQUEST = b"GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n"
CLOSING_BOUNDARY = b"\r\n--cut--\r\n"


@pytest.fixture(scope="module")
def api_stack(private_environment, tmp_path_factory):
    settings = {"services": ["redis", "api"], "api_processes": 1, "stall_s": STALL_S, "open_search": True}
    with ServerStack(tmp_path_factory.mktemp("api_stack"), **settings) as stack:
        yield stack
        assert "Traceback" not in stack.get_log("api")


def build_upload_prefix(path, token=None, size_bytes=10**6):
    """Return a multipart POST to `path`, up to the content of its file of `size_bytes` bytes."""
    lines = [
        f"POST {path} HTTP/1.1",
        "Host: localhost",
        "Content-Type: multipart/form-data; boundary=cut",
        f"Content-Length: {len(PART_HEADER) + size_bytes + len(CLOSING_BOUNDARY)}",
        *([f"Authorization: Bearer {token}"] if token else []),
    ]
    return "\r\n".join([*lines, "", ""]).encode() + PART_HEADER


def build_request_prefixes(stack):
    """Return, by name, the bytes that each kind of slow client sends before it stalls."""
    return {
        "nothing": b"",
        "header": b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nX-Slow: ",
        "second request": b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\nGET /",
        "song": build_upload_prefix("/v1/songs", stack.token),
        "refused song": build_upload_prefix("/v1/songs"),
        "hum": build_upload_prefix("/v1/queries"),
        "never closes": b"GET /healthz HTTP/1.0\r\n\r\n",
    }


def open_client(stack, prefix):
    """Return a socket to the API, on which the bytes `prefix` have been sent."""
    client = socket.create_connection(("127.0.0.1", stack.settings.port), timeout=20)
    client.sendall(prefix)
    return client


def is_disconnected(client, trickled_bytes):
    """Send `trickled_bytes`, and return whether the server has closed the socket `client`."""
    try:
        client.sendall(trickled_bytes)
        return bool(select.select([client], [], [], 0)[0]) and not client.recv(2**16)
    except ConnectionError:
        return True


@pytest.mark.parametrize("trickled_bytes", [b"", b"a"], ids=["stalled", "trickling"])
def test_slow_request_is_disconnected(api_stack, trickled_bytes):
    with ExitStack() as exit_stack:
        open_clients = {
            kind: exit_stack.enter_context(open_client(api_stack, prefix))
            for kind, prefix in build_request_prefixes(api_stack).items()
        }

        def has_no_open_clients():
            for kind in [
                kind for kind in open_clients if is_disconnected(open_clients[kind], trickled_bytes)
            ]:
                del open_clients[kind]
            return not open_clients

        wait_until(has_no_open_clients, 20)


def test_client_that_reads_no_response_is_disconnected(api_stack):
    with open_client(api_stack, OPENAPI_REQUEST * 1000) as client:

        def is_send_refused():
            with suppress(ConnectionError):
                client.sendall(OPENAPI_REQUEST)
                return False
            return True

        wait_until(is_send_refused, 30)


def test_kept_alive_connection_starts_each_request_without_lag(api_stack):
    with closing(HTTPConnection("127.0.0.1", api_stack.settings.port, timeout=20)) as connection:
        for _ in range(6):
            connection.putrequest("POST", "/v1/check")
            connection.putheader("Authorization", f"Bearer {api_stack.token}")
            connection.putheader("Content-Length", "2")
            connection.endheaders()
            time.sleep(STALL_S / 3)
            connection.send(b"{}")
            with connection.getresponse() as response:
                assert (response.status, response.will_close) == (202, False)
                response.read()


def test_upload_above_the_minimum_rate_may_exceed_the_stall_timeout(api_stack):
    chunk, chunk_count = bytes(500), 30
    with open_client(
        api_stack, build_upload_prefix("/v1/songs", api_stack.token, len(chunk) * chunk_count)
    ) as client:
        for _ in range(chunk_count):
            time.sleep(2.5 * STALL_S / chunk_count)
            client.sendall(chunk)
        client.sendall(CLOSING_BOUNDARY)
        assert client.recv(100).startswith(b"HTTP/1.1 202")


def test_responses_read_after_a_delay_are_complete(api_stack):
    document, request_count = requests.get(f"{api_stack.url}/openapi.json", timeout=20).content, 300
    with open_client(api_stack, OPENAPI_REQUEST * request_count + b"GET /healthz HTTP/1.0\r\n\r\n") as client:
        time.sleep(STALL_S / 4)
        assert b"".join(iter(lambda: client.recv(2**16), b"")).count(document) == request_count


def test_api_responds_while_stalled_clients_exceed_the_connection_limit(tmp_path):
    settings = {"services": ["redis", "api"], "api_processes": 1, "api_threads": 6, "stall_s": 3600}
    with ServerStack(tmp_path, open_search=True, **settings) as stack, ExitStack() as exit_stack:
        prefixes = list(build_request_prefixes(stack).values())
        files = {"audio": ("a.wav", b"sound")}
        for client_count in (260, 500):
            for index in range(client_count):
                exit_stack.enter_context(open_client(stack, prefixes[index % len(prefixes)]))
            responses = [
                requests.get(f"{stack.url}/healthz", timeout=20),
                requests.post(f"{stack.url}/v1/queries", files=files, timeout=20),
                requests.post(f"{stack.url}/v1/songs", files=files, headers=stack.auth, timeout=20),
            ]
            assert [response.status_code for response in responses] == [200, 202, 202]
        assert stack.get_log("api") == ""
