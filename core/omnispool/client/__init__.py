"""The Python client. It is public, and is also exported as `omnispool.Client`."""

from omnispool.client.api_client import Client
from omnispool.client.api_client import is_uri

__all__ = ["Client", "is_uri"]
