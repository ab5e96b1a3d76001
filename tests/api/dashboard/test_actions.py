"""Buttons say what they did, and do it to the job that was meant."""

import pytest
from playwright.sync_api import expect

from tests.support.batches import TRANSCRIPTIONS, transcription
from tests.support.cluster import eventually
from tests.support.media import tone, wav
from tests.support.prefixes import TONES, Prefix

pytestmark = pytest.mark.lengthy


def waiting_jobs(client, *names):
    return [client.submit(f"s3://media/{name}", model="unhosted") for name in names]


def statuses(client, jobs):
    return [client.get(job.id).status for job in jobs]


def failing(service, client, count=2, **fields):
    """A watch, which stays open, whose files have all failed as empty."""
    prefix = Prefix(service)
    prefix.put({f"{number}.wav": b"" for number in range(count)})
    ingestion = prefix.start(client, watch=True, listing_interval=1000, **fields)
    eventually(lambda: client.ingestion(ingestion.id).counts.failed == count)
    return ingestion


def runs_of(client, ingestion):
    return [job.run for job in client.jobs(ingestion=ingestion.id)]


@pytest.mark.slow
def test_retry_all_says_what_it_left(service, visitor):
    client, page = visitor.client, visitor.page
    open_one, paused, cancelled = (failing(service, client, count) for count in (1, 2, 3))
    client.pause(paused.id)
    client.cancel_ingestion(cancelled.id)
    page.goto("/dashboard/jobs?cause=empty_file")
    page.get_by_role("button", name="Retry all").click()
    for words in ("Retrying 1 job.", "Left 2 in a paused ingestion.", "Left 3 in a cancelled"):
        expect(page.locator("#notice")).to_contain_text(words)
    assert [set(runs_of(client, each)) for each in (open_one, paused, cancelled)] == [{2}, {1}, {1}]


@pytest.mark.slow
def test_retry_all_says_that_it_left_the_jobs_of_an_expired_batch(service, visitor):
    client, page = visitor.client, visitor.page
    line = transcription("empty", service.put("batch/empty.wav", b""))
    batch = client.create_batch(client.create_file(line.encode()).id, TRANSCRIPTIONS)
    client.wait_for_batch(batch.id, 60)
    sooner = """(batch::jsonb || '{"expires_at": 0}')::json"""
    service.sql(f"UPDATE ingestions SET batch = {sooner} WHERE id = :id", id=batch.ingestion)
    page.goto("/dashboard/jobs?cause=empty_file")
    page.get_by_role("button", name="Retry all").click()
    expect(page.locator("#notice")).to_contain_text("Left 1 in a batch whose time has run out.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "button"),
    [("ingestions/{}", "Retry these"), ("jobs", "Retry"), ("jobs?cause=empty_file", "Retry all")],
)
def test_each_retry_says_that_a_failed_ingestion_goes_on(service, visitor, path, button):
    prefix, page = Prefix(service), visitor.page
    prefix.put({"empty.wav": b""})
    ingestion = prefix.run(client=visitor.client)
    failed = "status = 'failed', error_code = 'output_failed', error_message = 'No summary.'"
    service.sql(f"UPDATE ingestions SET {failed} WHERE id = :id", id=ingestion.id)
    page.goto("/dashboard/" + path.format(ingestion.id))
    page.get_by_role("button", name=button).click()
    expect(page.locator("#notice")).to_contain_text("Retrying")
    assert "on from where it failed" in page.locator("#notice").inner_text()


def test_retry_all_inside_an_ingestion_leaves_other_failures_alone(service, visitor, page):
    ours, theirs = failing(service, visitor.client), failing(service, visitor.client)
    page.goto(f"/dashboard/jobs?ingestion={ours.id}")
    page.get_by_role("link", name="empty_file").first.click()
    page.get_by_role("button", name="Retry all").click()
    expect(page.locator("#notice")).to_contain_text("Retrying 2 jobs.")
    assert [runs_of(visitor.client, each) for each in (ours, theirs)] == [[2, 2], [1, 1]]


def test_an_ingestions_page_has_rows_that_never_had_a_job_and_retries_by_cause(service, visitor):
    prefix, page = Prefix(service), visitor.page
    rows = ["here.wav", "here.wav", "late.wav", "empty.wav"]
    manifest = "uri\n" + "".join(f"{prefix.source}{name}\n" for name in rows) + "ftp://a/b\n"
    prefix.put({"here.wav": 300, "empty.wav": b"", "list.csv": manifest.encode()})
    ingestion = prefix.run(client=visitor.client, manifest=f"{prefix.source}list.csv")
    page.get_by_role("link", name="Ingestions").click()
    page.get_by_role("link", name="3 failed").click()
    expect(page.locator("#files .badge")).to_have_text(["failed"] * 3)
    expect(page.locator("#files").get_by_role("row", name="late.wav")).to_contain_text(
        "does not exist"
    )
    expect(page.locator("#cause-invalid_uri")).to_contain_text("Would fail again")
    expect(page.locator("#skipped")).to_contain_text("An earlier row of the manifest is the same")
    prefix.put({"late.wav": 400})
    page.locator("#cause-input_not_found").get_by_role("button").click()
    expect(page.locator("#notice")).to_contain_text("Retrying 1 file.")
    counts = visitor.client.wait_for_ingestion(ingestion.id, 60).counts
    assert (counts.succeeded, counts.failed, set(runs_of(visitor.client, ingestion))) == (2, 2, {1})
    page.get_by_role("button", name="Retry failed").click()
    expect(page.locator("#notice")).to_contain_text("Retrying 1 file. Left 1 with a bad row")


