"""An output belongs to one owner, and holds the result for the newest version of its source."""

import json
import time
from contextlib import closing

import pytest

from omnispool.schemas.results import Result
from omnispool.store.jobs import transitions
from tests.support.claims import claim_job
from tests.support.cluster import eventually
from tests.support.media import tone, wav
from tests.support.prefixes import Prefix
from tests.support.results import long_result
from tests.support.scripted import script

pytestmark = pytest.mark.lengthy


@pytest.fixture
def prefix(service):
    return Prefix(service)


def by_name(cluster, ingestion):
    return {outcome.name: outcome for outcome in cluster.client.outcomes(ingestion.id)}


@pytest.mark.parametrize("spelling", ["", "/"], ids=["the same key", "with a doubled slash"])
def test_another_owners_outputs_and_summary_are_never_replaced(service, prefix, spelling):
    first, second = service.client_of("first"), service.client_of("second")
    prefix.put({"a.wav": 300})
    prefix.run(client=first, formats=["txt"])
    summary = prefix.written("_summary.json")

    theirs = Prefix(service)
    theirs.put({"a.wav": 400, "b.wav": 500})
    ingestion = theirs.run(client=second, output=prefix.output + spelling, formats=["txt"])
    assert prefix.written("a.wav.txt") == "300 Hz\n"
    assert prefix.written("_summary.json") == summary
    refused = by_name(service, ingestion)["a.wav"]
    assert refused.error.code == "output_failed"
    assert "another owner" in refused.error.message
    assert refused.job_id is None, "no work is spent on it"
    assert service.read(f"{ingestion.output}b.wav.txt") == b"500 Hz\n"
    assert json.loads(service.read(ingestion.summary))["owner"] == "second"


def test_an_output_that_was_deleted_can_be_anothers_and_is_then_not_done_already(service, prefix):
    first, second = service.client_of("first"), service.client_of("second")
    prefix.put({"a.wav": 300, "b.wav": 400})
    prefix.run(client=first, formats=["txt"])
    service.s3.delete_object(Bucket="media", Key=f"{prefix.key}out/a.wav.txt")
    service.sql("UPDATE ingestion_outputs SET claimed_at = now() - interval '1 hour'")
    prefix.run(client=second, formats=["txt"], job=script(say="second"))
    assert prefix.written("a.wav.txt") == "second\n"
    assert prefix.written("b.wav.txt") == "400 Hz\n"
    again = by_name(service, prefix.run(client=first, formats=["txt"]))
    assert again["a.wav"].error.code == "output_failed"
    assert again["b.wav"].reused


def test_the_services_own_objects_are_never_written(service, prefix, submit):
    victim = service.client.wait(submit().id, 60)
    stored = victim.result.artifacts["txt"]
    name = stored.removeprefix("s3://omnispool/").removesuffix(".txt")
    prefix.put({name: 900, "fine": 900})
    allowed = {"allowed_outputs": "s3://omnispool"}
    api, url = service.another_api(**allowed)
    request = {"source": prefix.source, "include": "*", "job": script()}
    with (
        service.without(service.main_scheduler),
        service.running(api, service.scheduler(**allowed)),
    ):
        with closing(service.http_as(service.new_key("trespasser", admin=True)[0], url)) as http:
            request |= {"output": "s3://omnispool/", "formats": ["txt"]}
            accepted = http.post("/v1/ingestions", json=request).json()
        ingestion = service.client.wait_for_ingestion(accepted["id"], 60)
    assert service.read(stored) == b"440 Hz\n"
    assert by_name(service, ingestion)[name].error.code == "output_failed"
    assert service.read("s3://omnispool/fine.txt") == b"900 Hz\n"


class Watch:
    """A watch over one object, for which the test is the worker."""

    def __init__(self, prefix):
        self._prefix, self._cluster = prefix, prefix.cluster
        self.request = {"formats": ["txt"], "job": {"model": "unhosted"}}
        self.id = prefix.start(watch=True, **self.request).id

    def overwrite(self, hertz):
        self._prefix.put({"a.wav": wav(tone(1, hertz))})

    def start_job(self):
        (job,) = eventually(
            lambda: list(self._cluster.client.jobs(ingestion=self.id, status="queued"))
        )
        return claim_job(self._cluster.database, job.id, "the test", 600).lease

    def finish_job(self, lease, text):
        result = Result(text=text, duration=1, inputs=[])
        assert transitions.succeed(self._cluster.database, lease, result)
        eventually(
            lambda: any(
                (outcome.job_id, outcome.status) == (lease.job_id, "succeeded")
                for outcome in self._cluster.client.outcomes(self.id)
            )
        )


@pytest.fixture
def watch(service, prefix):
    watch = Watch(prefix)
    yield watch
    service.client.cancel_ingestion(watch.id)


def test_a_job_for_an_older_version_that_ends_last_does_not_become_the_output(prefix, watch):
    watch.overwrite(300)
    older = watch.start_job()
    watch.overwrite(400)
    watch.finish_job(watch.start_job(), "newer")
    watch.finish_job(older, "older")
    assert prefix.written("a.wav.txt") == "newer\n"
    assert prefix.run(**watch.request).skipped_because["done_already"] == 1


def test_nor_does_it_when_the_object_is_changed_back(service, prefix, watch):
    watch.overwrite(300)
    watch.finish_job(watch.start_job(), "original")
    watch.overwrite(400)
    between = watch.start_job()
    time.sleep(1)  # a listing gives whole seconds, and this upload must differ from the first
    watch.overwrite(300)
    eventually(lambda: service.client.ingestion(watch.id).skipped_because.get("done_already"))
    watch.finish_job(between, "in between")
    assert prefix.written("a.wav.txt") == "original\n"


def test_a_large_result_is_written_whole(prefix, watch):
    text = long_result(hours=2).text
    watch.overwrite(300)
    watch.finish_job(watch.start_job(), text)
    assert prefix.written("a.wav.txt") == f"{text}\n"


def test_an_erased_job_is_exported_with_the_reason(service, prefix):
    prefix.put({"a.wav": 300, "b.wav": 400})
    done, reused = prefix.run(), prefix.run()
    service.client.delete(by_name(service, done)["a.wav"].job_id)
    for ingestion in (done, reused):
        erased, kept = by_name(service, ingestion).values()
        assert erased.status == "failed"
        assert erased.error.code == "job_erased"
        assert kept.text == "400 Hz"
    assert "job_erased" in service.http.get(f"/v1/ingestions/{done.id}/results?format=csv").text


def test_a_job_that_is_erased_before_it_ends_is_exported_with_the_reason(service, watch):
    watch.overwrite(300)
    service.client.delete(watch.start_job().job_id)
    eventually(lambda: service.client.ingestion(watch.id).counts.cancelled)
    assert by_name(service, watch)[""].error.code == "job_erased"
