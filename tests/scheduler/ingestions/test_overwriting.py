"""An ingestion replaces only what omnispool wrote and nobody has changed since."""

import json
import uuid
from functools import partial

import pytest

from omnispool.errors import PermanentFault
from omnispool.ingestions.spec import IngestionSpec
from omnispool.schemas.ingestions import IngestionRequest
from omnispool.settings import BucketAccess
from omnispool.storage.objects import ObjectStore
from omnispool_scheduler.ingestions.output_guard import Output, check_replaceable, write_output
from tests.support.prefixes import TONES, Prefix
from tests.support.scripted_text import doing
from tests.support.web import web_server

pytestmark = pytest.mark.lengthy

SPEC = IngestionSpec("ing", "team", IngestionRequest())


@pytest.fixture
def prefix(with_text_model):
    return Prefix(with_text_model)


def codes_of(prefix, ingestion):
    outcomes = prefix.cluster.client.outcomes(ingestion.id)
    return {each.name: each.error and each.error.code for each in outcomes}


def write_again(prefix, name, change=lambda content: content, keep_metadata=False):
    """As a user's tool does. One that mounts the bucket keeps an object's metadata."""
    place = {"Bucket": "media", "Key": f"{prefix.key}out/{name}"}
    stored = prefix.cluster.s3.get_object(**place)
    metadata = stored["Metadata"] if keep_metadata else {}
    prefix.cluster.s3.put_object(**place, Body=change(stored["Body"].read()), Metadata=metadata)


def test_a_users_file_and_a_corrected_transcript_stay_until_overwrite_is_set(prefix):
    run = partial(prefix.run, formats=["json", "txt"])
    prefix.put({"same.wav": 300, "edited.wav": 300, "mounted.wav": 300})
    run()
    write_again(prefix, "edited.wav.txt", lambda _: b"Corrected")
    write_again(prefix, "mounted.wav.txt", lambda _: b"Corrected", keep_metadata=True)
    prefix.put({f"{name}.wav": 500 for name in ("same", "edited", "mounted", "notes")})
    prefix.put({"out/notes.wav.txt": b"My notes"})

    refused = run()
    assert codes_of(prefix, refused) == {
        "same.wav": None,
        **dict.fromkeys(["edited.wav", "mounted.wav", "notes.wav"], "output_exists"),
    }
    names = [f"{name}.wav.txt" for name in ("same", "edited", "mounted", "notes")]
    assert list(map(prefix.written, names)) == ["500 Hz\n", "Corrected", "Corrected", "My notes"]
    assert json.loads(prefix.written("edited.wav.json"))["text"] == "300 Hz"

    replaced = run(overwrite=True)
    assert (replaced.counts.succeeded, replaced.skipped_because["done_already"]) == (3, 1)
    assert list(map(prefix.written, names)) == ["500 Hz\n"] * 4
    assert list(prefix.cluster.client.jobs(ingestion=replaced.id)) == []

    write_again(prefix, "same.wav.txt", lambda _: b"Corrected")
    assert (run().counts.failed, prefix.written("same.wav.txt")) == (0, "Corrected")
    assert (run(overwrite=True).counts.succeeded, prefix.written("same.wav.txt")) == (1, "500 Hz\n")


def test_overwrite_never_replaces_another_owners_output(prefix):
    prefix.put({"a.wav": 300})
    prefix.run(formats=["txt"])
    prefix.put({"a.wav": 500})
    other = prefix.cluster.client_of(str(uuid.uuid4()))
    ingestion = other.wait_for_ingestion(
        prefix.start(other, formats=["txt"], overwrite=True).id, 60
    )
    assert codes_of(prefix, ingestion) == {"a.wav": "output_failed"}
    assert prefix.written("a.wav.txt") == "300 Hz\n"


