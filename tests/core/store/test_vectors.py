"""Vectors in a real pgvector, and the service without it or without a worker."""

import json
import uuid

import numpy as np
import pytest
from pydantic import SecretStr

from omnispool import Client
from omnispool.embeddings.passages import passages_of
from omnispool.embeddings.queries import QueryVector
from omnispool.errors import OmnispoolError, Refusal
from omnispool.ids import new_id
from omnispool.schemas.requests import JobSpec, StoredInput
from omnispool.schemas.results import Result, Segment
from omnispool.store.database import Database
from omnispool.store.jobs.queries import JobFilter
from omnispool.store.jobs.submissions import insert_jobs
from omnispool.store.migrate import migrate
from omnispool.store.vectors.indexes import tend_indexes
from omnispool.store.vectors.search import search_nearest
from omnispool.store.vectors.table import has_vectors, require_vectors, space_of
from tests.support.databases import new_database, separate_url, sql

INDEXES = "SELECT indexrelname, idx_scan FROM pg_stat_user_indexes WHERE indexrelname ~ '_near_'"


def add_job(database, owner, vectors, **metadata):
    job_id, inputs = new_id("job"), [StoredInput(uri="s3://media/a.mp4")]
    spec = JobSpec(task="transcribe", model="m", inputs=inputs, metadata=metadata)
    with database.transaction() as connection:
        insert_jobs(connection, {job_id: spec}, owner=owner)
    done = "status = 'succeeded', finished_at = now(), result = '{}'"
    sql(database, f"UPDATE jobs SET {done} WHERE id = :id", id=job_id)
    sql(
        database,
        "INSERT INTO vectors SELECT :id, 'm', n, :space, 'speech', n - 1, n, NULL, v::halfvec, '' "
        "FROM unnest(CAST(:vectors AS text[])) WITH ORDINALITY AS each (v, n)",
        id=job_id,
        space=space_of(owner, "m"),
        vectors=list(map(json.dumps, vectors.tolist())),
    )
    return job_id


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_an_owner_finds_its_own_nearest_however_near_anothers_are(empty):
    random = np.random.default_rng(0)
    query, own = unit(random.normal(size=16)), unit(random.normal(size=(600, 16)))
    add_job(empty, "crowd", unit(query + random.normal(0, 0.01, (1500, 16))))
    job, rare = add_job(empty, "one", own), add_job(empty, "one", -query[None], kind="rare")
    asked = QueryVector(weights="m", vector=query.tolist())

    def nearest(wanted):
        return [(h.job, h.start) for h in search_nearest(empty, "one", asked, wanted, 10, "").data]

    exact = [(job, index) for index in np.argsort(own @ -query)[:10]]
    assert nearest(JobFilter()) == exact
    tend_indexes(empty, least_vectors=500)
    assert len(sql(empty, INDEXES)) == 2
    assert nearest(JobFilter()) == exact
    assert nearest(JobFilter(metadata={"kind": "rare"})) == [(rare, 0)]
    sql(empty, "SELECT pg_stat_force_next_flush()")
    assert sorted(bool(row.idx_scan) for row in sql(empty, INDEXES)) == [False, True]
    sql(empty, "DELETE FROM steps; DELETE FROM jobs WHERE owner = 'crowd'")
    tend_indexes(empty, least_vectors=500)
    assert [row[0][-32:] for row in sql(empty, INDEXES)] == [space_of("one", "m").hex]


def test_a_database_without_pgvector_is_migrated_and_gets_vectors_once_it_has_it(cluster):
    role = f"plain_{uuid.uuid4().hex}"
    with new_database(cluster) as as_admin:
        sql(as_admin, f"CREATE ROLE {role}; GRANT ALL ON SCHEMA public TO {role}")
        sql(as_admin, "CREATE EXTENSION pg_trgm")
        url = SecretStr(f"{separate_url(cluster)}?options=-c%20role%3D{role}")
        database = Database(cluster.settings.model_copy(update={"database_url": url}))
        migrate(database)
        tend_indexes(database)
        with pytest.raises(Refusal, match="need pgvector"):
            require_vectors(database, "embed")
        sql(as_admin, "CREATE EXTENSION vector")
        migrate(database)
        assert has_vectors(database)
        database.close()


@pytest.mark.lengthy
def test_without_a_model_or_its_worker_the_refusal_gives_the_remedy(cluster):
    with pytest.raises(OmnispoolError, match="--model multilingual-minilm --model siglip-base"):
        cluster.client.submit("s3://media/a.mp4", embed=True)
    api, url = cluster.another_api(models="scripted,siglip-base")
    with cluster.running(api):
        client = Client(url, cluster.key, retries=0)
        with pytest.raises(OmnispoolError, match="No deployed model embeds text"):
            next(client.search("a car", by="meaning"))
        cluster.sql("DELETE FROM workers WHERE model = 'siglip-base'")
        with pytest.raises(OmnispoolError, match="omnispool worker --model siglip-base"):
            next(client.search("a car", by="picture"))


def test_short_sentences_share_a_passage_but_not_across_a_pause_and_none_is_lost():
    said = [(0, "Yes."), (1, "Go on."), (9, "Right."), (10, "word " * 200)]
    segments = [Segment(start=start, end=start + 1, text=text.strip()) for start, text in said]
    passages = passages_of(Result(text="", duration=0, inputs=[], segments=segments))
    assert [(each.start, each.text) for each in passages[:2]] == [(0, "Yes. Go on."), (9, "Right.")]
    assert [each.text.count("word") for each in passages[2:]] == [80, 80, 40]
