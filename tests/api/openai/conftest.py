import uuid

import openai
import pytest

from omnispool import Client


@pytest.fixture
def theirs(cluster):
    """The `openai` package's client for a new owner. `ours` is our own for the same key."""
    key, _ = cluster.new_key(str(uuid.uuid4()), requests_per_minute=0)
    # Strict, so that a reply which does not fit the package's types raises.
    client = openai.OpenAI(
        base_url=f"{cluster.url}/v1", api_key=key, max_retries=0, _strict_response_validation=True
    )
    client.ours = Client(cluster.url, key)
    return client
