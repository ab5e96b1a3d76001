"""Files and batches through the official `openai` package."""

import json
import time
from collections import Counter

import openai
import psutil
import pytest
from openai.types.chat import ChatCompletion

from omnispool.errors import Refusal
from omnispool.store.expiry import find_jobs, is_expired
from omnispool.store.ingestions.records import find, spec_of
from omnispool_scheduler.ingestions.batch_results import write_result_files
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.retention import expire, sweep_orphans
from tests.support.batches import (
    CHATS,
    TRANSCRIPTIONS,
    bodies_of,
    data_url,
    ended,
    line,
    lines_of,
    start_batch,
    transcription,
)
from tests.support.cluster import eventually
from tests.support.media import tone, wav
from tests.support.scripted_text import doing

pytestmark = pytest.mark.lengthy


def chat(custom_id, model="scripted-text", **steps):
    messages = [{"role": "user", "content": doing(say=f"To {custom_id}", **steps)}]
    return line(custom_id, CHATS, model=model, messages=messages)


def counts_of(batch):
    return batch.request_counts.total, batch.request_counts.completed, batch.request_counts.failed


def test_a_file_is_stored_listed_read_and_deleted(cluster, theirs):
    hour = {"anchor": "created_at", "seconds": 3600}
    first = theirs.files.create(file=("día.jsonl", b"{}\n"), purpose="batch", expires_after=hour)
    second = theirs.files.create(file=b"[]", purpose="batch")
    assert (first.filename, first.bytes) == ("día.jsonl", 3)
    assert first.expires_at - first.created_at in (3600, 3601)
    assert [file.id for file in theirs.files.list(limit=1)] == [second.id, first.id]
    assert [file.id for file in theirs.files.list(order="asc", limit=1)] == [first.id, second.id]
    assert theirs.files.content(first.id).content == b"{}\n"
    assert theirs.files.delete(first.id).deleted
    assert cluster.own_keys(f"uploads/files/{first.id}") == []
    with pytest.raises(openai.NotFoundError):
        theirs.files.retrieve(first.id)
    with pytest.raises(openai.BadRequestError, match="must be batch"):
        theirs.files.create(file=b"{}", purpose="fine-tune")


def test_files_that_have_expired_or_have_no_row_are_removed(cluster, theirs):
    kept, expired, orphan = (theirs.files.create(file=b"{}", purpose="batch").id for _ in range(3))
    cluster.sql("UPDATE files SET expires_at = now() WHERE id = :id", id=expired)
    cluster.sql("DELETE FROM files WHERE id = :id", id=orphan)
    expire(cluster.database, cluster.objects, cluster.settings)
    eventually(lambda: not cluster.own_keys(f"uploads/files/{expired}"))
    at_once = cluster.settings.model_copy(update={"orphan_retention_days": 1e-9})
    sweep_orphans(cluster.database, cluster.objects, at_once)
    assert cluster.own_keys(f"uploads/files/{orphan}") == []
    assert theirs.files.content(kept).content == b"{}"


