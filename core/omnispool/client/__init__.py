"""The Python client. `Client` and `AsyncClient` can also be imported from `omnispool`."""

from omnispool.client.api_client import Client
from omnispool.client.async_client import AsyncClient
from omnispool.client.options import IngestionFields, JobFields
from omnispool.client.sources import is_uri

__all__ = ["AsyncClient", "Client", "IngestionFields", "JobFields", "is_uri"]
