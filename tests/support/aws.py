"""moto's imitation of AWS, on loopback."""

from contextlib import contextmanager

import boto3
from moto.server import ThreadedMotoServer


@contextmanager
def moto_server():
    """Gives its URL, and a function that makes clients for it."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        session = boto3.Session("key", "secret", region_name="us-east-1")
        yield url, lambda service: session.client(service, endpoint_url=url)
    finally:
        server.stop()
