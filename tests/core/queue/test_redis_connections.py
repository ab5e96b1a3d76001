"""Redis over TLS and by its socket, and after a failover."""

import uuid

import pytest
from kombu.exceptions import OperationalError

from omnispool.errors import Outage, SetupError
from omnispool.queue.publisher import JobQueue, celery_app
from omnispool_cli.stack.folder import free_port
from tests.support.cluster import eventually
from tests.support.production import Address, Certificates, TlsRedis, open_folder, rediss_url

pytestmark = pytest.mark.lengthy


@pytest.fixture(scope="module")
def tls(cluster):
    with open_folder() as folder:
        certificates = Certificates(folder)
        with cluster.running(TlsRedis(folder, certificates)) as server:
            server.certificates, server.query = (
                certificates,
                f"?ssl_ca_certs={certificates.authority}",
            )
            yield server


def queue_at(cluster, url):
    return JobQueue(cluster.settings_with(redis_url=url))


def is_published(queue):
    """The second call finds the first one's message, so both clients reach one database."""
    model = str(uuid.uuid4())
    return [queue.wake(model), queue.wake(model)] == [True, False]


@pytest.mark.parametrize("more", ["", "&ssl_cert_reqs=required", "&ssl_cert_reqs=CERT_REQUIRED"])
def test_a_certificate_of_a_trusted_authority_is_taken(cluster, tls, more):
    assert is_published(queue_at(cluster, rediss_url(tls.port) + tls.query + more))


def test_an_unknown_authority_or_another_name_gets_no_message(cluster, tls):
    other_name = rediss_url(tls.port).replace("127.0.0.1", "localhost") + tls.query
    for url in (rediss_url(tls.port), other_name):
        assert not queue_at(cluster, url).wake("some-model")
        with pytest.raises(OperationalError, match="certificate verify failed"):
            app = celery_app(cluster.settings_with(redis_url=url), 1)
            app.connection_for_write().ensure_connection(max_retries=0)
        with pytest.raises(Outage, match="certificate verify failed"):
            queue_at(cluster, url).ping()


def test_a_socket_serves(cluster, tls):
    assert is_published(queue_at(cluster, f"unix://:a%20secret@{tls.socket}?db=3"))


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("sentinel://:hush@a:26379;sentinel://:hush@b:26379", "Sentinel is not supported"),
        ("redis+cluster://:hush@a", "Cluster is not supported"),
        ("redis://:hush/@a", "cannot be read"),
        ("hush", "cannot be read"),
        ("redis://:hush@a?ssl_cert_reqs=none", "ssl_cert_reqs"),
    ],
)
def test_other_urls_are_refused_by_name(cluster, url, words):
    with pytest.raises(SetupError, match=f"OMNISPOOL_REDIS_URL.*{words}") as caught:
        queue_at(cluster, url)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize("name", ["BROKER_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"])
def test_another_programs_celery_settings_are_ignored(cluster, tls, monkeypatch, name):
    monkeypatch.setenv(f"CELERY_{name}", f"other://127.0.0.1:{free_port()}/0")
    assert is_published(queue_at(cluster, rediss_url(tls.port) + tls.query))


def test_a_worker_and_a_publisher_follow_a_failover_over_tls(cluster, tls, folder, submit):
    old, name = TlsRedis(folder, tls.certificates), Address(folder)
    url = rediss_url(name.port) + tls.query
    worker = cluster.worker("private", redis_url=url, republish_seconds=3600)
    queue = queue_at(cluster, url)

    def runs_a_job():
        job = submit(model="private")  # whose own message goes to the cluster's Redis
        eventually(lambda: queue.wake("private"), 20)
        return cluster.client.wait(job.id, 30).status == "succeeded"

    with cluster.running(old, name.point_at(old.port)), cluster.running(worker):
        assert runs_a_job()
        eventually(lambda: old.admin.info("clients")["blocked_clients"])
        name.point_at(tls.port)
        old.follow(tls)
        assert runs_a_job()
        assert worker.running
