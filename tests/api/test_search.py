import json
import uuid

import pytest

from omnispool.errors import Refusal
from omnispool.schemas.results import Result, Segment
from omnispool.search.query import SearchQuery
from omnispool.store.jobs.corrections import store_correction
from omnispool.store.jobs.queries import JobFilter
from omnispool.store.migrate import migrate
from omnispool.store.search import index
from omnispool.store.search.pages import search
from tests.support.cluster import eventually
from tests.support.databases import (
    SUCCEEDED,
    counting_work,
    insert_jobs,
    new_database,
    sql,
    upgrade_to,
)
from tests.support.media import scale, tone, wav
from tests.support.results import long_result, replace_result
from tests.support.scripted import script


@pytest.fixture
def owner(service):
    """A client of its own, whose `say` stores a transcript."""
    client = service.client_of(name := f"searcher-{uuid.uuid4().hex[:8]}")

    def say(text, **fields):
        uri = service.put(f"said/{uuid.uuid4()}.wav", wav(tone(1)))
        return client.wait(client.submit(uri, **script(say=text), **fields).id, 60)

    client.say, client.name = say, name
    return client


def test_a_hit_has_its_job_and_time_and_goes_when_the_job_is_erased(service, owner):
    uri = service.put("said/scale.wav", wav(scale(14)[0]))
    job = owner.wait(owner.submit(uri, **script(each_tone=True)).id, 60)
    last = job.result.segments[-1]
    (hit,) = owner.search("1130")
    assert (hit.job, hit.uri) == (job.id, uri)
    assert (hit.start, hit.end, hit.text) == (last.start, last.end, last.text)
    assert hit.start > 30
    owner.delete(job.id)
    assert list(owner.search("1130")) == []
    assert service.sql("SELECT FROM transcript_parts WHERE job_id = :id", id=job.id) == []


def test_only_an_admin_who_names_the_owner_finds_anothers_words(service, owner):
    job, stranger = owner.say("明日の会議 quokka"), service.client_of("stranger")
    assert [hit.job for hit in owner.search("会議")] == [job.id]
    assert list(stranger.search("quokka")) == list(service.client.search("quokka")) == []
    assert [hit.job for hit in service.client.search("quokka", owner=owner.name)] == [job.id]
    with pytest.raises(Refusal, match="Only an admin"):
        list(stranger.search("quokka", owner=owner.name))


def test_filters_narrow_and_pages_go_on(owner):
    jobs = [owner.say("lost card", metadata={"desk": desk}) for desk in "aba"]
    assert [hit.job for hit in owner.search("card", limit=1)] == [job.id for job in jobs[::-1]]
    assert [hit.job for hit in owner.search("card", {"desk": "b"})] == [jobs[1].id]
    assert [hit.job for hit in owner.search("card", uri=jobs[0].inputs[0].uri)] == [jobs[0].id]
    for mistake, reason in [({"modle": "a"}, "model"), ({"after": "x"}, "last_id")]:
        with pytest.raises(Refusal, match=reason):
            list(owner.search("card", **mistake))


def test_other_forms_of_a_word_are_found_in_the_language_of_the_text(owner):
    english = owner.say("We don’t give refunds of $5,000 for the Wi-Fi in Łódź")
    german = owner.say("Zwei Rechnungen", language="de")
    translated = owner.say("Two invoices", language="de", task="translate")
    for query, job in [
        ("dont refund 5000 wifi Lodz", english),
        ("rechnung", german),
        ("invoicing", translated),
    ]:
        assert [hit.job for hit in owner.search(query)] == [job.id], query
    assert list(owner.search('"refund"')) == []


def test_a_query_is_only_words(owner):
    job = owner.say("It's a & b | c:* \\ é")
    assert [hit.job for hit in owner.search("it's !a & (b | c:*) \\ 'é'")] == [job.id]


