"""What is erased is in no table, object, Redis key or log."""

import json
import time
import uuid

import openai
import pytest

from omnispool import Client
from omnispool.errors import Refusal
from omnispool.store.erasure import ingestions, owners
from omnispool.store.erasure.jobs import erase_jobs
from omnispool_scheduler.ingestions.feeder import MIN_DEPTH
from omnispool_scheduler.retention import expire
from tests.support.batches import CHATS, TRANSCRIPTIONS, data_url, line, transcription
from tests.support.cluster import eventually
from tests.support.media import tone, wav
from tests.support.prefixes import TONES, Prefix
from tests.support.scripted import script
from tests.support.scripted_text import doing
from tests.support.stored_text import places_with
from tests.support.web import web_server

pytestmark = pytest.mark.lengthy


class Marked:
    """A new owner, and a marker to put in its work."""

    def __init__(self, cluster):
        self.cluster, self.since = cluster, time.time()
        self.owner, self.marker = f"team/{uuid.uuid4().hex}", f"marker{uuid.uuid4().hex[:12]}"
        self.key = cluster.new_key(self.owner)[0]
        self.client = Client(cluster.url, self.key)
        self.sound = wav(tone(1)) + self.marker.encode()
        self.file = (f"{self.marker}.wav", self.sound)

    def fields(self, **steps):
        return script(say=self.marker, **steps) | {"metadata": {self.marker: self.marker}}

    def question(self, **steps):
        prompt = doing(say=self.marker, **steps) + self.marker
        return {"name": self.marker, "prompt": prompt, "model": "scripted-text"}

    def run_batch(self, lines, endpoint=TRANSCRIPTIONS, **options):
        file = self.client.create_file((f"{self.marker}.jsonl", "\n".join(lines).encode()))
        batch = self.client.create_batch(file.id, endpoint, **options)
        return self.client.wait_for_batch(batch.id, 60)

    def lines_of(self, file_id):
        return list(map(json.loads, b"".join(self.client.file_content(file_id)).splitlines()))

    def places(self):
        return places_with(self.cluster, self.marker, self.since)

    def wait_until_gone(self):
        deadline = time.monotonic() + 20
        while (places := self.places()) and time.monotonic() < deadline:
            time.sleep(0.5)
        assert places == []


@pytest.fixture
def marked(with_text_model):
    return Marked(with_text_model)


def plant_everywhere(marked, dead_webhook):
    """Leaves work of every kind and in every state, and returns the prefix of its outputs."""
    client, marker, fields = marked.client, marked.marker, marked.fields()
    hook = {"webhook_url": f"{dead_webhook}/{marker}"}
    broken = marked.question() | {"json_schema": {"type": "integer", "title": marker}}
    ended = [
        client.submit(marked.file, questions=[marked.question()], idempotency_key=marker, **fields),
        client.submit(client.upload(marked.file).uri, questions=[broken], **fields, **hook),
        client.submit((f"{marker}.wav", marker.encode())),
        client.submit(f"s3://media/{marker}.wav"),
        client.submit(f"{dead_webhook}/{marker}.wav?token={marker}"),
        client.submit(marked.file, **marked.fields(**{"raise": marker})),
    ]
    client.submit(marked.file, model="unhosted", **fields)
    client.start_upload(f"{marker}.wav", 10)
    client.put_folder_file("calls", f"{marker}/{marker}.wav", marked.sound)
    client.ingest(client.list_folder("calls")[0], name=marker, job=fields, watch=True)
    prefix = Prefix(marked.cluster)
    rows = f"uri,{marker}\n{prefix.source}{marker}.wav,{marker}\n{marker},{marker}\n"
    prefix.put({f"{marker}.wav": marked.sound, f"{marker}.csv": rows.encode()})
    for job in (fields, fields | {"questions": [marked.question()]}):
        ingestion = prefix.start(client, manifest=f"{prefix.source}{marker}.csv", job=job, **hook)
        assert client.wait_for_ingestion(ingestion.id, 60).counts.succeeded == 1
    lines = [transcription(marker, data_url(marked.sound), **fields), marker]
    assert marked.run_batch(lines, metadata={marker: marker}).request_counts.completed == 1
    chat = {"model": "scripted-text", "messages": [{"role": "user", "content": marker}]}
    marked.run_batch([line(marker, CHATS, **chat)], CHATS)
    client.chat(**chat)
    statuses = [client.wait(job.id, 60).status for job in ended]
    assert statuses == ["succeeded"] * 2 + ["failed"] * 4
    waiting = client.submit(marked.file, questions=[marked.question(wait_for="/no")], **fields)
    running = client.submit(marked.file, **marked.fields(sleep=60))
    eventually(lambda: client.get(running.id).status == "running")
    eventually(lambda: "step_started" in [event.type for event in client.events(waiting.id)])
    return prefix


