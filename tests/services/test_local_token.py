"""A client on the server's machine searches without HUMDEX_TOKEN, and no other client can."""

import stat
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests
from platformdirs import user_state_path
from services.stack import ServerStack, wait_until

from humdex import HumdexError
from humdex_client.remote.library import RemoteLibrary
from humdex_services.network import is_port_free


@contextmanager
def record_authorization(port=0):
    """Run a server that is not humdex. Yield its port, and the `Authorization` header of each request."""
    headers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            headers.append(self.headers["Authorization"])
            self.send_error(404)

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port, headers
        finally:
            server.shutdown()


def list_songs(url, token=""):
    with RemoteLibrary(url, token) as library:
        return library.songs()


def find_token_files(stack):
    return list(user_state_path("humdex").glob(f"servers/*_{stack.settings.port}"))


@pytest.mark.parametrize("path", ["/v1/songs", "/v1/songs/any/clip", "/metrics"])
def test_a_request_from_loopback_needs_a_token(stack, path):
    """A proxy that adds no header sends exactly this request."""
    assert requests.get(stack.url + path, timeout=10).status_code == 401


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_client_of_the_same_user_can_search_but_not_write(stack, host):
    with RemoteLibrary(f"http://{host}:{stack.settings.port}") as library:
        assert library.songs("Ode to Joy")
        assert not library.has_write_access()


def test_another_users_client_is_refused(stack, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(HumdexError, match=r"needs a token\. Set HUMDEX_TOKEN"):
        list_songs(stack.url)


def test_a_wrong_token_is_not_replaced(stack):
    with pytest.raises(HumdexError, match="not one of this server's"):
        list_songs(stack.url, "wrong")


def test_the_token_file_is_private(stack):
    [path] = find_token_files(stack)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_server_on_another_port_gets_no_token(stack):
    with record_authorization() as (port, headers), pytest.raises(HumdexError, match="HTTP 404"):
        list_songs(f"http://127.0.0.1:{port}")
    assert headers == [None]


def test_a_server_on_the_port_of_a_killed_one_gets_no_token(tmp_path):
    with ServerStack(tmp_path, services=["redis", "api"], api_processes=1) as stack:
        assert list_songs(stack.url) == []
    assert find_token_files(stack)
    wait_until(lambda: is_port_free("127.0.0.1", stack.settings.port))
    with record_authorization(stack.settings.port) as (_, headers), pytest.raises(HumdexError, match="404"):
        list_songs(stack.url)
    assert headers == [None]
