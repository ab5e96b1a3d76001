"""The Python client. It is public, and `omnispool` exports both its forms too."""

from omnispool.client.api_client import Client
from omnispool.client.async_client import AsyncClient
from omnispool.client.options import IngestionFields, JobFields
from omnispool.client.sources import is_uri

__all__ = ["AsyncClient", "Client", "IngestionFields", "JobFields", "is_uri"]
