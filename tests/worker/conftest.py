from contextlib import contextmanager

import pytest


@pytest.fixture
def worker(cluster):
    """Runs a worker for the model `private`, whose unfinished jobs go when the test ends."""

    @contextmanager
    def worker(**settings):
        with cluster.running(cluster.worker("private", **settings)) as component:
            yield component

    yield worker
    cluster.sql("DELETE FROM jobs WHERE model = 'private' AND finished_at IS NULL")
