"""Requests that are begun and not finished."""

import socket
from contextlib import contextmanager

import httpx

FORM_START = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\n'
# A route, its content type, and how its body starts.
FORM = ("POST /v1/jobs", "multipart/form-data; boundary=b", FORM_START)


@contextmanager
def stalled(url, key, kind, sent_bytes, declared_bytes):
    """A connection that has sent part of a request's body."""
    route, content_type, start = kind
    head = (
        f"{route} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {key}\r\n"
        f"Content-Type: {content_type}\r\nContent-Length: {declared_bytes}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30) as connection:
        connection.sendall(head.encode() + start + bytes(sent_bytes))
        yield connection
