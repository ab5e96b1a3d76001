"""A search's cost is bounded and shared, and no hit is lost by that."""

import html
import json
import re
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
import uvicorn

from omnispool import Client
from omnispool.errors import Outage
from omnispool.schemas.results import Segment
from omnispool.schemas.search import SearchPage
from omnispool.search.query import SearchQuery
from omnispool.store.jobs.queries import JobFilter
from omnispool.store.search import index, pages, queries
from omnispool_api import search_routes, search_turns
from omnispool_api.app import create_app
from omnispool_cli.stack.folder import free_port
from omnispool_cli.stack.service_components import OMNISPOOL
from tests.support.cluster import eventually
from tests.support.databases import SUCCEEDED, insert_jobs, sql

pytestmark = pytest.mark.lengthy

PHRASE = '"one two three four"'
HIT, NEAR_MISS = "one two three four.", "one two three, and two three four."
FILLER = "so " * 2000  # which ends a part


def store(database, transcripts, owner="team"):
    """Gives the jobs' ids, the newest first, as the transcripts are."""
    ids = [f"job_{owner}_{n:03}" for n in range(len(transcripts), 0, -1)]
    named = f"'job_{owner}_' || lpad(n::text, 3, '0')"
    insert_jobs(database, len(ids), id=named, owner=f"'{owner}'", **SUCCEEDED)
    with database.transaction() as connection:
        for job_id, texts in zip(ids, transcripts, strict=True):
            segments = [Segment(start=at, end=at + 1, text=text) for at, text in enumerate(texts)]
            index.add_parts(connection, {job_id: index.parts_of(segments)})
    return ids


def all_pages(database, limit, **options):
    query, found = SearchQuery.parse(PHRASE), []
    while not found or found[-1].has_more:
        assert len(found) < 100, "it gets no further"
        after = found[-1].last_id if found else ""
        found.append(pages.search(database, "team", query, JobFilter(), limit, after, **options))
    return found


@pytest.mark.parametrize("spent", ["_CPU_SECONDS_PER_PAGE", "_READING_SECONDS_PER_PAGE"])
def test_pages_that_run_out_of_time_give_every_hit_once(empty, monkeypatch, spent):
    long = [HIT, HIT, FILLER, NEAR_MISS, FILLER, HIT, HIT, HIT]
    ids = store(empty, [*[[NEAR_MISS]] * 26, long, [NEAR_MISS], [HIT], [NEAR_MISS]])
    expected = [*((ids[26], at) for at in (0, 1, 5, 6, 7)), (ids[28], 0)]
    monkeypatch.setattr(pages, spent, 0)
    for limit in (1, 2, 50):
        found = all_pages(empty, limit)
        assert (found[0].data, found[0].has_more) == ([], True)
        assert [(hit.job, hit.start) for page in found for hit in page.data] == expected
        assert max(len(page.data) for page in found) <= limit


def test_a_search_that_nobody_waits_for_checks_no_further_part(empty):
    store(empty, [[HIT]] * 3)
    assert [len(page.data) for page in all_pages(empty, 50, is_abandoned=lambda: True)] == [1, 1, 1]


def test_a_page_ends_at_five_megabytes(empty):
    store(empty, [[HIT] * 120])
    spec = {"task": "transcribe", "inputs": [{"uri": "s3://media/" + "é" * 50_000}]}
    sql(empty, "UPDATE jobs SET spec = :spec", spec=json.dumps(spec))
    found = all_pages(empty, 1000)
    assert [hit.start for page in found for hit in page.data] == list(range(120))
    assert 4_800_000 < max(len(page.model_dump_json().encode()) for page in found) < 5_010_000


def test_a_slow_lookup_is_stopped_and_named(empty, monkeypatch):
    monkeypatch.setattr(queries, "_LOOKUP_SECONDS", 0.1)
    with empty.transaction() as other:
        other.exec_driver_sql("LOCK transcript_parts")
        with pytest.raises(Outage, match="Looking up this search's words"):
            all_pages(empty, 1)


@pytest.fixture(scope="module")
def url(cluster):
    """Of an API in this process, whose limits a test can change."""
    config = uvicorn.Config(create_app(cluster.settings), port=free_port(), log_config=None)
    server = uvicorn.Server(config)
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    eventually(lambda: server.started)
    yield f"http://127.0.0.1:{config.port}"
    server.should_exit = True
    thread.join()


@pytest.fixture
def behind_an_empty_page(cluster, monkeypatch):
    """An owner whose only hit is on the second of three pages."""
    monkeypatch.setattr(pages, "_CPU_SECONDS_PER_PAGE", 0)
    owner = uuid.uuid4().hex
    ids = store(cluster.database, [[NEAR_MISS], [HIT], [NEAR_MISS]], owner)
    yield SimpleNamespace(key=cluster.new_key(owner)[0], job=ids[1])
    cluster.sql("DELETE FROM jobs WHERE owner = :owner", owner=owner)


