"""The pages as someone with recordings, or an admin, uses them."""

import csv
import os
import re
import subprocess
import unicodedata
import uuid

import pytest
from playwright.sync_api import expect

from omnispool import Client
from omnispool.errors import Refusal
from omnispool_cli.stack.service_components import OMNISPOOL
from tests.support.batches import TRANSCRIPTIONS, line
from tests.support.cluster import eventually
from tests.support.media import film, scale, speech, tone, wav
from tests.support.prefixes import TONES, Prefix
from tests.support.scripted import script
from tests.support.scripted_text import doing

pytestmark = pytest.mark.lengthy

SOUND = wav(tone(1))
SELECTED = "getSelection().toString()"


def choose(page, files):
    chosen = [{"name": name, "mimeType": "", "buffer": files[name]} for name in files]
    page.locator("input[type=file]").set_input_files(chosen)


def saved_as(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link, exact=True).click()
    return download.value


def drag_over(page, element):
    box = element.bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 8)
    page.mouse.down()
    page.mouse.move(box["x"] + 60, box["y"] + 8, steps=4)
    page.mouse.up()


def test_a_job_and_an_ingestion_say_why_they_wait(service, visitor):
    prefix, page = Prefix(service), visitor.page
    prefix.put({"a.wav": 300})
    job = visitor.client.submit(SOUND, model="unhosted")
    ingestion = prefix.start(visitor.client, job={"model": "unhosted"})
    for path in (f"jobs/{job.id}", "ingestions", f"ingestions/{ingestion.id}"):
        page.goto(f"/dashboard/{path}")
        expect(page.locator("main .banner")).to_contain_text("unhosted, which no worker hosts. Ask")
    expect(page.locator("#files a", has_text="a.wav")).to_be_visible()
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#notice")).to_contain_text("0 running go on, and 1 wait")
    page.get_by_role("link", name="a.wav").click()
    expect(page.locator("main .banner")).to_have_text("Its ingestion is paused.")


def test_a_jobs_status_stays_true_under_a_selection_and_after_an_erasure(visitor, tmp_path):
    client, page = visitor.client, visitor.page
    job = client.submit(SOUND, **script(hold=[440, str(tmp_path / "gate")]))
    page.goto(f"/dashboard/jobs/{job.id}")
    expect(page.locator("h1 .badge")).to_have_text("running")
    page.locator("#details code").select_text()
    (tmp_path / "gate").touch()
    expect(page.locator("h1 .badge")).to_have_text("succeeded")
    assert page.evaluate(SELECTED) == job.id
    queued = client.submit(SOUND, model="unhosted")
    for each in (job, queued):
        page.goto(f"/dashboard/jobs/{each.id}")
        client.delete(each.id)
        expect(page.locator("main")).to_contain_text("It may have been erased")
        expect(page.locator(".badge")).to_have_count(0)


@pytest.mark.slow
def test_an_ingestion_is_started_from_the_page_and_a_mistyped_prefix_says_so(service, visitor):
    prefix, page = Prefix(service), visitor.page
    prefix.put({"a.wav": 300, "notes.txt": b"no sound"})
    page.goto("/dashboard/ingestions")
    page.get_by_role("link", name="New ingestion").click()
    page.get_by_label("Folder or manifest").fill("calls/")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("alert")).to_contain_text("“Folder or manifest” should be s3://")
    page.get_by_label("Folder or manifest").fill(f"{prefix.source}mistyped/")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#state .warn")).to_contain_text("Nothing matched")
    expect(page.locator("progress, .badge.completed")).to_have_count(0)

    (packed := Prefix(service)).put({"calls.zip": b"PK"})
    page.goto(f"/dashboard/ingestions/{packed.run(client=visitor.client, dry_run=True).id}")
    expect(page.locator("#state .warn")).to_contain_text("Skipped 1 file: Archives are not opened")
    expect(page.locator("#skipped")).to_contain_text("calls.zip")

    page.goto("/dashboard/ingestions/new")
    page.get_by_label("Folder or manifest").fill(prefix.source)
    page.get_by_label("Write the results under").fill(prefix.output)
    page.get_by_label("txt").check()
    page.get_by_text("More options").click()
    page.get_by_label("Transcribe all sound").check()
    page.get_by_role("button", name="Start").click()
    expect(page.locator("h1 .badge")).to_have_text("completed")
    expect(page.locator("#skipped")).to_contain_text("do not end as those of audio or video do")
    assert prefix.written("a.wav.txt") == "300 Hz\n"


