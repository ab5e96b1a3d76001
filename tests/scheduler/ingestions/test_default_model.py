"""Ingestions that name no model, while the deployment's default changes."""

import json

import pytest

from omnispool import Client
from tests.support.prefixes import TONES, Prefix

pytestmark = pytest.mark.lengthy

OLD, NEW, JAPANESE = "scripted", "few-languages", 3000
MODELS = f"{NEW},{OLD}"


@pytest.fixture(scope="module")
def new_default(service):
    """Gives a client of an API whose default is NEW. The service's own API still has OLD."""
    api, url = service.another_api(models=MODELS)
    worker = service.worker(NEW, "tests.support.scripted_languages", models=MODELS)
    with (
        service.without(service.main_scheduler),
        service.running(api, worker, service.scheduler(models=MODELS)),
        Client(url, service.key) as client,
    ):
        yield client


@pytest.fixture
def prefix(service, new_default):
    prefix = Prefix(service)
    prefix.put({"a.wav": 500})
    return prefix


def jobs_of(prefix, **fields):
    """Runs an ingestion, and gives the models of its own jobs, and how much it skipped as done."""
    ingestion = prefix.run(**fields)
    assert (ingestion.status, ingestion.counts.failed) == ("completed", 0)
    models = sorted(job.model for job in prefix.cluster.client.jobs(ingestion=ingestion.id))
    return models, ingestion.skipped_because.get("done_already", 0)


def named(model, **fields):
    return TONES | {"model": model} | fields


@pytest.mark.parametrize("fields", [{}, {"output": None}], ids=["with output", "without"])
def test_work_stays_done_under_a_new_default_until_that_is_named(prefix, new_default, fields):
    assert jobs_of(prefix, **fields) == ([OLD], 0)
    prefix.put({"b.wav": 600})
    assert jobs_of(prefix, client=new_default, **fields) == ([NEW], 1)
    assert jobs_of(prefix, job=named(NEW), **fields) == ([NEW], 1)


def test_work_of_a_release_that_did_not_record_the_naming_stays_done(service, prefix, new_default):
    # Such a release always stored a model, and made its ledger's entries with it.
    earlier = prefix.run(job=named(OLD))
    service.sql(
        "UPDATE jobs SET spec = CAST(spec AS jsonb) - 'model_was_named' WHERE ingestion_id = :id",
        id=earlier.id,
    )
    assert jobs_of(prefix, client=new_default) == ([], 1)


def test_a_new_format_reuses_the_old_defaults_transcript(prefix, new_default):
    prefix.run(formats=["txt"])
    assert jobs_of(prefix, client=new_default, formats=["json"]) == ([], 0)
    assert json.loads(prefix.written("a.wav.json"))["model"] == OLD


def test_leaving_out_a_name_redoes_the_work_only_if_the_default_is_another(prefix, new_default):
    prefix.run(job=named(OLD))
    assert jobs_of(prefix) == ([], 1)
    assert jobs_of(prefix, client=new_default) == ([NEW], 0)


def test_leaving_out_a_name_redoes_work_that_lacked_a_language(service, prefix, new_default):
    prefix.run(job=named(NEW))
    assert jobs_of(prefix, client=new_default) == ([], 1)
    (outcome,) = service.client.outcomes(prefix.run(job=named(NEW)).id)
    service.sql(
        "UPDATE jobs SET result = CAST(result AS jsonb) || CAST(:change AS jsonb) WHERE id = :id",
        change=json.dumps({"warnings": [{"code": "other_language", "message": ""}]}),
        id=outcome.job_id,
    )
    assert jobs_of(prefix, client=new_default) == ([NEW], 0)


def test_an_object_in_another_language_moves_and_stays_done(prefix, new_default):
    prefix.put({"b.wav": JAPANESE})
    assert jobs_of(prefix, client=new_default) == ([NEW, OLD], 0)
    assert jobs_of(prefix, client=new_default) == ([], 2)
    assert jobs_of(prefix, job=named(OLD)) == ([OLD], 1)


def test_a_rows_language_sends_it_elsewhere_unless_the_model_is_named(prefix, new_default):
    prefix.put({"b.wav": 600})
    rows = f"uri,language\n{prefix.source}a.wav,de\n{prefix.source}b.wav,ja\n"
    manifest = prefix.cluster.put(f"{prefix.key}rows.csv", rows.encode())
    assert jobs_of(prefix, client=new_default, manifest=manifest) == ([NEW, OLD], 0)
    assert jobs_of(prefix, manifest=manifest) == ([], 2)
    refused = prefix.run(manifest=manifest, job=named(NEW))
    errors = [each.error.code for each in new_default.outcomes(refused.id) if each.error]
    assert errors == ["unknown_language"]
