"""Postgres as production has it: behind a pooler, with several hosts, and after a failover."""

import asyncio
from contextlib import ExitStack, closing

import psycopg
import pytest
from sqlalchemy import text

from omnispool.errors import Outage, SetupError
from omnispool.store.database import Database, as_outage
from omnispool.store.jobs.notifications import JOB_ENDED_CHANNEL
from omnispool_api.jobs.notifications import JobNotifications
from omnispool_cli.stack.folder import free_port
from tests.support.databases import sql
from tests.support.production import Address, PgBouncer, PostgresReplica, postgres_url

pytestmark = pytest.mark.lengthy

A_WRITE = "DELETE FROM workers WHERE false"


@pytest.fixture
def port(cluster):
    return cluster.folder.load().ports["postgres"]


@pytest.fixture
def connect(cluster):
    with ExitStack() as stack:
        yield lambda url, **changes: stack.enter_context(
            closing(Database(cluster.settings_with(database_url=url, **changes)))
        )


@pytest.fixture
def guest(cluster):
    cluster.sql("CREATE ROLE guest LOGIN PASSWORD 'a b%c' CONNECTION LIMIT 3")
    yield
    cluster.sql("DROP ROLE guest")


def hears_of_a_job(database, sender, meanwhile=lambda: None):
    async def listen():
        notifications = JobNotifications(database)
        listener = asyncio.create_task(notifications.listen())
        with notifications.watch("job_heard") as woken:
            await asyncio.wait_for(woken.wait(), 20)  # as it is on connecting
            meanwhile()
            woken.clear()
            sql(sender, f"NOTIFY {JOB_ENDED_CHANNEL}, 'job_heard'")
            await asyncio.wait_for(woken.wait(), 20)
        listener.cancel()
        return True

    return asyncio.run(listen())


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://guest:a b%25c@127.0.0.1:{port}/postgres",
        "postgres://guest:a%20b%25c@127.0.0.1:{port}/postgres?options=-c%20work_mem%3D5MB",
        "postgresql://guest:a%20b%25c@127.0.0.1:{dead},127.0.0.1:{port}/postgres",
        "postgresql+psycopg://guest:a b%25c@/postgres?host=127.0.0.1:{dead}&host=127.0.0.1:{port}",
    ],
)
def test_each_form_of_url_serves_both_the_pool_and_listen(guest, connect, port, form):
    database = connect(form.format(port=port, dead=free_port()))
    assert hears_of_a_job(database, database)


@pytest.mark.parametrize(
    "url",
    [
        "hush",
        "postgresql://a:b@hush@c/d",
        "postgresql://a:hush@b..c/d",
        "postgresql://a:hush@b/c?colour=red",
        "mysql://a:hush@b:c",
    ],
)
def test_a_url_that_cannot_be_read_is_refused_without_its_password(connect, url):
    with pytest.raises(SetupError, match="should look like") as caught:
        connect(url)
    assert "hush" not in str(caught.value)


def test_each_cause_is_named_without_the_address(guest, connect, cluster, port):
    def cause(url):
        with pytest.raises(Outage) as caught:
            connect(url).ping()
        assert "127.0.0.1" not in caught.value.message
        return caught.value.message

    assert "password authentication failed" in cause(postgres_url(cluster, port, password="no"))
    assert '"other" does not exist' in cause(postgres_url(cluster, port, database="other"))
    assert "Connection refused" in cause(postgres_url(cluster, free_port(), free_port()))
    unresolved = psycopg.OperationalError("failed to resolve host 'private': [Errno -2] Unknown")
    assert "private" not in as_outage(unresolved).message
    cluster.sql("ALTER ROLE guest CONNECTION LIMIT 0")
    assert "too many connections" in cause(f"postgresql://guest:a b%25c@127.0.0.1:{port}/postgres")


def test_a_statement_has_a_time_limit_unless_the_url_sets_another(connect, cluster, port):
    url = postgres_url(cluster, port)
    with pytest.raises(Outage, match="statement timeout"):
        sql(connect(url, statement_timeout_seconds=0.05), "SELECT pg_sleep(5)")
    own = connect(f"{url}?options=-cstatement_timeout%3D7s")
    assert sql(own, "SHOW statement_timeout") == [("7s",)]


@pytest.mark.parametrize("use", [lambda database: sql(database, A_WRITE), Database.ping])
def test_a_connection_that_has_become_read_only_is_an_outage_once(connect, cluster, port, use):
    database = connect(postgres_url(cluster, port))
    with database.transaction() as connection:
        connection.execute(text("SET default_transaction_read_only = on"))
    with pytest.raises(Outage, match="read-only"):
        use(database)
    use(database)


def test_pgbouncer_serves_in_session_mode_and_is_refused_in_transaction_mode(
    connect, cluster, folder
):
    session = PgBouncer(folder, cluster)
    transaction = PgBouncer(folder, cluster, pool_mode="transaction")
    with cluster.running(session, transaction):
        database = connect(session.url)
        assert sql(database, "SHOW idle_in_transaction_session_timeout") == [("10s",)]
        assert hears_of_a_job(database, database)
        database.require_own_sessions()
        with pytest.raises(SetupError, match="pool_mode = session"):
            connect(transaction.url).require_own_sessions()
        with pytest.raises(Outage, match="unsupported startup parameter"):
            connect(f"{session.url}?options=-cwork_mem%3D5MB").ping()


@pytest.mark.slow
def test_a_standby_is_passed_over_and_never_kept(connect, cluster, folder, port):
    replica, name = PostgresReplica(folder, cluster), Address(folder)
    with cluster.running(replica, name.point_at(replica.port)):
        sql(connect(postgres_url(cluster, replica.port, port)), A_WRITE)
        database = connect(postgres_url(cluster, name.port))
        with pytest.raises(Outage, match="read-only"):
            database.ping()
        name.point_at(port)
        assert hears_of_a_job(connect(postgres_url(cluster, name.port)), cluster.database)
        sql(database, A_WRITE)


@pytest.mark.slow
def test_listen_leaves_a_server_that_has_become_read_only(connect, cluster, folder, port):
    old, name = PostgresReplica(folder, cluster), Address(folder)

    def demote():
        name.point_at(port)
        with psycopg.connect(old.url, autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET default_transaction_read_only = on")
            connection.execute("SELECT pg_reload_conf()")

    with cluster.running(old, name.point_at(old.port)):
        old.promote()
        assert hears_of_a_job(connect(postgres_url(cluster, name.port)), cluster.database, demote)
