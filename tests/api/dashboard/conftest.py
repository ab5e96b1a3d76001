import uuid
from types import SimpleNamespace

import pytest

from omnispool import Client


@pytest.fixture
def visitor(open_page, service):
    """An owner of its own who is no admin, with a client and a page."""
    owner = f"owner-{uuid.uuid4().hex[:8]}"
    key = service.new_key(owner)[0]
    client = Client(service.url, key)
    yield SimpleNamespace(owner=owner, key=key, client=client, page=open_page(service.url, key))
    for (ingestion_id,) in service.sql(
        "SELECT id FROM ingestions WHERE owner = :owner AND finished_at IS NULL", owner=owner
    ):
        client.cancel_ingestion(ingestion_id)
    for job in client.jobs(status="queued"):
        client.cancel(job.id)