def test_an_erased_owner_leaves_only_its_usage_though_the_erasure_was_cut_short(marked):
    cluster, admin = marked.cluster, marked.cluster.client
    other = admin.wait(admin.submit(wav(tone(1, 700)), **TONES).id, 60)
    with web_server(lambda _: (503 if _.body else 404, {}, b"")) as server:
        prefix = plant_everywhere(marked, server.url)
        planted = marked.places()
        for table in ("jobs", "ingestion_items", "files", "transcript_parts", "webhook_deliveries"):
            assert table in planted
        assert [name for name in planted if name.endswith(".log")] == []
        used = admin.usage(owner=marked.owner)

        with cluster.without(cluster.main_scheduler):
            assert cluster.http.delete(f"/v1/owners/{marked.owner}").status_code == 202
            assert cluster.http_as(marked.key).get("/v1/jobs").status_code == 401
            with pytest.raises(Refusal, match="being erased"):
                admin.create_key(marked.owner)
            # What a scheduler leaves if it dies half way: no jobs, and all their objects.
            assert owners.erase_some_work(cluster.database, marked.owner)
            assert admin.owner(marked.owner).status == "erasing"
        eventually(lambda: admin.owner(marked.owner).status == "erased")

    assert marked.places() == []
    with_its_name = places_with(cluster, marked.owner, marked.since)
    assert {name for name in with_its_name if ".log" not in name} <= {"usage_days", "usage_entries"}
    assert admin.usage(owner=marked.owner) == used != []
    assert marked.marker in prefix.written(f"{prefix.key}{marked.marker}.wav.json")
    assert admin.get(other.id) == other
    assert list(Client(cluster.url, admin.create_key(marked.owner).key).jobs()) == []


def test_an_admin_who_erases_its_own_owner_keeps_the_key_that_asked(marked):
    admin = Client(marked.cluster.url, marked.cluster.new_key(marked.owner, admin=True)[0])
    admin.wait(admin.submit(marked.file, **marked.fields()).id, 60)
    admin.delete_owner(marked.owner)
    eventually(lambda: admin.owner(marked.owner).status == "active")
    assert marked.places() == []
    assert len(list(admin.keys(marked.owner))) == 1


def test_an_erased_job_leaves_its_items_blank_takes_its_copies_and_is_not_done_again(marked):
    client, prefix = marked.client, Prefix(marked.cluster)
    prefix.put({f"{marked.marker}.wav": 880})
    start = {"client": client, "output": None}
    watch = prefix.start(**start, watch=True)
    eventually(lambda: client.ingestion(watch.id).counts.succeeded)
    reruns = []
    for job in (TONES, *(TONES | {"metadata": {"run": run}} for run in (2, 3, 4))):
        reruns.append(client.wait_for_ingestion(prefix.start(**start, job=job).id, 60))
    *copies, original = client.jobs()
    assert len(copies) == 3
    client.delete(copies[-1].id)
    assert len(list(client.search("880"))) == 3

    client.delete(original.id)
    assert marked.places() == []
    assert list(client.search("880")) == list(client.jobs()) == []
    for ingestion in (watch, *reruns):
        (row,) = client.outcomes(ingestion.id)
        assert (row.uri, row.name, row.text, row.metadata, row.job_id) == ("", "", None, {}, None)
        assert (row.status, row.error.code) == ("failed", "job_erased")

    prefix.put({"later.wav": 440})
    eventually(lambda: client.ingestion(watch.id).counts.succeeded == 2)
    assert [job.label for job in client.jobs()] == [f"{prefix.source}later.wav"]
    client.cancel_ingestion(watch.id)


