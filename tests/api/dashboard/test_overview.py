"""The overview and the workers' page tell the truth about a service that has nothing else to do."""

import copy
import re
import time

import pytest
from playwright.sync_api import expect
from sqlalchemy import text

from omnispool import Client
from tests.support.cluster import eventually
from tests.support.databases import insert_rows, separate_url
from tests.support.media import scale, tone, wav
from tests.support.prefixes import Prefix
from tests.support.scripted import script

pytestmark = [pytest.mark.lengthy, pytest.mark.slow]


@pytest.fixture
def alone(cluster, empty, monkeypatch):
    """The cluster's servers, with a database, a queue, an API and a scheduler of its own."""
    monkeypatch.setenv("OMNISPOOL_DATABASE_URL", separate_url(cluster))
    monkeypatch.setenv(
        "OMNISPOOL_REDIS_URL", cluster.settings.redis_url.get_secret_value()[:-1] + "5"
    )
    alone = copy.copy(cluster)
    alone.database, before = empty, len(cluster.components)
    (api, alone.url), alone.main_scheduler = alone.another_api(), alone.scheduler()
    alone.key = alone.new_key("ops", admin=True)[0]
    alone.client = Client(alone.url, alone.key)
    alone.start(api, alone.main_scheduler)
    yield alone
    for component in cluster.components[before:]:
        component.kill()


@pytest.fixture
def page(open_page, alone):
    return open_page(alone.url, alone.key)


def drain_cell(page):
    return page.locator("#model-scripted [data-label='Time to drain']")


def as_seconds(shown):
    found = re.fullmatch(r"([\d.,]+) (s|min|h)", shown)
    return found and float(found[1].replace(",", "")) * {"s": 1, "min": 60, "h": 3600}[found[2]]


@pytest.mark.parametrize(
    ("files", "sound", "sleep"),
    [(64, tone(1), 4), (6, scale(96)[0], 3)],
    ids=["short clips", "long recordings"],
)
def test_time_to_drain_is_within_a_factor_of_two_from_a_quarter_on(
    alone, page, files, sound, sleep
):
    alone.start(worker := alone.worker())
    alone.client.wait(alone.client.submit(wav(tone(1)), **script()).id, 60)
    earlier = (
        "started_at = started_at - interval '3 min', finished_at = finished_at - interval '3 min'"
    )
    alone.sql(f"UPDATE jobs SET {earlier}")
    prefix = Prefix(alone)
    prefix.put({f"{number}.wav": wav(sound) for number in range(files)})
    with alone.frozen(worker):
        ingestion = prefix.start(job=script(sleep=sleep), output=None)
        eventually(lambda: alone.client.ingestion(ingestion.id).counts.queued)
        page.reload()
        expect(drain_cell(page)).to_have_text("not known yet")
    shown = []
    share_done = "SELECT sum(progress) / :files FROM jobs WHERE ingestion_id IS NOT NULL"
    while (done := alone.sql(share_done, files=files)[0][0] or 0) < 1:
        page.reload()
        shown.append((time.monotonic(), done, drain_cell(page).inner_text()))
        time.sleep(0.5)
    end = time.monotonic()
    # In the last seconds, the time between two looks is itself a factor of two.
    judged = [(text, end - at) for at, done, text in shown if done >= 0.25 and end - at > 3]
    print("shown against true:", [f"{text}/{truth:.0f}" for text, truth in judged])
    assert len(judged) >= 10
    assert all(0.5 <= (as_seconds(text) or 0) / truth <= 2 for text, truth in judged)


def test_a_killed_worker_is_a_warning_and_is_one_row_once_it_is_restarted(alone, page):
    alone.main_scheduler.kill()
    alone.start(worker := alone.worker(worker_slots=20, lease_seconds=600), alone.scheduler())
    jobs = [alone.client.submit(wav(tone(1)), **script(sleep=600)) for _ in range(20)]
    expect(page.locator("#model-scripted [data-label=Running]")).to_have_text("20")
    expect(page.locator("#banners")).to_have_text("Work is flowing.")
    worker.kill()
    expect(page.locator("#model-scripted [data-label=Workers]")).to_have_text("0")
    assert "gone with 20 jobs" in page.locator("#banners .bad").inner_text()
    assert drain_cell(page).inner_text() == "no worker is ready"
    page.goto(f"/dashboard/jobs/{jobs[0].id}")
    expect(page.locator("#banners")).to_contain_text("Its worker is gone")
    alone.start(worker)
    page.goto("/dashboard/workers")
    expect(page.locator("tbody .badge")).to_have_text(["ready"])
    expect(page.locator("[data-label=Restarts]")).to_have_text("1")


