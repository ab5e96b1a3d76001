import io
import shutil
import subprocess
from zipfile import ZipFile

import docx
import pytest
from bs4 import BeautifulSoup

from omnispool.formats.options import RenderOptions
from omnispool.formats.table import render
from omnispool.schemas.results import QuestionAnswer, Result, Segment
from tests.support.tools import missing

HOSTILE = "<b>x</b> *y* [a](http://e.com) ![i](j) `c` $m$ @cite &amp; \\ | ~s~ ^u^ {#id}"
SUMMARY = ["# No heading", "1. No list", "- Nor this", "===", "a) Nor this"]
RESULT = Result(
    text="",
    duration=99,
    inputs=[],
    answers={"summary": QuestionAnswer(text="\n".join(SUMMARY), model="m")},
    segments=[
        Segment(start=0, end=2, text="Good morning.", speaker="Zoë"),
        Segment(start=2, end=4, text="Bell\x07 rings.", speaker="Zoë"),
        Segment(start=65, end=66, text="Later on.", speaker="Zoë"),
        Segment(start=70, end=72, text=HOSTILE, speaker="*B*"),
    ],
)
OPTIONS = RenderOptions(recording="https://user:secret@example.com/talks/a_b_.mp3?token=secret")
LINES = [
    "a_b_.mp3",
    "Summary",
    *SUMMARY,
    "Transcript",
    "Zoë [0:00] Good morning. Bell rings.",
    "Zoë [1:05] Later on.",
    f"*B* [1:10] {HOSTILE}",
]


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def test_a_word_document_has_the_answers_first_and_is_the_same_each_time():
    content = render(RESULT, "docx", OPTIONS)
    paragraphs = docx.Document(io.BytesIO(content)).paragraphs
    assert lines_of("\n".join(each.text for each in paragraphs)) == LINES
    assert [each.text for each in paragraphs if "Heading" in each.style.name] == [
        LINES[n] for n in (0, 1, 7)
    ]
    assert {each.date_time[0] for each in ZipFile(io.BytesIO(content)).infolist()} == {1980}


@pytest.mark.parametrize(("name", "reader"), [("docx", "docx"), ("md", "gfm"), ("md", "markdown")])
def test_pandoc_reads_the_users_text_as_text(name, reader):
    if not shutil.which("pandoc"):
        missing("pandoc is missing.")
    command = ["pandoc", "--from", reader, "--to", "html", "--wrap", "none"]
    html = subprocess.run(
        command, input=render(RESULT, name, OPTIONS), capture_output=True, check=True
    )
    page = BeautifulSoup(html.stdout, "html.parser")
    assert {tag.name for tag in page.find_all()} == {"h1", "h2", "p", "strong"}
    assert lines_of(page.get_text()) == LINES
