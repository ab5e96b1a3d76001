"""The Python client's sources, its types, and its form for asyncio."""

import asyncio
import gzip
import inspect
import io
import json
import os
import subprocess
import sys
import threading
import uuid
from typing import Literal, get_args, get_origin

import pytest
from pydantic import BaseModel

from client.write_options import TARGET, options_source
from omnispool import AsyncClient, Client
from omnispool.errors import Outage, Refusal
from omnispool.schemas.replies import MAY_GROW
from omnispool_cli.stack.folder import free_port
from tests.support.batches import TRANSCRIPTIONS, line
from tests.support.media import tone, wav
from tests.support.scripted import script
from tests.support.web import web_server

SOUND = wav(tone(1, 700))


def pipe(_folder):
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as file:
        file.write(SOUND)
    return os.fdopen(reading, "rb")


def just_written(_folder):
    file = io.BytesIO()
    file.write(SOUND)
    return file


def compressed(folder):
    (folder / "a.wav.gz").write_bytes(gzip.compress(SOUND))
    return gzip.open(folder / "a.wav.gz")


def on_disk(folder):
    (folder / "día.wav").write_bytes(SOUND)
    return (folder / "día.wav").open("rb")


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (lambda _: SOUND, "upload"),
        (lambda _: ("call.wav", bytearray(SOUND)), "call.wav"),
        (just_written, "upload"),
        (pipe, "upload"),
        (compressed, "a.wav.gz"),
        (on_disk, "día.wav"),
    ],
)
def test_a_file_may_be_bytes_or_any_binary_file(cluster, tmp_path, source, name):
    (stored,) = cluster.client.submit(source(tmp_path), model="unhosted").inputs
    assert (stored.filename, cluster.read(stored.uri)) == (name, SOUND)


@pytest.mark.parametrize("source", [io.StringIO("text"), 7, [SOUND]])
def test_anything_else_is_refused_in_words(source):
    with pytest.raises(Refusal, match="opened with 'rb'"):
        Client("http://127.0.0.1:1", "key").submit(source)


@pytest.mark.parametrize("name", ["kept#2", "kept?x", "other/../kept"])
def test_a_folders_name_is_sent_whole_and_never_reaches_another_folder(cluster, name):
    client = cluster.client
    client.put_folder_file("kept", "a.wav", SOUND)
    for call in (
        lambda: client.list_folder(name),
        lambda: client.put_folder_file(name, "a.wav", b"other"),
        lambda: client.delete_folder_file(name, "a.wav"),
        lambda: client.delete_folder(name),
    ):
        with pytest.raises(Refusal):
            call()
    assert cluster.read(f"{client.list_folder('kept')[0]}a.wav") == SOUND


def test_the_typed_options_are_those_of_the_apis_models():
    assert TARGET.read_text() == options_source(), "Run: make client-options"


def test_none_stands_for_the_default_inside_an_ingestions_options_too(cluster):
    ingestion = cluster.client.ingest(
        "s3://media/nothing/",
        job={"model": "unhosted", "speakers": None},
        subtitles={"max_lines": 1, "labels": None},
        dry_run=True,
    )
    assert ingestion.subtitles == {"max_line_width": 42, "max_lines": 1, "labels": True}


def test_a_later_servers_fields_and_choices_are_kept_but_refused_in_a_request(cluster):
    job = cluster.client.cancel(cluster.client.submit("s3://media/a.wav", model="unhosted").id)
    later = {
        "task": "compose",
        "redact": ["name", "mood"],
        "questions": [{"name": "a", "preset": "minutes", "language": "pt"}],
        "colour": "blue",
    }
    result = {"text": "", "duration": 1, "inputs": [{"kind": "document", "duration": 1}]}
    reply = json.dumps(job.model_dump(mode="json") | later | {"result": result}).encode()
    with web_server(lambda _: (200, {}, reply)) as api:
        read = Client(api.url, "key").get(job.id)
    assert (read.task, read.redact, read.colour) == ("compose", ["name", "mood"], "blue")
    assert (read.questions[0].preset, read.questions[0].language) == ("minutes", "pt")
    assert json.loads(read.model_dump_json(warnings="error"))["result"]["inputs"][0]["kind"] == (
        "document"
    )
    for name, value in later.items():
        with pytest.raises(Refusal, match=name):
            cluster.client.submit("s3://media/a.wav", model="unhosted", **{name: value})


