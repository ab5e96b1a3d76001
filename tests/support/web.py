"""A small HTTP server on loopback, to serve inputs and receive webhooks."""

import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.received.append(request := Received(self.path, headers, body))
        status, reply_headers, content = self.server.respond(request)
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in reply_headers.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [content] if isinstance(content, bytes) else content:
                self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = do_HEAD = do_DELETE = answer

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def web_server(respond=lambda request: (200, {}, b""), host="127.0.0.1", tls=None):
    """`respond` gives a status, headers, and a body of bytes or of chunks."""
    with Server((host, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.respond, server.received = respond, []
        server.url = f"http://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