def test_a_job_that_failed_or_never_ran_is_erased_from_its_ingestion_for_good(marked):
    client, prefix = marked.client, Prefix(marked.cluster)
    stem = prefix.source + marked.marker
    rows = f"uri,model\n{stem}.wav,\n{stem}2.wav,unhosted"
    files = {f"{marked.marker}.wav": b"not media", f"{marked.marker}2.wav": 440}
    prefix.put(files | {"rows.csv": rows.encode()})
    ingestion = prefix.start(client, manifest=f"{prefix.source}rows.csv", output=None)
    eventually(lambda: client.ingestion(ingestion.id).counts.failed)
    for job in client.jobs():
        client.delete(job.id)
    counts = client.wait_for_ingestion(ingestion.id, 60).counts
    assert (counts.failed, counts.cancelled) == (1, 1)
    assert client.retry_ingestion(ingestion.id).status == "completed"
    assert marked.places() == []


def test_an_erased_job_leaves_its_batchs_files_which_keep_their_ids(marked):
    sound = data_url(wav(tone(1)))
    kept = transcription("kept", sound)
    batch = marked.run_batch([transcription(marked.marker, sound, **marked.fields()), kept])
    marked.client.delete_file(batch.input_file_id)
    erased, other = marked.lines_of(batch.output_file_id)

    marked.client.delete(erased["response"]["request_id"])
    assert marked.places() == []
    assert marked.lines_of(batch.output_file_id) == [other]
    (blank,) = marked.lines_of(marked.client.batch(batch.id).error_file_id)
    assert (blank["custom_id"], blank["error"]["code"]) == (None, "job_erased")

    marked.client.delete(other["response"]["request_id"])
    assert marked.lines_of(batch.output_file_id) == []


def test_a_direct_upload_goes_with_the_last_job_that_used_it(marked):
    uri = marked.client.upload(marked.file).uri
    first, last = (marked.client.submit(uri, model="unhosted") for _ in range(2))
    marked.client.delete(first.id)
    assert marked.cluster.read(uri) == marked.sound
    marked.client.delete(last.id)
    assert marked.places() == []


def test_a_direct_upload_stays_for_a_row_that_has_yet_to_get_its_job(marked):
    client, uri = marked.client, marked.client.upload(marked.file).uri
    rows = [f"https://example.com/{number}.wav" for number in range(MIN_DEPTH)] + [uri]
    client.put_folder_file("lists", "rows.txt", "\n".join(rows).encode())
    manifest = client.list_folder("lists")[0] + "rows.txt"
    ingestion = client.ingest(manifest=manifest, job={"model": "unhosted"})
    eventually(lambda: client.ingestion(ingestion.id).counts.queued == len(rows))
    client.delete(client.submit(uri, model="unhosted").id)
    assert marked.cluster.read(uri) == marked.sound
    client.delete_ingestion(ingestion.id)


def test_a_batchs_line_that_was_run_again_takes_its_failed_job_with_it(marked, tmp_path):
    client, gate = marked.client, tmp_path / "gate"
    fields = marked.fields(refuse=[440, str(gate)])
    batch = marked.run_batch([transcription("a", data_url(marked.sound), **fields)])
    gate.touch()
    client.wait_for_ingestion(client.retry_ingestion(batch.ingestion).id, 60)
    latest, failed = client.jobs()
    eventually(lambda: not marked.cluster.own_keys(f"uploads/{failed.id}/"))
    client.delete_file(batch.input_file_id)
    client.delete(latest.id)
    assert marked.places() == []