def test_every_choice_in_a_reply_may_grow_but_the_statuses():
    def closed_choices(annotation, where):
        if MAY_GROW in getattr(annotation, "__metadata__", ()):
            return
        if get_origin(annotation) is Literal and len(get_args(annotation)) > 1:
            yield where
        elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
            for name, field in annotation.model_fields.items():
                yield from closed_choices(field.rebuild_annotation(), name)
        for argument in get_args(annotation):
            yield from closed_choices(argument, where)

    methods = inspect.getmembers(Client, inspect.isfunction)
    replies = [method.__annotations__["return"] for _, method in methods]
    assert {name for reply in replies for name in closed_choices(reply, "")} == {"status"}


def test_importing_it_loads_no_server_library():
    code = "import sys; from omnispool import AsyncClient, Client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    servers = {"boto3", "botocore", "celery", "kombu", "redis", "fastapi", "starlette", "uvicorn"}
    servers |= {"sqlalchemy", "psycopg", "alembic", "prometheus_client", "opentelemetry", "numpy"}
    assert "httpx" in loaded
    assert loaded & servers == set()


def test_the_async_form_has_every_method():
    def methods(kind):
        found = inspect.getmembers(kind, inspect.isfunction)
        return {name for name, _ in found if not name.startswith("_")}

    assert methods(AsyncClient) == methods(Client)


@pytest.mark.lengthy
def test_the_async_form_submits_streams_and_lists_side_by_side_without_threads(service):
    async def run(client, hertz):
        job = await client.submit(wav(tone(1, hertz)), **script(sleep=0.2))
        streamed = [segment.text async for segment in client.stream(job.id)]
        assert threading.active_count() <= threads
        return streamed, (await client.wait(job.id, 60)).result.text

    async def main():
        async with AsyncClient(service.url, service.new_key(str(uuid.uuid4()))[0]) as client:
            texts = await asyncio.gather(*(run(client, hertz) for hertz in (400, 500, 600)))
            assert texts == [([text], text) for text in ("400 Hz", "500 Hz", "600 Hz")]
            assert len([job async for job in client.jobs(limit=2)]) == 3
            assert service.read((await client.upload(SOUND)).uri) == SOUND
            await client.put_folder_file("notes", "a.wav", SOUND)
            assert list((await client.list_folder("notes"))[1]) == ["a.wav"]
            with pytest.raises(Refusal, match="There is no job"):
                await client.get("job_none")

    threads = threading.active_count()
    asyncio.run(main())


def test_the_async_form_can_be_cancelled_and_retries_a_lost_connection(cluster):
    async def main():
        async with AsyncClient(cluster.url, cluster.key) as client:
            job = await client.submit("s3://media/a.wav", model="unhosted")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.wait(job.id), 0.2)
            assert (await client.cancel(job.id)).status == "cancelled"
        async with AsyncClient(f"http://127.0.0.1:{free_port()}", "key", retries=1) as client:
            with pytest.raises(Outage, match="Cannot reach"):
                await client.models()

    asyncio.run(main())


def test_a_repeated_upload_sends_the_whole_file_again():
    statuses = iter([503, 400])
    with web_server(lambda _: (next(statuses), {}, b"")) as api, pytest.raises(Refusal):
        Client(api.url, "key").submit(pipe(None))
    assert [SOUND in request.body for request in api.received] == [True, True]


@pytest.mark.lengthy
def test_it_runs_a_batch(service):
    client = service.client_of(str(uuid.uuid4()))
    request = line("a", TRANSCRIPTIONS, file_url=client.upload(SOUND).uri, voice_detection=False)
    file = client.create_file(request.encode())
    batch = client.wait_for_batch(client.create_batch(file.id, TRANSCRIPTIONS).id, 60)
    assert b'"text": "700 Hz"' in b"".join(client.file_content(batch.output_file_id))
    assert list(client.batches()) == [batch]
    client.delete_file(file.id)
    assert list(client.files()) == [client.file(batch.output_file_id)]