def test_the_client_and_the_command_go_on_after_an_empty_page(
    url, behind_an_empty_page, monkeypatch
):
    with Client(url, behind_an_empty_page.key) as client:
        assert [hit.job for hit in client.search(PHRASE)] == [behind_an_empty_page.job]
    monkeypatch.setenv("OMNISPOOL_URL", url)
    monkeypatch.setenv("OMNISPOOL_API_KEY", behind_an_empty_page.key)
    printed = subprocess.check_output([*OMNISPOOL, "search", PHRASE, "--json"])
    assert [hit["job"] for hit in json.loads(printed)] == [behind_an_empty_page.job]


def test_the_client_the_command_and_the_dashboard_say_that_the_index_is_not_complete(
    cluster, url, behind_an_empty_page, monkeypatch
):
    key, said = behind_an_empty_page.key, "still indexing"
    monkeypatch.setattr(pages, "has_unindexed_jobs", lambda *_: True)
    with Client(url, key) as client, pytest.warns(UserWarning, match=said):
        list(client.search("absent"))
    monkeypatch.setenv("OMNISPOOL_URL", url)
    monkeypatch.setenv("OMNISPOOL_API_KEY", key)
    printed = subprocess.run([*OMNISPOOL, "search", PHRASE], capture_output=True, text=True)
    assert printed.stderr.count(said) == 1
    with cluster.http_as(None, url) as http:
        http.post("/dashboard/sign-in", data={"key": key})
        assert said in http.get("/dashboard/search?q=absent").text


def test_the_dashboard_does_not_take_an_empty_page_for_no_hits(cluster, url, behind_an_empty_page):
    with cluster.http_as(None, url) as http:
        http.post("/dashboard/sign-in", data={"key": behind_an_empty_page.key})
        shown = [http.get("/dashboard/search", params={"q": PHRASE}).text]
        while onward := re.search(r'rel="next" href="([^"]+)"', shown[-1]):
            shown.append(http.get("/dashboard/search" + html.unescape(onward[1])).text)
        assert "No transcript of" in http.get("/dashboard/search?q=absent").text
    first, second, last = shown
    assert "still to search" in first
    assert behind_an_empty_page.job in second
    assert "no more hits" in last


@pytest.fixture
def endless(monkeypatch):
    """Makes a search for `endless` run until it is abandoned or `release` is set."""
    state = SimpleNamespace(started=[], ended=[], release=threading.Event())

    def search(_database, owner, query, _wanted, _limit, _after, is_abandoned):
        if query == SearchQuery.parse("endless"):
            state.started.append(owner)
            eventually(lambda: state.release.is_set() or is_abandoned())
            state.ended.append(owner)
        return SearchPage(data=[], has_more=False, last_id=None)

    monkeypatch.setattr(search_routes, "search", search)
    yield state
    state.release.set()


def test_one_owners_searches_leave_room_for_anothers(cluster, url, endless, monkeypatch):
    monkeypatch.setattr(search_turns, "_WAIT_SECONDS", 0.2)
    busy, other = (cluster.http_as(cluster.new_key(name)[0], url) for name in ("busy", "other"))
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(busy.get, "/v1/search?q=endless") for _ in range(2)]
        eventually(lambda: len(endless.started) == 2)
        refused, served = busy.get("/v1/search?q=quick"), other.get("/v1/search?q=quick")
        endless.release.set()
    assert (refused.status_code, served.status_code) == (429, 200)
    assert "Too many searches" in refused.json()["error"]["message"]
    assert [each.result().status_code for each in running] == [200, 200]
    assert busy.get("/v1/search?q=quick").status_code == 200


def test_searches_stop_or_never_start_when_their_clients_leave(cluster, url, endless):
    http = cluster.http_as(cluster.new_key("impatient")[0], url)

    def leave():
        with pytest.raises(httpx.ReadTimeout):
            http.get("/v1/search?q=endless", timeout=1)

    leave()
    # Sooner than the API gives up on a thread, which stops it too.
    eventually(lambda: endless.ended, 5)
    with ThreadPoolExecutor() as pool:
        for _ in range(2):
            pool.submit(http.get, "/v1/search?q=endless")
        eventually(lambda: len(endless.started) == 3)
        leave()
        http.get("/healthz")  # by when the API has seen it leave
        endless.release.set()
    assert http.get("/v1/search?q=quick").status_code == 200
    assert len(endless.started) == 3


def test_a_search_stops_when_the_api_gives_up_on_it(cluster, url, endless, monkeypatch):
    http = cluster.http_as(cluster.new_key("patient")[0], url)
    monkeypatch.setattr("omnispool_api.http.threads._DATABASE_SECONDS", 1)
    assert http.get("/v1/search?q=endless").status_code == 503
    eventually(lambda: endless.ended, 5)