def test_every_kind_of_ingestion_has_its_pages(service, visitor):
    client, prefix, page = visitor.client, Prefix(service), visitor.page
    prefix.put({f"calls/{number}.wav": 300 for number in range(40)})
    file = client.create_file(
        line("a", TRANSCRIPTIONS, file_url=f"{prefix.source}calls/0.wav").encode()
    )
    client.wait_for_batch(client.create_batch(file.id, TRANSCRIPTIONS).id, 60)
    one_file = prefix.run(client=client, source=f"{prefix.source}calls/1.wav", dry_run=True)
    stopped = prefix.start(client, job={"model": "unhosted"}, output=None)
    eventually(lambda: client.ingestion(stopped.id).counts.queued == 40)
    client.cancel_ingestion(stopped.id)
    page.goto("/dashboard/ingestions")
    page.get_by_role("link", name="A batch of requests").click()
    expect(page.locator("#files .badge")).to_have_text(["succeeded"])
    page.goto(f"/dashboard/ingestions/{one_file.id}")
    expect(page.locator("#files tbody th")).to_have_text(["1.wav"])
    page.goto(f"/dashboard/ingestions/{stopped.id}")
    page.get_by_role("link", name="40 cancelled").click()
    expect(page.locator("#files .badge")).to_have_text(["cancelled"] * 40)


@pytest.mark.slow
def test_a_local_folder_and_its_files_go_by_their_own_names(visitor, tmp_path):
    folder, page = tmp_path / "Kundengespräche", visitor.page
    (folder / "may").mkdir(parents=True)
    for name, content in {"Übung 1.wav": SOUND, "empty.wav": b"", "text.wav": b"words"}.items():
        (folder / "may" / name).write_bytes(content)
    variables = os.environ | {"OMNISPOOL_API_KEY": visitor.key}
    subprocess.run([*OMNISPOOL, "ingest", folder, "--no-voice-detection"], env=variables)
    page.get_by_role("link", name="Ingestions").click()
    expect(page.locator("article")).to_contain_text(re.compile(rf"{visitor.owner}\s+ing_\w+"))
    page.get_by_role("link", name="Kundengespräche").click()
    expect(page.locator("#files tbody th")).to_have_text(
        ["may/empty.wav", "may/text.wav", "may/Übung 1.wav"]
    )
    assert "folders/" not in page.locator("main").inner_text()
    table = saved_as(page, "CSV")
    assert table.suggested_filename == "Kundengespräche.csv"
    rows = list(csv.DictReader(table.path().read_text("utf-8-sig").splitlines()))
    assert (rows[0]["path"], rows[0]["error"]) == (
        "may/empty.wav",
        "may/empty.wav is empty (0 bytes).",
    )
    page.get_by_role("link", name="may/Übung 1.wav").click()
    assert saved_as(page, "srt").suggested_filename == "Übung 1.srt"


def test_jobs_are_found_by_names_as_people_type_them(visitor):
    names = ["Übung.wav", unicodedata.normalize("NFD", "Café.wav"), "2026Q3.wav", "会議.wav"]
    page, names = visitor.page, [*names, 'The "big" one.wav', "Встреча.wav"]
    page.goto("/dashboard/try")
    choose(page, dict.fromkeys(names, SOUND))
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#notice")).to_contain_text("Queued 6 of 6 files")
    for typed, name in zip(["übung", "CAFÉ", "q3", "会議", '"big"', "встреча"], names, strict=True):
        page.get_by_label("Search").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator("tbody th")).to_have_text([name])
    page.goto("/dashboard/jobs?search=4f1a")  # a number of one of those characters
    expect(page.get_by_text("No job matches")).to_be_visible()


