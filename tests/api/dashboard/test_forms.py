"""The forms lose nothing, refuse early, and say what to do next."""

import csv
import io
import uuid

import pytest
from PIL import Image
from playwright.sync_api import expect

from omnispool import Client
from omnispool.errors import Refusal
from omnispool.schemas.requests import JobOptions
from tests.support.media import tone, wav
from tests.support.scripted import script

pytestmark = pytest.mark.lengthy

SOUND = wav(tone(1))
# These are for programs, or are the model's sampling, which a person leaves alone.
NOT_ON_THE_FORM = {
    "messages", "metadata", "webhook_url", "segment_details", "tools", "tool_choice", "logprobs",
    "top_logprobs", "n", "beams", "stop", "seed", "temperature", "top_p", "frequency_penalty",
    "presence_penalty",
}  # fmt: skip


def choose(page, name="a.wav", content=SOUND, kind="audio/wav"):
    page.goto("/dashboard/try")
    page.get_by_text("More options").click()
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": kind, "buffer": content})


def run(page):
    page.get_by_role("button", name="Run").click()


def picture():
    Image.new("RGB", (64, 64), "red").save(file := io.BytesIO(), "png")
    return file.getvalue()


def test_the_form_has_every_option_that_a_person_would_use(visitor):
    page = visitor.page
    choose(page)
    names = set(page.locator("#try [name]").evaluate_all("all => all.map((each) => each.name)"))
    names |= {"channels", "redact", "questions", "embed"}  # under other names, or with their models
    assert JobOptions.model_fields.keys() - names <= NOT_ON_THE_FORM
    page.get_by_label("Names and terms").fill('{"say": "Faddy said so"}')
    page.get_by_label("Transcribe all sound").check()
    page.get_by_label("Replace words").fill("Faddy")
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("Each line of “Replace words” is like")
    page.get_by_label("Replace words").fill("Faddy = Fatty\n\nso=it")
    page.get_by_label("Names of the speakers").fill("x" * 101)
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("“Names of the speakers”: ")
    page.get_by_label("Names of the speakers").clear()
    run(page)
    expect(page.locator(".transcript span")).to_have_text("Fatty said it")


def test_an_ingestions_form_takes_a_sample_and_a_layout_of_subtitles(service, visitor):
    page = visitor.page
    page.goto("/dashboard/ingestions/new")
    page.get_by_text("Data sets and subtitles").click()
    page.get_by_label("Folder or manifest").fill("s3://media/none/")
    page.get_by_label("Only a sample of").fill("3")
    page.get_by_label("Subtitles' lines").fill("11")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("alert")).to_contain_text("“Subtitles' lines”: ")
    page.get_by_label("Subtitles' lines").fill("1")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#notice")).to_contain_text("Started")
    (made,) = visitor.client.ingestions()
    assert (made.sample, made.subtitles["max_lines"]) == (3, 1)


def test_a_data_set_from_the_form_gets_its_default_format(visitor):
    page = visitor.page
    page.goto("/dashboard/ingestions/new")
    page.get_by_label("Folder or manifest").fill("s3://media/none/shard.tar")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#notice")).to_contain_text("Started")
    (made,) = visitor.client.ingestions()
    assert made.formats == ["parquet"]


def test_german_with_names_hidden_is_refused_before_the_upload(visitor):
    page, posted = visitor.page, []
    choose(page)
    page.on("request", lambda request: posted.append(request.url.rpartition("/")[2]))
    page.locator("[name=language]").select_option("German")
    page.get_by_label("Names", exact=True).check()
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("“Hide” cannot find names in German")
    assert posted == ["check"]


def test_a_file_that_is_no_media_gets_a_next_step_and_no_retry(visitor):
    page = visitor.page
    choose(page, "notes.mp3", b"Only some notes.")
    run(page)
    expect(page.locator("#next-step")).to_contain_text("save it again")
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
    page.goto("/dashboard/jobs?cause=not_media")
    page.get_by_role("button", name="Retry all of these").click()
    expect(page.locator("#notice")).to_contain_text("0 jobs. Left 1 whose upload would fail again")


@pytest.mark.parametrize(("kind", "place"), [("image/png", "[role=alert]"), ("", "#next-step")])
def test_a_picture_is_told_what_to_deploy(open_page, service, kind, place):
    api, url = service.another_api(models="scripted")
    with service.running(api):
        page = open_page(url, service.key)
        choose(page, "photo", picture(), kind or "application/octet-stream")
        run(page)
        expect(page.locator(place)).to_contain_text("Tick “Read the text on screen”")
        expect(page.locator(place)).to_contain_text("omnispool up --model scripted --model ")
        page.goto("about:blank")


def test_a_question_about_a_picture_goes_to_the_model_that_sees(open_page, service, visitor):
    api, url = service.another_api(models="scripted,scripted-text,qwen2-audio-7b,smolvlm2-256m")
    with service.running(api):
        page = open_page(url, visitor.key)
        choose(page, "photo.png", picture(), "image/png")
        run(page)
        expect(page.get_by_role("alert")).to_contain_text("Type a “Question”")
        page.get_by_label("Question").fill("Which colour?")
        run(page)
        expect(page.locator("#details")).to_contain_text("smolvlm2-256m")
        page.goto("about:blank")


def test_a_form_goes_on_after_an_expired_sign_in(visitor):
    page = visitor.page
    choose(page)
    page.get_by_label("Names and terms").fill("Kew")
    page.context.clear_cookies()
    run(page)
    page.get_by_label("Your key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("dialog .bad")).to_be_visible()
    page.get_by_label("Your key").fill(visitor.key)
    page.keyboard.press("Enter")
    expect(page.locator("#details")).to_contain_text("Kew")
    assert [job.label for job in visitor.client.jobs()] == ["a.wav"]


def test_a_key_that_may_only_read_cannot_write_and_a_reload_makes_no_second(page, service):
    page.goto("/dashboard/keys/new")
    page.get_by_label("Owner").fill(owner := str(uuid.uuid4()))
    page.get_by_label("May read only").fill("s3://media/theirs/")
    page.get_by_role("button", name="Make the key").click()
    expect(page.get_by_label("API key")).to_be_visible()
    theirs = Client(service.url, page.get_by_label("API key").input_value())
    with pytest.raises(Refusal) as refused:
        theirs.ingest("s3://media/theirs/", output="s3://media/theirs/text/")
    assert refused.value.param == "output"
    page.reload()
    expect(page.get_by_label("API key")).to_be_hidden()
    assert len(list(service.client.keys(owner))) == 1


def test_usage_is_filtered_rounded_and_downloaded(page, service):
    owner = f"=owner {uuid.uuid4().hex}"
    client = Client(service.url, service.new_key(owner)[0])
    client.wait(client.submit(wav(tone(7.3)), **script()).id, 60)
    page.goto("/dashboard/usage")
    page.get_by_label("Owner").fill(owner)
    page.get_by_label("Model").select_option("scripted")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("[data-label='Minutes of media']")).to_have_text(["0.1", "0.1"])
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    (row,) = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (row["owner"], row["jobs"], row["media_seconds"]) == (f"'{owner}", "1", "7.3")
    page.goto("/dashboard/usage?model=never-used")
    expect(page.get_by_text("No job succeeded")).to_be_visible()
