import time

import pytest

from tests.support.cluster import eventually
from tests.support.media import tone, wav
from tests.support.scripted import script

pytestmark = pytest.mark.lengthy

LONGER_THAN_A_LEASE = 5


def assert_unharmed(service, jobs):
    jobs = [service.client.wait(job.id, 120) for job in jobs]
    assert {(job.status, job.attempts) for job in jobs} == {("succeeded", 1)}


def test_without_redis_jobs_are_accepted_and_run_once_it_is_back(service, submit):
    jobs = [submit(steps={"sleep": 1})]
    with service.frozen(service.redis_server):
        jobs += [submit() for _ in range(3)]
    with service.without(service.redis_server):
        jobs += [submit() for _ in range(3)]
        assert service.http.get("/readyz").status_code == 200
    assert_unharmed(service, [*jobs, submit()])


@pytest.mark.parametrize("server", ["postgres", "s3_server"])
def test_without_postgres_or_s3_the_api_says_503_and_no_attempt_is_counted(service, submit, server):
    uri = service.put("outage.wav", wav(tone(1)))
    jobs = [service.client.submit(uri, **script(sleep=1.5)) for _ in range(30)]
    eventually(lambda: list(service.client.jobs(uri=uri, status="running")))
    with service.without(getattr(service, server)):
        time.sleep(LONGER_THAN_A_LEASE)
        for reply in (
            service.http.get("/readyz"),
            service.http.post("/v1/jobs", json={"inputs": [{"uri": uri}]}),
            service.http.post("/v1/jobs", files={"file": b"x"}),
        ):
            assert (reply.status_code, reply.json()["error"]["code"]) == (503, "unavailable")
            assert int(reply.headers["Retry-After"]) > 0
        assert service.http.get("/healthz").status_code == 200
    assert_unharmed(service, [*jobs, submit()])


def test_a_frozen_s3_gets_a_503_and_not_a_hang(service):
    with service.frozen(service.s3_server):
        eventually(lambda: service.http.get("/readyz", timeout=20).status_code == 503)
    eventually(lambda: service.http.get("/readyz").status_code == 200)