def test_a_frozen_scheduler_and_a_paused_ingestion_are_named(alone, page):
    alone.start(alone.worker())
    with alone.frozen(alone.main_scheduler):
        ingestion = alone.client.ingest("s3://media/none/")
        page.reload()
        assert "Nothing is waiting" not in page.locator("#banners").inner_text()
        expect(page.locator("#banners .bad")).to_contain_text("No scheduler is answering")
        page.goto(f"/dashboard/ingestions/{ingestion.id}")
        expect(page.locator("#state .bad")).to_contain_text("No scheduler is answering")
        alone.client.pause(ingestion.id)
    page.goto("/dashboard")
    expect(page.locator("#banners")).to_have_text("1 ingestion is paused.")


def test_a_model_that_loads_raises_no_alarm(alone, page, tmp_path):
    worker = alone.worker(scripted_loads_until=tmp_path / "loaded", worker_slots=100)
    worker.start()
    expect(page.locator("#banners")).to_have_text("Nothing is waiting. Loading scripted.")
    assert "omnispool worker" not in page.locator("main").inner_text()
    # As if they had waited through a long load, and Redis had yet to hand them over.
    job = alone.client.submit(wav(tone(1)), **script())
    alone.sql("UPDATE steps SET not_before = now() - interval '5 min'")
    with alone.database.transaction() as connection:  # a claim passes over locked jobs
        connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        connection.execute(text("SELECT FROM jobs FOR UPDATE"))
        expect(page.locator("#banners .info")).to_contain_text("whose worker is loading")
        (tmp_path / "loaded").touch()
        expect(page.locator("#model-scripted [data-label=Workers]")).to_have_text("1")
        assert page.locator("#banners .bad").count() == 0
        assert alone.client.get(job.id).status == "queued"


def test_charts_give_their_current_values_and_one_peak_for_every_range(alone, page):
    alone.main_scheduler.kill()
    minutes = {"minute": "date_trunc('minute', now()) + (n - 31) * interval '1 min'"}
    figures = {"succeeded": "CASE n WHEN 5 THEN 90 ELSE 7 END", "failed": "0", "media_seconds": "n"}
    latency = {"median_seconds": "2", "p95_seconds": "CASE n WHEN 9 THEN 40 ELSE 3 END"}
    insert_rows(alone.database, "job_minutes", 33, model="'m'", **minutes, **figures, **latency)
    for period in ("hour", "day", "week"):
        page.get_by_role("link", name=f"Last {period}").click()
        expect(page.locator("figcaption .muted").first).to_have_text("peak 90")
        expect(page.locator("figcaption .muted").last).to_have_text("peak 40 s")
        expect(page.locator(".now").first).to_have_text("7 this minute · 7 in the last")


def test_a_hanging_engine_is_named(alone, page):
    alone.start(alone.worker(engine_stall_seconds=300))
    job = alone.client.submit(wav(tone(1)), **script(hang=True))
    for path in ("", f"/jobs/{job.id}"):
        page.goto(f"/dashboard{path}")
        expect(page.locator("#banners .warn")).to_contain_text("may hang", timeout=60_000)
        assert "flowing" not in page.locator("#banners").inner_text()


def test_the_time_without_a_worker_is_not_in_the_time_to_drain(alone, page):
    alone.start(worker := alone.worker())
    for _ in range(96):
        alone.client.submit(wav(tone(1)), **script(sleep=2))
    done = "SELECT count(*) FROM jobs WHERE status = 'succeeded'"
    eventually(lambda: alone.sql(done)[0][0] >= 8)
    worker.kill()
    back = "- interval '4 min'"
    alone.sql(f"UPDATE jobs SET started_at = started_at {back}, finished_at = finished_at {back}")
    alone.sql(f"UPDATE workers SET seen_at = seen_at {back}")
    alone.sql(f"UPDATE steps SET lease_expires_at = lease_expires_at {back}")
    alone.start(worker)
    eventually(lambda: alone.sql(done)[0][0] >= 40, 60)
    page.reload()
    shown, then = as_seconds(drain_cell(page).inner_text()), time.monotonic()
    eventually(lambda: alone.sql(done)[0][0] == 96, 90)
    assert 0.5 <= shown / (time.monotonic() - then) <= 2


def test_a_pause_is_not_in_the_latency(alone, page):
    prefix = Prefix(alone)
    prefix.put({"a.wav": wav(tone(1))})
    ingestion = prefix.start(job=script(), output=None)
    eventually(lambda: alone.sql("SELECT id FROM steps"))
    alone.client.pause(ingestion.id)
    alone.sql("UPDATE jobs SET queued_at = queued_at - interval '3 h'")
    alone.sql("UPDATE steps SET not_before = not_before - interval '3 h'")
    alone.start(alone.worker())
    alone.client.resume(ingestion.id)
    expect(page.locator("figcaption .muted").last).to_have_text(re.compile(r"peak [\d.]+ m?s"))
