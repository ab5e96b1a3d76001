import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from omnispool.store.migrate import migrate
from tests.support.cluster import start_cluster
from tests.support.databases import new_database
from tests.support.media import tone, wav
from tests.support.production import open_folder
from tests.support.scripted import script

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def cluster():
    """Postgres, Redis, S3, the API and a scheduler. If one cannot start, tests fail."""
    with tempfile.TemporaryDirectory() as path, start_cluster(Path(path)) as cluster:
        cluster.main_scheduler = cluster.scheduler()
        cluster.start(cluster.main_scheduler)
        yield cluster


@pytest.fixture(scope="session")
def service(cluster):
    """The cluster, with a worker for the model `scripted`."""
    with cluster.running(cluster.worker()):
        yield cluster


@pytest.fixture(scope="session")
def with_text_model(service):
    """The service, with a worker for the model `scripted-text` too."""
    service.text_worker = service.worker("scripted-text", "tests.support.scripted_text")
    with service.running(service.text_worker):
        yield service


@pytest.fixture
def folder():
    """For the files of servers that a test starts."""
    with open_folder() as path:
        yield path


@pytest.fixture
def empty(cluster):
    """A database that no scheduler works on."""
    with new_database(cluster) as database:
        migrate(database)
        yield database


@pytest.fixture
def submit(cluster):
    """Submits a tone to the scripted engine; other keywords are the job's fields."""

    def submit(hertz=440, seconds=1, steps=None, **fields):
        uri = cluster.put(f"tones/{uuid.uuid4()}.wav", wav(tone(seconds, hertz)))
        return cluster.client.submit(uri, **script(**steps or {}) | fields)

    return submit
