"""A component that starts while Postgres is away checks the schema once Postgres is back."""

from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest

from omnispool.store.schedulers import has_scheduler
from tests.support.cluster import eventually
from tests.support.databases import separate_url, sql

pytestmark = pytest.mark.lengthy


def status_of(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).status_code


@contextmanager
def started_in_an_outage(cluster, log_folder):
    """Yields an API, its URL and a scheduler, just after their database has come back."""
    api, url = cluster.another_api(database_url=separate_url(cluster))
    scheduler = cluster.scheduler(database_url=separate_url(cluster))
    cluster.sql("ALTER DATABASE separate ALLOW_CONNECTIONS false")
    with ExitStack() as stack:
        for component in (api, scheduler):
            component.log = log_folder / component.log.name
            stack.callback(component.kill)
            component.start()
        eventually(lambda: status_of(f"{url}/healthz") == 200)
        eventually(lambda: "waiting out an outage" in scheduler.log_tail(50))
        assert status_of(f"{url}/readyz") == 503
        cluster.sql("ALTER DATABASE separate ALLOW_CONNECTIONS true")
        yield api, url, scheduler


def test_on_its_own_schema_it_goes_to_work(cluster, empty, tmp_path):
    with started_in_an_outage(cluster, tmp_path) as (_, url, _):
        eventually(lambda: status_of(f"{url}/readyz") == 200)
        eventually(lambda: has_scheduler(empty))


def test_on_another_schema_it_does_nothing_and_exits_with_the_remedy(cluster, empty, tmp_path):
    sql(empty, "UPDATE alembic_version SET version_num = '0001'")
    with started_in_an_outage(cluster, tmp_path) as (api, url, scheduler):
        assert status_of(f"{url}/readyz") != 200
        for component in (api, scheduler):
            assert component.process.wait(30) == 1
            assert "run: omnispool migrate" in component.log_tail(3)
    assert not sql(empty, "SELECT 1 FROM scheduler_reports")
