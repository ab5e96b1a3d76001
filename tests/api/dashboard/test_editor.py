"""Correcting a transcript in a browser."""

import io
import uuid

import docx
import pytest
from playwright.sync_api import expect

from tests.support.results import long_result, replace_result, spoken
from tests.support.voices import TEXT, dialogue, saying

pytestmark = pytest.mark.lengthy


@pytest.fixture
def job(visitor):
    submitted = visitor.client.submit(dialogue(), speakers=True, **saying(f"{TEXT} {TEXT}"))
    job = visitor.client.wait(submitted.id, 200)
    visitor.page.goto(f"/dashboard/jobs/{job.id}")
    visitor.page.get_by_role("link", name="Correct").click()
    expect(visitor.page.locator("#state")).to_have_text("Version 1 is saved")
    return job


def line(page, index):
    return page.locator(".words").nth(index)


def save(page, version):
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#state")).to_have_text(f"Version {version} is saved")


def test_a_word_and_a_speaker_are_corrected_everywhere_and_outlive_a_restart(service, visitor, job):
    page, client, word = visitor.page, visitor.client, f"zebra{uuid.uuid4().hex[:6]}"
    line(page, 4).fill(f"The {word} needs <b>water</b>.")
    page.get_by_label("Rename B").fill("Zoë")
    page.keyboard.press("Enter")
    page.get_by_label("Remember this voice").check()
    save(page, 2)
    expect(page.locator(".speaker")).to_have_text(["A"] * 3 + ["Zoë"] * 3)
    assert [voice.name for voice in client.voices()] == ["Zoë"]
    page.close()
    with service.without(service.api):
        pass
    subtitles = client.result(job.id, "srt")
    assert word in subtitles and "Zoë" in subtitles
    document = docx.Document(io.BytesIO(client.result_file(job.id, "docx")))
    assert any(each.text.startswith("Zoë") and word in each.text for each in document.paragraphs)
    assert [hit.job for hit in client.search(word)] == [job.id]


def test_nothing_typed_is_lost_to_a_reload_a_conflict_or_an_expired_sign_in(service, visitor, job):
    page, client = visitor.page, visitor.client
    line(page, 0).fill("Mine first.")
    line(page, 1).fill("Mine second.")
    page.reload()
    expect(line(page, 0)).to_have_text("Mine first.")
    theirs = [{"index": 1, "text": "Theirs."}, {"index": 2, "text": "Theirs alone."}]
    client.correct(job.id, 1, segments=theirs)
    page.keyboard.press("Control+s")
    expect(page.locator(".line .banner:visible")).to_contain_text("“Theirs.”")
    page.get_by_role("button", name="Keep mine").click()

    page.context.clear_cookies()
    page.get_by_role("button", name="Save").click()
    page.get_by_label("Your key").fill(visitor.key)
    page.keyboard.press("Enter")
    expect(page.locator("#state")).to_contain_text("3")
    texts = [segment.text for segment in client.get(job.id).result.segments[:3]]
    assert texts == ["Mine first.", "Mine second.", "Theirs alone."]
    assert page.evaluate("localStorage.length") == 0


def test_the_keyboard_plays_steps_back_and_undoes(visitor, job):
    page, before = visitor.page, job.result.segments[0].text
    line(page, 0).click()
    page.keyboard.press("End")
    page.keyboard.type(" Oops")
    page.keyboard.press("Control+z")
    expect(line(page, 0)).to_have_text(before)
    page.keyboard.press("Enter")
    expect(line(page, 1)).to_be_focused()
    page.evaluate("document.querySelector('audio').currentTime = 5")
    page.keyboard.press("Alt+b")
    expect(page.locator("audio")).to_have_js_property("currentTime", 2)
    page.keyboard.press("Escape")
    expect(page.locator("audio")).to_have_js_property("paused", False)


def test_on_a_phone_the_last_doubtful_word_of_ten_hours_is_found_and_corrected(service, visitor):
    page, client = visitor.page, visitor.client
    job = client.wait(client.submit(dialogue(), **saying(TEXT)).id, 200)
    result = long_result(10)
    result.segments = [spoken(each.text, each.start) for each in result.segments]
    doubtful = result.segments[-1].words[2]
    doubtful.probability = 0.1
    replace_result(service, job.id, result)
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"/dashboard/jobs/{job.id}/edit")
    expect(page.locator("#state")).to_have_text("Version 1 is saved")
    page.locator("#next-doubt").click()
    assert page.evaluate("getSelection().toString()") == doubtful.word
    expect(page.locator(".words").last).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.keyboard.type("certain")
    page.keyboard.press("Control+s")
    expect(page.locator("#state")).to_have_text("Version 2 is saved")
    assert client.get(job.id).result.segments[-1].words[2].word == "certain"
