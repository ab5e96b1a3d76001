import re
import uuid

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.videos import slide
from omnispool_worker.samples import SENTENCES
from tests.support.media import Muxer, scale, silence, speech, tone, wav
from tests.support.scripted import script
from tests.support.scripted_text import doing
from tests.support.voices import TEXT, dialogue, saying

pytestmark = pytest.mark.lengthy

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def test_upload_watch_it_end_and_seek_by_a_line(page):
    recording = wav(np.concatenate([part for _ in range(5) for part in (speech(), silence(4))]))
    page.get_by_role("link", name="Try a file").first.click()
    page.locator("input[type=file]").set_input_files(
        {"name": "talk.wav", "mimeType": "audio/wav", "buffer": recording}
    )
    page.get_by_role("button", name="Run").click()
    expect(page.locator("h1")).to_have_text("talk.wav succeeded")
    line = page.locator(".transcript button").last
    start = float(line.get_attribute("data-start"))
    line.click()
    expect(line).to_have_attribute("aria-current", "true")
    assert 25 < start <= page.evaluate("document.querySelector('audio').currentTime") < start + 8
    page.evaluate("document.querySelector('audio').currentTime = 0.5")
    expect(page.locator(".transcript button").first).to_have_attribute("aria-current", "true")
    with page.expect_download() as download:
        page.get_by_role("link", name="srt").click()
    assert " --> " in download.value.path().read_text()


def test_speakers_have_colours_and_a_click_on_a_word_seeks(page, service):
    uri = service.put("voices/on a page.wav", dialogue())
    fields = {"speakers": True, "speaker_names": [MARKUP], **saying(f"{TEXT} {TEXT}")}
    job = service.client.wait(service.client.submit(uri, **fields).id, 200)
    page.goto(f"/dashboard/jobs/{job.id}")
    lines = [f"{name}: {sentence}" for name in (MARKUP, "B") for sentence in SENTENCES.values()]
    expect(page.locator(".transcript span")).to_have_text(lines)
    names = page.locator(".transcript b").all()
    assert len({name.evaluate("name => getComputedStyle(name).color") for name in names}) == 2
    garden = job.result.segments[4].words[1]
    page.evaluate("document.querySelector('audio').play = async () => {}")
    page.locator(".transcript").get_by_text("garden").last.click()
    assert page.evaluate("document.querySelector('audio').currentTime") == pytest.approx(
        garden.start
    )
    expect(page.locator(".voice-2 .said")).to_have_text("garden")
    page.evaluate(f"document.querySelector('audio').currentTime = {garden.end + 0.15}")
    expect(page.locator(".said")).to_have_text("needs")


def test_markup_stays_text_and_the_page_follows_a_job_to_its_end(page, service, tmp_path):
    (path := tmp_path / "<img src=x onerror=alert(1)>.wav").write_bytes(wav(tone(1)))
    job = service.client.submit(path, **script(say=MARKUP, sleep=3), metadata={MARKUP: MARKUP})
    page.goto(f"/dashboard/jobs/{job.id}")
    expect(page.get_by_text("The text appears here")).to_be_visible()
    expect(page.locator(".transcript span")).to_have_text(MARKUP)
    asked = service.client.submit(path, model="qwen2-audio-7b", prompt=MARKUP)
    page.goto(f"/dashboard/jobs/{asked.id}")
    expect(page.locator("p.text")).to_have_text(MARKUP)
    page.goto("/dashboard")
    expect(
        page.get_by_text("1 job waits for qwen2-audio-7b, which no worker hosts")
    ).to_be_visible()
    page.goto("/dashboard/jobs")
    page.get_by_label("Search").fill("ONERROR=alert")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name=path.name)).to_have_count(2)
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".badge")).to_have_text(["cancelled", "succeeded"])
    assert page.locator("main img").count() == 0


def test_failures_are_retried_one_or_all_by_their_cause(page, service):
    jobs = [service.client.submit(service.put(f"mend/{n}", b""), **script()) for n in range(3)]
    assert {service.client.wait(job.id, 60).error.code for job in jobs} == {"empty_file"}
    for n in range(3):
        service.put(f"mend/{n}", wav(tone(1)))
    page.goto(f"/dashboard/jobs/{jobs[0].id}")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("h1 .badge")).to_have_text("succeeded")
    page.goto("/dashboard")
    page.get_by_role("row", name="empty_file").get_by_role("button", name="Retry all").click()
    expect(page.locator("#notice")).to_contain_text("Retrying")
    assert [(job.status, job.run) for job in (service.client.wait(j.id, 60) for j in jobs)] == [
        ("succeeded", 2)
    ] * 3
    expect(page.get_by_role("img", name="Jobs a minute")).to_be_visible()