def test_transcriptions_run_and_each_bad_line_fails_alone(service, theirs):
    stored = service.put("batch/a.wav", wav(tone(1, 500)))
    good = [
        transcription("stored", stored),
        transcription("inline", data_url(wav(tone(1, 600))), response_format="verbose_json"),
        "",
        transcription("subtitles", stored, response_format="srt"),
    ]
    bad = {
        "{not json": (None, "invalid_json"),
        json.dumps({"body": {}}): (None, "invalid_request"),
        transcription("stored", stored): ("stored", "invalid_request"),
        chat("chat"): ("chat", "invalid_request"),
        transcription("model", stored, model="nope"): ("model", "unknown_model"),
        transcription("far", "s3://elsewhere/a.wav"): ("far", "source_not_allowed"),
        transcription("stream", stored, stream=True): ("stream", "unsupported_option"),
        transcription("missing", "s3://media/batch/none.wav"): ("missing", "input_not_found"),
        transcription("text", data_url(b"not a sound")): ("text", "not_media"),
    }
    started = start_batch(theirs, TRANSCRIPTIONS, [*good, *bad], metadata={"night": "1"})
    assert (started.status, started.output_file_id) == ("validating", None)
    batch = ended(theirs, started)
    assert (batch.status, counts_of(batch)) == ("completed", (12, 3, 9))
    assert (batch.metadata, batch.model) == ({"night": "1"}, "scripted")
    assert batch.created_at <= batch.in_progress_at <= batch.finalizing_at <= batch.completed_at
    bodies = bodies_of(theirs, batch)
    assert bodies["stored"]["text"] == "500 Hz"
    assert bodies["inline"]["segments"][0]["text"] == " 600 Hz"
    assert bodies["subtitles"]["text"].startswith("1\n00:00:00")
    errors = lines_of(theirs, batch.error_file_id)
    assert Counter((e["custom_id"], e["error"]["code"]) for e in errors) == Counter(bad.values())
    assert errors[0]["response"]["body"]["error"]["message"].startswith("Line 5: ")
    assert theirs.files.retrieve(batch.error_file_id).purpose == "batch_output"
    assert [listed.id for listed in theirs.batches.list()] == [batch.id]
    assert {job.priority for job in theirs.ours.jobs(ingestion=batch.ingestion)} == {"low"}


def test_chats_run_though_their_file_is_deleted_meanwhile(with_text_model, theirs):
    with with_text_model.frozen(with_text_model.main_scheduler):
        batch = start_batch(theirs, CHATS, [chat("a"), chat("b")])
        theirs.files.delete(batch.input_file_id)
    batch = ended(theirs, batch)
    replies = {name: ChatCompletion(**body) for name, body in bodies_of(theirs, batch).items()}
    assert {name: r.choices[0].message.content for name, r in replies.items()} == {
        "a": "To a",
        "b": "To b",
    }
    assert batch.usage.total_tokens == sum(reply.usage.total_tokens for reply in replies.values())
    assert batch.error_file_id is None


@pytest.mark.parametrize("status", ["cancelled", "expired"])
def test_a_batch_that_is_cut_short_keeps_what_was_done(with_text_model, theirs, status):
    lines = [chat("done"), *(chat(str(number), "qwen3-8b") for number in range(50))]
    with with_text_model.deploying("qwen3-8b"):
        batch = start_batch(theirs, CHATS, lines)
        eventually(lambda: theirs.batches.retrieve(batch.id).request_counts.completed)
    if status == "cancelled":
        assert theirs.batches.cancel(batch.id).status in ("cancelling", "cancelled")
    else:
        sooner = """(batch::jsonb || '{"expires_at": 0}')::json"""
        update = f"UPDATE ingestions SET batch = {sooner} WHERE id = :id"
        with_text_model.sql(update, id=batch.ingestion)
    batch = ended(theirs, batch)
    assert (batch.status, counts_of(batch)) == (status, (51, 1, 50))
    assert getattr(batch, f"{status}_at") >= batch.created_at
    assert list(bodies_of(theirs, batch)) == ["done"]
    errors = lines_of(theirs, batch.error_file_id)
    assert [error["custom_id"] for error in errors] == list(map(str, range(50)))
    assert {error["error"]["code"] for error in errors} == {f"batch_{status}"}
    assert list(theirs.ours.jobs(status="queued")) == []
    if status == "expired":
        with pytest.raises(Refusal, match="time has run out"):
            theirs.ours.retry_ingestion(batch.ingestion)


@pytest.mark.parametrize(
    ("lines", "cause"), [(["", " "], "only blank lines"), ([chat("a"), *["1"] * 50_000], "50000")]
)
def test_a_file_outside_the_limits_fails_before_any_job(cluster, theirs, lines, cause):
    batch = ended(theirs, start_batch(theirs, CHATS, lines))
    assert batch.status == "failed"
    assert cause in batch.errors.data[0].message
    assert list(theirs.ours.jobs()) == []


def test_another_owners_file_makes_no_batch(cluster, theirs):
    file_id = theirs.files.create(file=b"{}", purpose="batch").id
    for other in (cluster.client_of("another"), cluster.client):
        with pytest.raises(Refusal, match="There is no file"):
            other.create_batch(file_id, CHATS)


