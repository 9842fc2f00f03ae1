"""A loopback proxy in front of a test's server, which drops responses."""

import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response, content = self._forward(body)
        if proxy.remaining_drops and f"{self.command} {self.path}".startswith(proxy.request_prefix):
            proxy.remaining_drops -= 1
            proxy.on_drop()
            if proxy.failure_mode == "hang up":
                return
            if proxy.failure_mode == "answer 502":
                self.send_error(502)
                return
            response, content = self._forward(body)
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name != "Connection":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PATCH = do_DELETE = do_GET

    def _forward(self, body):
        with closing(HTTPConnection("127.0.0.1", self.server.target_port, timeout=60)) as connection:
            connection.request(self.command, self.path, body, dict(self.headers))
            response = connection.getresponse()
            return response, response.read()

    def log_message(self, *_):
        pass


class _Proxy(ThreadingHTTPServer):
    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.target_port, self.remaining_drops = target_port, 0

    def drop_response(self, request_prefix, failure_mode="hang up", *, times=1, on_drop=lambda: None):
        """Drop the server's response to the next `times` requests that start with `request_prefix`.

        The proxy then calls `on_drop`, and applies `failure_mode`: "hang up", "answer 502" or "resend".
        """
        self.request_prefix, self.failure_mode = request_prefix, failure_mode
        self.remaining_drops, self.on_drop = times, on_drop


@contextmanager
def lossy_proxy(target_port):
    with _Proxy(target_port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield proxy
        proxy.shutdown()