@pytest.mark.slow
def test_a_transcript_can_be_selected_and_scrolled_and_is_in_view_beside_a_video(visitor):
    client, page = visitor.client, visitor.page
    job = client.submit(
        ("a.mp4", film(600, scale(120)[0], 1280 // 8, 720 // 8)), **script(each_tone=True)
    )
    client.wait(job.id, 120)
    page.set_viewport_size({"width": 1366, "height": 657})
    page.goto(f"/dashboard/jobs/{job.id}")
    lines = page.locator("#recording ol")
    drag_over(page, lines.locator("span").nth(1))
    assert "Hz" in page.evaluate(SELECTED)
    expect(page.locator("[aria-current=true]")).to_have_count(0)
    page.evaluate("getSelection().empty()")

    def play_at(seconds):
        page.evaluate(f"one('video').currentTime = {seconds}")
        expect(page.locator("li:has([aria-current=true])")).to_contain_text(
            f"{1000 + 2 * seconds} Hz"
        )
        return page.locator("li:has([aria-current=true])")

    expect(play_at(400)).to_be_in_viewport(ratio=1)
    expect(page.locator("video")).to_be_in_viewport(ratio=1)
    lines.hover()
    page.mouse.wheel(0, -5000)
    expect(page.get_by_role("button", name="Follow the playback")).to_be_visible()
    expect(play_at(500)).not_to_be_in_viewport()
    page.get_by_role("button", name="Follow the playback").click()
    expect(play_at(550)).to_be_in_viewport(ratio=1)


@pytest.mark.slow
def test_the_form_explains_a_refusal_in_its_own_words_and_keeps_only_the_refused_file(visitor):
    page = visitor.page
    page.goto("/dashboard/try")
    choose(page, {"good.wav": SOUND, "empty.wav": b""})
    page.get_by_text("More options").click()
    page.get_by_label("Most speakers").fill("2")
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("alert")).to_contain_text("good.wav: “Most speakers” needs “Speakers”.")
    page.get_by_label("Most speakers").clear()
    page.get_by_label("Language").select_option("German")
    page.get_by_label("Names and terms to expect").fill("Omnispool")
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("alert")).to_have_text(
        "empty.wav: The file 'empty.wav' is empty (0 bytes)."
    )
    assert page.locator("input[type=file]").evaluate("input => input.files.length") == 1
    (job,) = visitor.client.jobs()
    assert (job.label, job.language, job.hint) == ("good.wav", "de", "Omnispool")


@pytest.mark.slow
def test_the_form_asks_a_question_and_the_page_shows_the_answer(open_page, with_text_model):
    api, url = with_text_model.another_api(models="scripted,scripted-text")
    with with_text_model.running(api):
        page = open_page(url, with_text_model.key, "/dashboard/try")
        choose(page, {"call.wav": wav(speech())})
        page.get_by_label("Question").fill(doing(say="A refund."))
        page.get_by_role("button", name="Run").click()
        expect(page.locator("#answers p[dir]")).to_have_text("A refund.")
        page.goto("about:blank")


@pytest.mark.slow
def test_signing_in_returns_to_the_page_and_lists_page_both_ways(open_page, service, visitor):
    for number in range(102):
        visitor.client.submit(f"s3://media/{number}", model="unhosted")
    page = open_page(service.url, visitor.key, "/dashboard/jobs?model=unhosted#t=1")
    assert page.url.endswith("/dashboard/jobs?model=unhosted#t=1")
    for link, first in (("Older", 51), ("Older", 1), ("Newer", 51), ("Newer", 101)):
        page.get_by_role("link", name=f"{link} jobs").click()
        expect(page.locator("tbody th").first).to_have_text(f"s3://media/{first}")
    expect(page.get_by_role("link", name="Newer jobs")).to_have_count(0)
    assert "model=unhosted" in page.url