@pytest.mark.parametrize(
    "count", [200, pytest.param(50_000, marks=[pytest.mark.slow, pytest.mark.timeout(5400)])]
)
def test_each_line_comes_back_once_though_the_scheduler_is_killed(with_text_model, theirs, count):
    cluster, scheduler = with_text_model, with_text_model.main_scheduler
    # Padded so that 50,000 lines make nearly the 200 MB that a file may have.
    lines = [chat(str(number)).ljust(4000) for number in range(count)]
    before = peak = psutil.Process(scheduler.process.pid).memory_info().rss
    with cluster.running(
        cluster.worker("scripted-text", "tests.support.scripted_text", worker_slots=128)
    ):
        batch = start_batch(theirs, CHATS, lines)
        moments = [
            lambda counts: counts.total > 0,
            lambda counts: counts.completed > count / 2,
            lambda counts: counts.completed == count,
        ]
        for has_come in moments:
            while not has_come(theirs.batches.retrieve(batch.id).request_counts):
                peak = max(peak, psutil.Process(scheduler.process.pid).memory_info().rss)
                time.sleep(0.2)
            scheduler.kill()
            cluster.revive(scheduler)
        batch = ended(theirs, batch, 300)
    peak = max(peak, psutil.Process(scheduler.process.pid).memory_info().rss)
    print(f"The scheduler held {before / 1e6:.0f} MB before, and at most {peak / 1e6:.0f} MB.")
    assert (batch.status, counts_of(batch)) == ("completed", (count, count, 0))
    answers = [
        (each["custom_id"], each["response"]["body"]["choices"][0]["message"]["content"])
        for each in lines_of(theirs, batch.output_file_id)
    ]
    assert answers == [(str(number), f"To {number}") for number in range(count)]
    assert sum(row.jobs for row in theirs.ours.usage()) == count


def test_retention_keeps_the_results_of_a_batch_that_has_yet_to_write_them(with_text_model, theirs):
    with with_text_model.deploying("qwen3-8b"):
        batch = start_batch(theirs, CHATS, [chat("done"), chat("waits", "qwen3-8b")])
        eventually(lambda: theirs.batches.retrieve(batch.id).request_counts.completed)
    (done,) = theirs.ours.jobs(status="succeeded")
    assert done.id not in find_jobs(with_text_model.database, is_expired(1e-9), 10**6)
    ended(theirs, theirs.batches.cancel(batch.id))


def test_a_line_for_a_model_that_is_not_deployed_fails_at_once(with_text_model, theirs):
    batch = ended(theirs, start_batch(theirs, CHATS, [chat("done"), chat("other", "qwen3-8b")]))
    (failed,) = lines_of(theirs, batch.error_file_id)
    assert (failed["custom_id"], failed["error"]["code"]) == ("other", "unknown_model")


def test_a_slower_scheduler_brings_no_deleted_file_back(with_text_model, theirs):
    cluster = with_text_model
    batch = ended(theirs, start_batch(theirs, CHATS, [chat("a")]))
    theirs.files.delete(batch.output_file_id)
    with cluster.database.transaction() as connection:
        spec = spec_of(find(connection, batch.ingestion))
    write_result_files(IngestionContext(cluster.database, cluster.objects, cluster.settings), spec)
    assert [file.purpose for file in theirs.files.list()] == ["batch"]


def test_a_retried_batch_needs_none_of_its_first_runs_uploads(service, theirs, tmp_path):
    prompt = json.dumps({"refuse": [600, str(tmp_path / "mended")]})
    lines = [transcription("a", data_url(wav(tone(1, 600))), prompt=prompt)]
    batch = ended(theirs, start_batch(theirs, TRANSCRIPTIONS, lines))
    assert counts_of(batch) == (1, 0, 1)
    service.sql(
        "UPDATE jobs SET holds_uploads = false WHERE ingestion_id = :id", id=batch.ingestion
    )
    (tmp_path / "mended").touch()
    theirs.ours.retry_ingestion(batch.ingestion)
    batch = ended(theirs, batch, 15)
    assert (bodies_of(theirs, batch)["a"]["text"], batch.error_file_id) == ("600 Hz", None)
