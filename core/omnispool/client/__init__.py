"""The Python client. It is public, and is also exported as `omnispool.Client`."""

from omnispool.client.api_client import Client, is_uri

__all__ = ["Client", "is_uri"]
