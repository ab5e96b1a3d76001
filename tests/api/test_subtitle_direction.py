"""Right-to-left subtitles are laid out by a real browser as the language's readers expect."""

import pytest
import srt
import webvtt
from playwright.sync_api import expect

from omnispool import Client
from omnispool.formats.table import render
from omnispool.schemas.results import Result, Segment
from tests.support.media import tone, wav
from tests.support.results import replace_result
from tests.support.scripted import script

# Gives a line's visible characters from left to right, as a player of that kind shows them.
AS_SHOWN = """([line, dir]) => {
    const box = Object.assign(document.createElement("div"), {dir, textContent: line});
    box.style.whiteSpace = "pre";
    document.body.replaceChildren(box);
    const range = document.createRange();
    return [...line].map((character, at) => {
        range.setStart(box.firstChild, at);
        range.setEnd(box.firstChild, at + 1);
        const {left, right} = range.getBoundingClientRect();
        return [left + right, character];
    }).filter(([, c]) => !/\\p{Cf}/u.test(c))
        .sort((a, b) => a[0] - b[0]).map(([, c]) => c).join("");
}"""
SAID = [
    ("ar", "صباح الخير، الاجتماع غدا في المكتب."),
    ("ar", "اشتريت iPhone Pro Max!"),
    ("he", "Zoom מתחיל בשעה 10:30, בחדר (ב)."),
    ("fa", "25 نفر با Skype آمدند."),
    ("ur", "کیا آپ Google پر ہیں?"),
    (None, "שלום, זה Dan מהבנק."),
]


def as_file(name, language, text, speaker=None):
    segment = Segment(start=0, end=3, text=text, speaker=speaker)
    result = Result(text=text, language=language, duration=3, inputs=[], segments=[segment])
    return render(result, name).decode()


@pytest.mark.lengthy
def test_a_line_reads_from_the_right_whichever_direction_the_player_assumes(browser):
    with browser.new_page() as page:
        for language, text in SAID:
            (labelled,) = srt.parse(as_file("srt", language, text, "A"))
            (tagged,) = webvtt.from_string(as_file("vtt", language, text, "A"))
            right = page.evaluate(AS_SHOWN, [text, "rtl"])
            for direction in ("ltr", "auto"):
                assert page.evaluate(AS_SHOWN, [tagged.text, direction]) == right
                # The brackets are drawn mirrored, and so show as [A].
                assert page.evaluate(AS_SHOWN, [labelled.content, direction]) == f"{right} ]A["


def test_each_line_of_a_cue_is_marked_by_itself():
    (cue,) = srt.parse(as_file("srt", "he", "הפגישה נדחתה למחר בבוקר, והיא תתקיים במשרד הראשי."))
    assert [(line[:2], line[-1]) for line in cue.content.split("\n")] == [
        ("\u200f\u202b", "\u202c")
    ] * 2


def test_a_number_alone_goes_the_way_of_the_other_cues():
    segments = [Segment(start=0, end=1, text="متى؟"), Segment(start=3, end=4, text="2024.")]
    result = Result(text="", duration=4, inputs=[], segments=segments)
    assert "\n\u200f\u202b2024.\u202c\n" in render(result, "srt").decode()


@pytest.mark.lengthy
def test_the_dashboard_takes_a_lines_direction_from_its_text_and_not_its_label(service, open_page):
    key = service.new_key("reader")[0]
    with Client(service.url, key) as client:
        job = client.wait(client.submit(service.put("rtl.wav", wav(tone(1))), **script()).id, 60)
    segment = Segment(start=0, end=1, text=SAID[0][1], speaker="A")
    replace_result(service, job.id, job.result.model_copy(update={"segments": [segment]}))
    page = open_page(service.url, key, f"/dashboard/jobs/{job.id}")
    expect(page.locator("li span", has_text=segment.text)).to_have_css("direction", "rtl")


@pytest.mark.parametrize(
    ("language", "text"),
    [("en", "שלום is how they say hello."), ("ar", "A translation."), ("ar", "2024.")],
)
def test_left_to_right_text_gets_no_marks(language, text):
    assert f"\n[A] {text}\n" in as_file("srt", language, text, "A")
    assert f"\n<v A>{text}</v>\n" in as_file("vtt", language, text, "A")