def test_an_admin_makes_a_key_sees_its_usage_and_revokes_it(service, page):
    owner = "<b>Acme & Co</b>"
    page.get_by_role("link", name="Keys").click()
    page.get_by_role("link", name="New key").click()
    page.get_by_label("Owner").fill(owner)
    page.get_by_label("Expires on").fill("2020-01-01")
    page.get_by_role("button", name="Make the key").click()
    expect(page.get_by_role("alert")).to_contain_text("“Expires on” must be in the future")
    page.get_by_label("Expires on").fill("2999-01-01")
    page.get_by_role("button", name="Make the key").click()
    expect(page.get_by_label("API key")).to_be_visible()
    client = Client(service.url, page.get_by_label("API key").input_value())
    client.wait(client.submit(wav(tone(30)), **TONES).id, 60)
    page.get_by_role("link", name="Usage").click()
    page.get_by_role("link", name=owner).click()
    expect(page.locator("[data-label='Minutes of media']")).to_have_text(["0.5", "0.5"])
    page.get_by_role("link", name="Keys").click()
    page.get_by_role("row", name=owner).get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("row", name=owner).locator(".badge")).to_have_text("revoked")
    with pytest.raises(Refusal, match="revoked"):
        client.models()


def test_an_ingestion_shows_its_files_warnings(service, visitor):
    prefix = Prefix(service)
    prefix.put({"cut.wav": wav(tone(4))[:40_000], "whole.wav": 300})
    ingestion = prefix.run(client=visitor.client, output=None)
    visitor.page.goto(f"/dashboard/ingestions/{ingestion.id}")
    expect(visitor.page.locator("#warnings dl")).to_have_text("1 file truncated_media")


@pytest.mark.parametrize(
    ("filled", "wanted"),
    [
        ({}, {"sources": [], "max_priority": "normal", "metrics": False, "scope": None}),
        ({"For a web page": True, "Unfinished jobs": "3"}, {"scope": "upload", "max_backlog": 3}),
        (
            {"May read only": "s3://media/a,b\ns3://media/c", "Metrics": True},
            {"sources": ["s3://media/a,b/", "s3://media/c/"], "outputs": [], "metrics": True},
        ),
        (
            {"May write": "s3://media/out", "Expires on": "2999-01-01", "At, in UTC": "09:30"},
            {"outputs": ["s3://media/out/"], "expires_at": "2999-01-01T09:30:00Z"},
        ),
    ],
)
def test_the_form_makes_each_kind_of_key(service, page, filled, wanted):
    page.goto("/dashboard/keys/new")
    for label, value in ({"Owner": (owner := str(uuid.uuid4()))} | filled).items():
        page.get_by_label(label).check() if value is True else page.get_by_label(label).fill(value)
    page.get_by_role("button", name="Make the key").click()
    expect(page.get_by_label("API key")).to_be_visible()
    (key,) = service.client.keys(owner)
    assert key.model_dump(mode="json", include=set(wanted)) == wanted


def test_an_ingestion_is_erased_from_its_page(service, visitor):
    ingestion = visitor.client.ingest("s3://media/nothing/", watch=True)
    visitor.page.goto(f"/dashboard/ingestions/{ingestion.id}")
    visitor.page.get_by_role("button", name="Erase").click()
    expect(visitor.page.get_by_text("Erased s3://media/nothing/")).to_be_visible()
    assert list(visitor.client.ingestions()) == []


def test_a_key_that_has_lost_a_bucket_cannot_play_its_objects(service, visitor):
    client = visitor.client
    job = client.wait(client.submit(service.put("played.wav", wav(tone(1))), **TONES).id, 60)
    player = f"/dashboard/jobs/{job.id}/inputs/0"
    assert visitor.page.request.get(player).status == 200
    service.client.update_key(next(service.client.keys(visitor.owner)).id, sources=[])
    assert visitor.page.request.get(player).status == 404