def test_a_transcript_of_an_earlier_release_is_indexed_and_found_across_its_parts(service, owner):
    job, result = owner.say("replaced"), long_result(1)
    replace_result(service, job.id, result)
    service.sql("DELETE FROM transcript_parts WHERE job_id = :id", id=job.id)
    service.sql("INSERT INTO unindexed_jobs VALUES (:id)", id=job.id)
    parts = "SELECT own_segments FROM transcript_parts WHERE job_id = :id ORDER BY number"
    (count,), *_ = eventually(lambda: service.sql(parts, id=job.id))
    before, after = result.segments[count - 1 : count + 1]
    phrase = " ".join([*before.text.split()[-2:], *after.text.split()[:2]])
    assert [(hit.start, hit.end) for hit in owner.search(f'"{phrase}"')] == [
        (before.start, after.end)
    ]
    word = after.text.split()[0]
    starts = [segment.start for segment in result.segments if word in segment.text.split()]
    assert [hit.start for hit in owner.search(word, limit=2)] == starts


def test_an_upgrade_keeps_plain_words_and_warns_until_it_has_indexed_the_rest(cluster):
    segments = [{"start": 0, "end": 1, "text": "Rechnungen"}]
    segments += [{"start": 1, "end": 2, "text": "5,000 refunds", "language": "en"}]
    result = f"'{json.dumps({'language': 'de', 'segments': segments})}'"
    with new_database(cluster) as database:
        upgrade_to(database, "0008")
        insert_jobs(database, 1, **SUCCEEDED | {"result": result})
        as_stored = json.dumps([[each["start"], each["end"], each["text"]] for each in segments])
        terms = "array_to_tsvector(ARRAY['rechnungen', '5', '000', 'refunds', '@' || md5('team')])"
        part = f"'job_1', 0, 'team', {terms}, :segments, 2"
        sql(database, f"INSERT INTO transcript_parts VALUES ({part})", segments=as_stored)
        migrate(database)

        def found(query, owner="team"):
            page = search(database, owner, SearchQuery.parse(query), JobFilter(), 10, "")
            return [hit.start for hit in page.data], [notice.code for notice in page.warnings]

        assert found("refunds") == ([1], ["still_indexing"])
        assert found("refunds", "stranger") == ([], [])
        assert index.index_earlier_jobs(database)
        assert (found("rechnung"), found("5000 refund")) == (([0], []), ([1], []))


def test_indexing_after_an_upgrade_does_not_undo_a_correction_made_meanwhile(empty, monkeypatch):
    def saying(text, version):
        segments = [Segment(start=0, end=1, text=text)]
        return Result(text=text, duration=1, inputs=[], segments=segments, version=version)

    def correct_and_go_on(*arguments):
        monkeypatch.undo()
        store_correction(empty, "job_1", saying("hidden", 2))
        return index.parts_of(*arguments)

    insert_jobs(empty, 1, **SUCCEEDED)
    stored = saying("secret", 1).model_dump_json()
    sql(empty, "UPDATE jobs SET result = CAST(:result AS json)", result=stored)
    sql(empty, "INSERT INTO unindexed_jobs (job_id) VALUES ('job_1')")
    monkeypatch.setattr(index, "parts_of", correct_and_go_on)
    index.index_earlier_jobs(empty)
    hits = {
        word: len(search(empty, "team", SearchQuery.parse(word), JobFilter(), 10, "").data)
        for word in ("secret", "hidden")
    }
    assert hits == {"secret": 0, "hidden": 1}


@pytest.mark.parametrize(
    ("query", "hits"),
    [("common", 10), ("rare", 1), ("absent", 0), ("rares common", 1), ("commona", 0)],
)
def test_a_search_reads_few_of_many_transcripts(empty, query, hits):
    insert_jobs(empty, 4000, **SUCCEEDED)
    parts = index.parts_of([Segment(start=0, end=1, text="common")])
    rare = index.parts_of([Segment(start=0, end=1, text="common rare")])
    with empty.transaction() as connection:
        index.add_parts(connection, {f"job_{n}": parts for n in range(2, 4001)} | {"job_1": rare})
    sql(empty, "SELECT gin_clean_pending_list('parts_by_term')")
    with counting_work(empty) as work:
        page = search(empty, "team", SearchQuery.parse(query), JobFilter(), 10, "")
    assert (len(page.data), work.rows_read < 1500) == (hits, True), work