def test_an_ingestion_is_paused_by_keyboard(page, service):
    service.put("paused/a.wav", b"x")
    ingestion = service.client.ingest("s3://media/paused/", job={"model": "unhosted"})
    page.get_by_role("link", name="Ingestions").click()
    card = page.locator("article", has_text="s3://media/paused/")
    card.get_by_role("button", name="Pause").focus()
    expect(card).to_contain_text("1 queued")  # by now the page has been refreshed under the focus
    page.keyboard.press("Enter")
    expect(card.locator(".badge")).to_have_text("paused")
    assert service.client.ingestion(ingestion.id).status == "paused"
    card.get_by_role("button", name="Cancel").click()
    expect(card.locator(".badge")).to_have_text("cancelled")


def test_each_page_fits_a_phone(page, service):
    ingestion = service.client.ingest("s3://media/" + "long" * 50)
    page.set_viewport_size({"width": 360, "height": 740})
    lists = ["", "/workers", "/jobs", "/ingestions", "/keys", "/usage", "/search"]
    job = service.client.submit((f"{'long' * 50}.wav", wav(scale(2)[0])), **script())
    single = [f"/ingestions/{ingestion.id}", f"/jobs/{service.client.wait(job.id, 60).id}"]
    for path in [*lists, "/try", "/ingestions/new", "/keys/new", *single]:
        assert page.goto(f"/dashboard{path}").ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_a_running_jobs_page_shows_its_text_as_it_comes(page, service, tmp_path):
    uri = service.put("streamed/on a page.wav", wav(scale(24)[0]))
    gate = tmp_path / "gate"
    job = service.client.submit(uri, **script(each_tone=True, hold=[1230, str(gate)], say=MARKUP))
    try:
        page.goto(f"/dashboard/jobs/{job.id}")
        expect(page.locator("[data-stream] li").first).to_have_text(f"0:00{MARKUP}")
        with page.expect_response(lambda reply: reply.url.endswith(job.id)):
            pass  # the page has refreshed itself
        expect(page.locator("[data-stream] li").first).to_be_visible()
    finally:
        gate.touch()
    expect(page.locator("h1")).to_contain_text("succeeded")
    expect(page.locator("[data-stream]")).to_have_count(0)


def test_a_search_hit_opens_the_player_at_its_moment(page, service):
    uri = service.put("searched/tones.wav", wav(scale(14, first=6010)[0]))
    job = service.client.wait(service.client.submit(uri, **script(each_tone=True)).id, 60)
    last = job.result.segments[-1]
    page.get_by_role("link", name="Search").click()
    page.get_by_label("Words").fill(last.text.split()[-2])
    page.keyboard.press("Enter")
    page.get_by_role("link", name=last.text).click()
    expect(page.locator(".transcript button").last).to_have_attribute("aria-current", "true")
    assert last.start > 30
    assert page.evaluate("document.querySelector('audio').currentTime") == pytest.approx(last.start)


def test_a_page_shows_answers_and_plays_only_the_redacted_sound(page, with_text_model):
    asked = [
        {"name": "words", "prompt": doing(say=MARKUP)},
        {"name": "fields", "prompt": doing(say={"who": MARKUP}), "json_schema": {"type": "object"}},
        {"name": "parts", "preset": "chapters"},
    ]
    client = with_text_model.client
    job = client.submit(
        with_text_model.put("voices/redacted.wav", dialogue()),
        questions=[question | {"model": "scripted-text"} for question in asked],
        **{"redact": ["number"], "redact_audio": True, "language": "en"},
        **saying(f"{TEXT} 4111 {TEXT}"),
    )
    client.wait(job.id, 200)
    page.goto(f"/dashboard/jobs/{job.id}")
    answers = page.locator("section", has=page.get_by_role("heading", name="Answers"))
    expect(answers.locator("p[dir]")).to_have_text(MARKUP)
    expect(answers.locator("pre")).to_contain_text(f'"who": "{MARKUP}"')
    expect(answers.get_by_role("listitem")).to_have_text(re.compile(r"0:00From 0:\d\d"))
    expect(page.locator("audio")).to_have_attribute("src", f"/dashboard/jobs/{job.id}/audio")
    sound = page.request.get(f"/dashboard/jobs/{job.id}/audio")
    assert sound.headers["content-disposition"].endswith('"redacted.redacted.flac"')
    page.locator("audio").evaluate("player => player.play()")
    assert page.locator("audio").evaluate("player => player.duration") > 5
    expect(page.locator(".transcript").last).to_contain_text("[NUMBER]")