def test_outputs_without_a_mark_are_compared_with_their_stored_results(prefix):
    job = TONES | {
        "questions": [{"name": "q", "prompt": doing(say="Yes"), "model": "scripted-text"}]
    }
    run = partial(prefix.run, formats=["json", "srt", "txt"], job=job)
    prefix.put({"same.wav": 300, "edited.wav": 300})
    first = run(subtitles={"max_line_width": 10, "max_lines": 1})
    results = [f"{name}.wav.{kind}" for name in ("same", "edited") for kind in first.formats]
    for name in (*results, "_summary.json", "_answers.csv"):
        write_again(prefix, name)
    write_again(prefix, "edited.wav.json", lambda content: content.replace(b"300 Hz", b"301 Hz", 1))
    prefix.put({"same.wav": 500, "edited.wav": 500})

    second = run()
    assert codes_of(prefix, second) == {"same.wav": None, "edited.wav": "output_exists"}
    assert (second.status, second.summary) == ("completed", first.summary)
    assert "500 Hz" in prefix.written("_answers.csv")

    write_again(prefix, "_answers.csv", lambda content: content + b"My own row")
    assert run().error.code == "output_exists"
    assert prefix.written("_answers.csv").endswith("My own row")


def test_a_retry_after_a_blocked_table_of_answers_does_not_read_the_manifest_again(prefix):
    rows = f"uri\n{prefix.source}a.wav\n".encode()
    prefix.put({"a.wav": 300, "rows.csv": rows, "out/_answers.csv": b"My own"})
    questions = [{"name": "q", "prompt": doing(say="Yes"), "model": "scripted-text"}]
    failed = prefix.run(manifest=f"{prefix.source}rows.csv", job=TONES | {"questions": questions})
    assert failed.error.code == "output_exists"
    prefix.cluster.s3.delete_object(Bucket="media", Key=f"{prefix.key}out/_answers.csv")
    prefix.cluster.http.post(f"/v1/ingestions/{failed.id}/retry").raise_for_status()
    retried = prefix.cluster.client.wait_for_ingestion(failed.id, 60)
    assert (retried.status, retried.skipped_because) == ("completed", {})
    assert "Yes" in prefix.written("_answers.csv")


def test_a_users_own_summary_stays_and_ours_gets_another_name(prefix):
    prefix.put({"a.wav": 300, "out/_summary.json": b"{}"})
    ingestion = prefix.run()
    assert (ingestion.status, prefix.written("_summary.json")) == ("completed", "{}")
    assert json.loads(prefix.cluster.read(ingestion.summary))["counts"]["succeeded"] == 1


@pytest.mark.parametrize("was_ours", [False, True])
def test_a_file_that_comes_between_the_look_and_the_write_stays(prefix, was_ours):
    objects, output = (
        prefix.cluster.objects,
        Output(f"{prefix.output}a", "text/plain", lambda _: False),
    )
    if was_ours:
        write_output(objects, SPEC, output, b"Ours", "nothing")
    over = check_replaceable(objects, SPEC, output)
    prefix.put({"out/a": b"The user's"})
    with pytest.raises(PermanentFault, match="was left alone"):
        write_output(objects, SPEC, output, b"Newer", over)
    assert prefix.written("a") == "The user's"


def test_a_store_that_refuses_conditional_writes_still_gets_its_outputs(cluster):
    def respond(request):
        if "if-none-match" in request.headers:
            return 501, {}, b"<Error><Code>NotImplemented</Code></Error>"
        return 200, {}, b""

    with web_server(respond) as store:
        keys = {"access_key_id": "a", "secret_access_key": "b", "addressing_style": "path"}
        buckets = cluster.settings.buckets | {"plain": BucketAccess(endpoint_url=store.url, **keys)}
        objects = ObjectStore(cluster.settings_with(buckets=buckets))
        write_output(objects, SPEC, Output("s3://plain/a", "text/plain", bool), b"Ours", "nothing")
    assert ["if-none-match" in request.headers for request in store.received] == [True, False]
