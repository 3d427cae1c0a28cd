"""A real HTTP server on loopback, whose answers a test scripts."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        address = urlsplit(self.path)
        self.route, self.query = unquote(address.path), dict(parse_qsl(address.query))
        self.body = json.loads(
            self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null"
        )
        self.server.seen.append((self.route, dict(self.headers), self.body))
        with suppress(ConnectionError):
            self.server.answer(self)

    do_HEAD = do_POST = do_GET  # noqa: N815

    def send(self, body=b"", status=200, headers=(), cut_at=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:cut_at])
        if cut_at is not None:
            self.drop()

    def send_file(self, content, headers=(), cut_at=None):
        """Honours a range."""
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        span = (
            {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"} if start else {}
        )
        self.send(
            content[start:],
            416 if start >= len(content) else 206 if start else 200,
            span | dict(headers),
            cut_at,
        )

    def drop(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """A client that a test kills resets its connections."""


@contextmanager
def serving(answer):
    with Server(("127.0.0.1", 0), Request) as server:
        server.answer, server.seen, server.url = (
            answer,
            [],
            f"http://127.0.0.1:{server.server_port}",
        )
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def in_turn(*answers):
    """Each request gets the next answer; the last one stays."""
    waiting = list(answers)
    return lambda request: (waiting.pop(0) if len(waiting) > 1 else waiting[0])(request)


def closed_address():
    with serving(None) as server:
        return server.url
