"""Rows that a later release wrote are shown, and are not worked on."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from omnispool.formats.table import render_stored
from omnispool.ids import new_api_secret
from omnispool.jobs.requirements import job_requirements
from omnispool.schemas.ingestions import IngestionRequest
from omnispool.schemas.requests import JobSpec
from omnispool.store import keys
from omnispool.store.ingestions import controls, items, listing, records
from omnispool.store.jobs import queries
from omnispool.store.jobs.submissions import create_job
from omnispool.store.migrate import migrate, require_migrated
from omnispool.store.workers import recent_workers
from tests.support.claims import claim_job
from tests.support.databases import insert_rows, sql

NEWER_OPTIONS = [{"redact": ["age"]}, {"mood": True}, {"channels": "auto"}, {"temperature": 9}]


@pytest.fixture
def key(empty):
    return keys.create_key(empty, new_api_secret(), "team")


@pytest.mark.parametrize("newer", NEWER_OPTIONS)
def test_a_job_that_cannot_be_read_whole_is_shown_but_not_started_or_charged(empty, key, newer):
    create_job(empty, "job_1", JobSpec(task="transcribe", model="m", inputs=[]), key)
    sql(
        empty,
        "UPDATE jobs SET spec = spec::jsonb || CAST(:newer AS jsonb)",
        newer=json.dumps(newer),
    )
    assert claim_job(empty, "job_1", "worker", 60) is None
    job = queries.get_job(empty, "job_1", None)
    assert job.status == "queued"
    assert job.attempts == 0
    assert [event.type for event in queries.list_events(empty, "job_1", None).data] == ["queued"]
    assert sql(empty, "SELECT published_at FROM jobs") == [(None,)], "it would hold up its line"


@pytest.mark.parametrize("newer", [{"notifications": {}}, *({"job": job} for job in NEWER_OPTIONS)])
def test_such_an_ingestion_is_shown_and_controlled_and_stops_no_other(empty, key, newer):
    request = IngestionRequest(source="s3://media/")
    first, second = (records.create_ingestion(empty, request, key, None) for _ in range(2))
    change = (
        "UPDATE all_ingestions SET request = request::jsonb || CAST(:newer AS jsonb) WHERE id = :id"
    )
    sql(empty, change, newer=json.dumps(newer), id=first.id)

    assert [spec.id for spec, _ in items.ingestions_with_work(empty)] == [second.id]
    taken = [listing.take_listing(empty, 60) for _ in range(3)]
    assert [found.spec.id for found in taken if found] == [second.id]
    assert len(records.list_ingestions(empty, None, 10, "").data) == 2
    assert controls.cancel(empty, first.id, None).status == "cancelled"


def test_a_workers_details_may_have_more_or_fewer_fields(empty):
    details = """'{"slots": 4, "helpers": 2, "device": ["cuda:0"]}'"""
    insert_rows(empty, "workers", 1, id="'w'", model="'m'", state="'ready'", details=details)
    (worker,) = recent_workers(empty)
    assert worker.details.slots == 4


def test_a_job_requires_only_what_the_first_release_lacked():
    class Redaction(BaseModel):
        kinds: list[Literal["name", "number"]] = []

    class NextSpec(JobSpec):
        channels: Literal["mix", "split", "auto"] = "mix"
        words: bool = False
        names: list[str] = Field(default_factory=list)
        redaction: Redaction | None = None

    usual = {"task": "ask", "model": "m", "inputs": [{"uri": "a", "filename": "b"}], "stop": "c"}
    assert job_requirements(NextSpec(**usual, channels="split", words=False)) == []
    newer = NextSpec(**usual, channels="auto", words=True, redaction={"kinds": ["name"]})
    assert job_requirements(newer) == [
        "channels=auto",
        "redaction",
        "redaction.kinds",
        "redaction.kinds=name",
        "words",
    ]


def test_a_results_newer_fields_are_passed_on():
    segment = {"start": 0.0, "end": 1.0, "text": "Hi", "input": 0, "mood": "calm"}
    stored = {"text": "Hi", "duration": 1, "inputs": [], "segments": [segment], "topics": [1]}
    shown = json.loads(render_stored(json.dumps(stored), "json"))
    assert shown["segments"] == [segment]
    assert shown["topics"] == [1]


def test_migrating_leaves_a_later_releases_schema_alone(empty):
    sql(empty, "UPDATE alembic_version SET version_num = 'later'")
    migrate(empty)
    require_migrated(empty)
    assert sql(empty, "SELECT version_num FROM alembic_version") == [("later",)]