@pytest.mark.slow
def test_an_ingestions_page_goes_on_once_its_last_cause_is_retried(service, visitor):
    prefix, page = Prefix(service), visitor.page
    manifest = service.put(f"{prefix.key}list.csv", f"uri\n{prefix.source}late.wav\n".encode())
    page.goto(f"/dashboard/ingestions/{prefix.run(client=visitor.client, manifest=manifest).id}")
    prefix.put({"late.wav": 400})
    page.get_by_role("button", name="Retry these").click()
    expect(page.locator("h1 .badge")).to_have_text("completed")
    expect(page.locator("#causes tr")).to_have_count(0)


def test_by_keyboard_alone_the_focus_stays_on_its_job_while_the_list_refreshes(visitor):
    client, page = visitor.client, visitor.page
    jobs = waiting_jobs(client, "first", "second", "third")
    for job in jobs:
        client.cancel(job.id)
    page.reload()
    meant = page.locator(f"#{jobs[1].id} button")
    for _ in range(30):
        if meant.evaluate("button => button === document.activeElement"):
            break
        page.keyboard.press("Tab")
    waiting_jobs(client, *(f"newer-{number}" for number in range(50)))  # more than a page
    expect(page.get_by_role("link", name="newer-49")).to_be_attached()
    expect(meant).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("Retrying s3://media/second.")
    expect(page.get_by_role("link", name="second")).to_be_focused()
    assert statuses(client, jobs) == ["cancelled", "queued", "cancelled"]
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("Cancelled s3://media/second.")


@pytest.mark.slow
def test_a_refresh_keeps_the_focus_on_the_second_of_two_links_with_one_address(service, visitor):
    page = visitor.page
    failing(service, visitor.client)
    page.reload()
    links = page.get_by_role("link", name="empty_file")
    assert links.first.get_attribute("href") == links.last.get_attribute("href")
    links.last.focus()
    for _ in range(2):
        with page.expect_response("**/dashboard/jobs"):
            pass  # the page has refreshed itself
    expect(links.nth(1)).to_be_focused()


def test_rows_stay_under_the_pointer_and_stay_true(visitor):
    client, page = visitor.client, visitor.page
    jobs = waiting_jobs(client, "first", "second", "third")
    page.goto("/dashboard/jobs?status=queued")
    page.locator(f"#{jobs[0].id} button").hover()
    jobs += waiting_jobs(client, "newer", "newest")
    client.cancel(jobs[2].id)
    expect(page.locator(f"#{jobs[2].id} .badge")).to_have_text("cancelled")
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#notice")).to_contain_text("Cancelled s3://media/first.")
    assert statuses(client, jobs) == ["cancelled", "queued", "cancelled", "queued", "queued"]
    page.mouse.move(0, 0)
    expect(page.locator("tbody th")).to_have_text(
        [f"s3://media/{n}" for n in ("newest", "newer", "second")]
    )


@pytest.mark.slow
def test_a_click_on_a_page_that_has_moved_does_nothing(visitor):
    jobs, page = waiting_jobs(visitor.client, "first", "second"), visitor.page
    page.reload()
    page.locator(f"#{jobs[0].id} button").hover()
    page.evaluate(  # as a new banner above the list would
        "document.body.style.paddingTop = one('tbody tr').offsetHeight + 'px'"
    )
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#notice")).to_contain_text("nothing was done")
    assert statuses(visitor.client, jobs) == ["queued", "queued"]


@pytest.mark.parametrize("delay", [0, 200])
def test_a_double_click_on_retry_retries_once_without_an_error(visitor, delay):
    (job,), page = waiting_jobs(visitor.client, "twice"), visitor.page
    visitor.client.cancel(job.id)
    page.goto(f"/dashboard/jobs/{job.id}")
    page.get_by_role("button", name="Retry").dblclick(delay=delay)
    expect(page.locator("#notice.good")).to_contain_text("Retrying")
    expect(page.locator("h1 .badge")).to_have_text("queued")
    assert visitor.client.get(job.id).run == 2


@pytest.mark.slow
def test_a_button_that_is_out_of_date_changes_nothing(visitor):
    (job,), page = waiting_jobs(visitor.client, "stale"), visitor.page
    visitor.client.cancel(job.id)
    page.goto(f"/dashboard/jobs/{job.id}")
    page.evaluate("refresh = async () => {}")
    visitor.client.retry(job.id)
    visitor.client.cancel(job.id)
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#notice")).to_contain_text("Already retried")
    assert visitor.client.get(job.id).run == 2


def test_a_job_is_erased_with_its_upload(service, visitor):
    page, client = visitor.page, visitor.client
    job = client.wait(client.submit(("a.wav", wav(tone(1))), **TONES).id, 60)
    page.goto(f"/dashboard/jobs/{job.id}")
    page.get_by_role("button", name="Erase").click()
    expect(page.locator("#notice")).to_contain_text("Erased a.wav")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    assert service.own_keys(f"uploads/{job.id}") == []
    page.reload()
    expect(page.locator("#notice")).to_be_hidden()