def test_a_videos_slides_are_a_strip_that_seeks_and_are_found_with_their_pictures(page):
    texts = ["Opening words", "<b>Marmalade</b> recipes"]
    muxer = Muxer("webm")  # Debian's Chromium may lack H.264
    muxer.video("libvpx", [(n / 10, slide(texts[n // 20], (640, 360))) for n in range(40)])
    page.get_by_role("link", name="Try a file").first.click()
    page.locator("input[type=file]").set_input_files(
        {"name": "slides.webm", "mimeType": "video/webm", "buffer": muxer.finish()}
    )
    page.get_by_label("Read the text on screen").check()
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#shots p")).to_have_text(texts, timeout=60_000)
    page.get_by_alt_text("Shot 2").click()
    assert page.evaluate("document.querySelector('video').currentTime") == pytest.approx(2, 0.01)
    page.goto("/dashboard/search?q=marmalade")
    expect(page.locator(".keyframe")).to_have_js_property("naturalWidth", 640)
    page.locator(".keyframe").click()
    expect(page.locator("#shots [aria-current]")).to_have_text("0:02")


def test_a_tap_on_a_notice_closes_it_and_reaches_nothing_beneath(visitor):
    page, client = visitor.page, visitor.client
    for number in range(12):
        client.submit(f"s3://media/{number}", model="unhosted")
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/dashboard/jobs")
    page.get_by_role("button", name="Cancel").first.click()
    expect(page.locator("#notice")).to_be_visible()
    words, beneath = page.locator("#notice span"), page.get_by_role("button", name="Cancel").nth(6)
    page.mouse.move(0, 0)
    page.evaluate("by => scrollBy(0, by)", beneath.bounding_box()["y"] - words.bounding_box()["y"])
    place = words.bounding_box()
    page.mouse.click(place["x"] + 5, place["y"] + 10)
    expect(page.locator("#notice")).to_be_hidden()
    assert len(list(client.jobs(status="cancelled"))) == 1


@pytest.mark.parametrize(
    ("path", "near"),
    [("", "tbody a"), ("?status=queued", "#jobs, tbody a"), ("/{id}", ".heading .buttons")],
)
def test_the_focus_stays_near_a_job_that_is_cancelled_by_keyboard(visitor, path, near):
    page, job = visitor.page, visitor.client.submit("s3://media/a", model="unhosted")
    page.goto(f"/dashboard/jobs{path.format(id=job.id)}")
    page.get_by_role("button", name="Cancel").focus()
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    assert page.evaluate("near => document.activeElement.matches(near)", near)


def test_lodz_is_found_in_a_name_and_in_a_transcript(visitor):
    page, client = visitor.page, visitor.client
    client.wait(client.submit(("Łódź.wav", wav(tone(1))), **script(say="Witamy w Łódź.")).id, 60)
    page.goto("/dashboard/jobs?search=Lodz")
    expect(page.locator("tbody th")).to_have_text("Łódź.wav")
    page.goto("/dashboard/search?q=Lodz")
    expect(page.locator("tbody a")).to_have_text("Witamy w Łódź.")


def test_an_ingestions_failures_models_and_counts_are_true(page, service):
    uri = service.put("true/a.wav", wav(tone(1)))
    rows = f"uri,model\n{uri},scripted\n{uri},scripted\nftp://nowhere/b.wav,scripted\n"
    manifest = service.put(f"true/{uuid.uuid4().hex}.csv", rows.encode())
    made = service.client.ingest(manifest=manifest, job={"model": "unhosted", **script()})
    service.client.wait_for_ingestion(made.id, 60)
    page.goto("/dashboard")
    expect(page.locator(f"#{made.id} [data-label='Failed files']")).to_have_text("1")
    page.goto("/dashboard/ingestions")
    counts = page.locator(f"#{made.id} .counts").first
    expect(counts).to_have_text(
        re.compile(r"1 succeeded\s+1 failed\s+of 2 chosen.*\s+and 1 skipped")
    )
    expect(page.locator(f"#{made.id}")).to_contain_text("transcribe with scripted")