def test_an_ingestion_is_erased_with_its_jobs_and_its_outputs_stay(marked):
    client, prefix = marked.client, Prefix(marked.cluster)
    prefix.put({f"{marked.marker}.wav": 440})
    watch = prefix.start(client, job=marked.fields(), watch=True, formats=["txt"])
    eventually(lambda: client.ingestion(watch.id).counts.succeeded)
    assert (
        marked.cluster.http_as(marked.key).delete(f"/v1/ingestions/{watch.id}").status_code == 204
    )
    assert marked.places() == []
    assert prefix.written(f"{marked.marker}.wav.txt") == f"{marked.marker}\n"


def test_a_batch_is_erased_with_its_files_but_for_an_input_that_another_has(marked):
    client = marked.client
    first = marked.run_batch([transcription("a", data_url(marked.sound), **marked.fields())])
    second = client.wait_for_batch(client.create_batch(first.input_file_id, TRANSCRIPTIONS).id, 60)
    client.delete_batch(first.id)
    assert {file.id for file in client.files()} == {second.input_file_id, second.output_file_id}
    client.delete_batch(second.id)
    assert marked.places() == []


def test_the_scheduler_finishes_what_an_api_that_died_had_begun(marked):
    client, database, prefix = marked.client, marked.cluster.database, Prefix(marked.cluster)
    job = client.wait(client.submit(marked.file, **marked.fields()).id, 60)
    prefix.put({f"{number}.wav": 440 for number in range(3)})
    ingestion = client.wait_for_ingestion(prefix.start(client, job=marked.fields()).id, 60)
    erase_jobs(database, [job.id])
    ingestions.erase_ingestion(database, ingestion.id, None)
    marked.wait_until_gone()


@pytest.mark.parametrize("stream", [False, True])
def test_a_chat_that_says_not_to_store_is_erased_once_delivered_and_still_counts(marked, stream):
    theirs = openai.OpenAI(base_url=f"{marked.cluster.url}/v1", api_key=marked.key)
    chat = {"model": "scripted-text", "stream": stream}

    def ask(text, **options):
        reply = theirs.chat.completions.create(
            messages=[{"role": "user", "content": doing(say=text)}], **chat, **options
        )
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
        return reply.choices[0].message.content

    assert ask(marked.marker, store=False) == marked.marker
    assert ask("Kept") == "Kept"
    assert len(list(marked.client.jobs())) == 1
    assert marked.client.usage()[0].jobs == 2
    marked.wait_until_gone()


def test_such_a_chat_is_erased_later_if_its_client_never_came_back(marked, tmp_path):
    cluster, gate = marked.cluster, tmp_path / "gate"
    content = doing(say=marked.marker, wait_for=str(gate))
    chat = {"model": "scripted-text", "messages": [{"role": "user", "content": content}]}
    with cluster.http_as(marked.key).stream(
        "POST", CHATS, json=chat | {"store": False, "stream": True}
    ) as reply:
        job_id = reply.headers["X-Request-Id"]
    time.sleep(0.5)
    gate.touch()
    assert marked.client.wait(job_id, 60).status == "succeeded"
    cluster.sql("UPDATE jobs SET finished_at = now() - interval '11 min' WHERE id = :id", id=job_id)
    expire(cluster.database, cluster.objects, cluster.settings)
    marked.wait_until_gone()


def test_a_batchs_files_and_jobs_go_when_it_has_passed_the_retention(marked):
    cluster = marked.cluster
    marked.run_batch([transcription("a", data_url(marked.sound), **marked.fields())])
    for table, column in (
        ("jobs", "finished_at"),
        ("ingestions", "finished_at"),
        ("files", "created_at"),
    ):
        age = f"UPDATE {table} SET {column} = now() - interval '11 days' WHERE owner = :owner"
        cluster.sql(age, owner=marked.owner)
    expire(cluster.database, cluster.objects, cluster.settings_with(job_retention_days=10))
    marked.wait_until_gone()
